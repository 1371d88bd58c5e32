//! Oclave's portal: it decides and records. [`Server`] is the way in.
//!
//! `rest`, `pages` and `agents` are thin: they call the services of [`Portal`], which enforce permissions.
//! `dispatch` holds what is live, and carries out the decisions of the pure `scheduler`.

pub mod accounts;
pub mod arrays;
pub mod cluster;
pub mod jobs;
pub mod limits;
pub mod slices;

mod agents;
mod dispatch;
mod error;
mod pages;
mod paging;
mod portal;
mod rest;
mod routes;
mod scheduler;
mod server;
mod site;
mod store;

pub use accounts::Caller;
pub use error::{Error, Result};
pub use paging::Paging;
pub use portal::Portal;
pub use server::{Config, Server, Transport, sign_in_link};
