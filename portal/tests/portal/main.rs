//! The portal from outside: a real server, real databases, HTTP and gRPC.

#[path = "../support/agent.rs"]
mod agent;
#[path = "../support/portal.rs"]
mod portal;
#[path = "../support/postgres.rs"]
mod postgres;

mod accounts;
mod arrays;
mod attempts;
mod jobs;
mod join_tokens;
mod nodes;
mod permissions;
mod server;
mod slices;
mod uploads;
