//! Tests of the whole product, with real processes. They are one executable, because linking is slow.

mod accounts;
mod arrays;
mod browser;
mod confinement;
mod driver;
mod examples;
mod execution;
mod failures;
mod harness;
mod job_files;
mod jobs;
mod nodes;
#[path = "../../portal/tests/support/postgres.rs"]
mod postgres;
mod programs;
mod remote;
mod restarts;
mod up;
