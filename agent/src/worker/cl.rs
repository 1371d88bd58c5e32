//! What a worker needs of OpenCL beyond opencl3, whose wrappers always ask for an event (which costs
//! a launch a third more on some drivers) and panic when a release fails (as all do after a fault).

use std::ffi::c_void;

use oclave_link::Status;
use opencl3::error_codes::{CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE, error_text};

/// Calls a function of the OpenCL loader. Its pointers must be valid. It gives the function's own result in an `Ok`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        cl3::load_library()
            .as_ref()
            .ok()
            .and_then(|loader| loader.$function($($argument),*))
            .ok_or($crate::worker::cl::MISSING)
    };
}
pub(super) use call;

pub const MISSING: Status = DLOPEN_FUNCTION_NOT_AVAILABLE;

pub fn check(status: Status) -> Result<(), Status> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

/// `CL_OUT_OF_RESOURCES (-5)`
pub fn describe(status: Status) -> String {
    format!("{} ({status})", error_text(status))
}

pub fn error(status: Status) -> anyhow::Error {
    anyhow::Error::msg(describe(status))
}

/// A string property, without its terminator or padding.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').trim().to_owned()
}

/// A numeric property of any width.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A property that is a list of `size_t`.
pub fn sizes(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect()
}

/// One reference to an OpenCL object.
pub struct Owned {
    handle: *mut c_void,
    release: unsafe fn(*mut c_void) -> Result<(), Status>,
}

impl Owned {
    /// # Safety
    /// The caller gives up a reference to `handle`, which is of the kind that `release` takes.
    pub unsafe fn new(handle: *mut c_void, release: unsafe fn(*mut c_void) -> Result<(), Status>) -> Self {
        Self { handle, release }
    }

    pub fn get(&self) -> *mut c_void {
        self.handle
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `new` was given this reference. A failure means a broken context, which ends the worker anyway.
        let _ = unsafe { (self.release)(self.handle) };
    }
}

// SAFETY: OpenCL's calls are thread-safe, but for `clSetKernelArg`, which only a kernel's one owner calls.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}
