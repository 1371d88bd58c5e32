//! The OpenCL driver (ICD): C arguments and the specification's error rules, over the runtime.
//!
//! [`dispatch`] lists every entry point. Each is a safe function in the module of its object;
//! [`ffi`] turns C's arguments into its parameters, and its `Result` into what C expects.

// OpenCL decides how many parameters an entry point has.
#![allow(clippy::too_many_arguments)]

mod absent;
mod callback;
mod context;
mod device;
mod dispatch;
mod event;
mod ffi;
mod guest;
mod kernel;
mod memory;
mod platform;
mod program;
mod queue;
mod sampler;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

use oclave_runtime::{Failure, link::Status};
use opencl_sys as cl;

/// The error is OpenCL's code.
type Result<T = ()> = std::result::Result<T, Status>;

/// One of the specification's rules, and the code for breaking it.
fn require(rule: bool, otherwise: Status) -> Result {
    if rule { Ok(()) } else { Err(otherwise) }
}

fn status_of(failure: Failure) -> Status {
    match failure {
        Failure::Status(status @ ..0) => status,
        Failure::Dependency => cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
        Failure::Status(_) | Failure::Lost(_) => cl::CL_OUT_OF_RESOURCES,
    }
}

/// A panic fails one call; it must not fail all later ones too.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
