//! The blocking client of Oclave's REST API. It knows nothing of terminals or OpenCL, and starts no runtime.

mod address;
mod calls;
mod client;
mod cluster;
mod error;
mod relay;
mod settings;
mod threads;

pub use address::Address;
pub use calls::{DeviceFilter, JobFilter};
pub use client::Client;
pub use cluster::{Cluster, Lease, Wish};
pub use error::Error;
pub use settings::{SignedIn, config_folder, named_ca};
pub use threads::without_signals;
