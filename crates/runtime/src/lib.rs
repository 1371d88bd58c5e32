//! A safe client of OpenCL devices behind links.
//!
//! A link runs its commands in order and knows nothing of queues or events. So an operation is
//! *held* here until all that it follows has ended or is ahead of it on the same link, and until its
//! memory's newest bytes are on its device. Whatever has been sent therefore ends without help.

mod device;
mod event;
mod host;
mod memory;
mod operation;
mod program;
mod queue;

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering},
};

pub use device::{Device, Observer};
pub use event::{Event, Progress, Times, now};
pub use host::{Collected, Sink, Source};
pub use memory::Memory;
pub use oclave_link as link;
pub use operation::Work;
pub use program::{BuildError, Program};
pub use queue::{Order, Queue};

/// Why an operation did not happen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The device's driver refused it or broke down, or a user event was failed with this code.
    #[error("OpenCL error {0}")]
    Status(link::Status),
    #[error("something that it waited for failed")]
    Dependency,
    #[error("the link to the device was lost: {0}")]
    Lost(Arc<str>),
}

/// No update here is left half done by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One sequence for all links, so that an object has the same id on each.
fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
