//! Kernel source as text. Nothing here knows of devices or networks, or does I/O.

pub mod includes;
mod names;
mod types;

pub use names::{named, rename_in_log};
pub use types::{PROBE_KERNEL, Scalar, Type, probe};
