//! The border with C. What a caller promises about its pointers is relied on here, once for each shape of argument.

mod arguments;
mod object;
mod outputs;

use std::{
    convert::Infallible,
    ffi::c_void,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use oclave_runtime::link::Status;
use opencl_sys as cl;

pub use self::{
    arguments::{Properties, Unread, list},
    object::{Kind, Object, Shared, Tag, release, retain},
    outputs::{Info, Listing, Out},
};
use crate::{Result, guest};

/// A parameter that is made from one C argument, or from a tuple of neighbouring ones.
pub trait FromC<Raw>: Sized {
    /// # Safety
    /// `raw` is as the specification asks of the caller, and the result does not outlive the call.
    unsafe fn from_c(raw: Raw) -> Result<Self>;
}

/// What an entry point gives on success, as the C function's value and status.
pub trait IntoC<Raw> {
    fn into_c(self) -> (Raw, Status);
}

/// The value of a C function.
pub trait Returned {
    fn failure(status: Status) -> Self;
}

/// Makes a dispatch slot from `function(a, b c) -> status`. The names stand for the C arguments, whose types
/// come from the slot; those that no comma parts make one parameter. `status` is a last `errcode_ret`.
macro_rules! entry_point {
    ([$function:expr] ($($($argument:ident)+),*) $(-> $status:ident)?) => {
        $crate::ffi::entry_point!(@slot [$($($argument)+)* $($status)?] {
            let (value, _status) = $crate::ffi::guard(|| {
                // SAFETY: these are the arguments of a call, and entry points cannot keep what they borrow.
                $function($(unsafe { $crate::ffi::FromC::from_c(($($argument),+)) }?),*)
            });
            // SAFETY: `errcode_ret` is null or has room for a status.
            $(unsafe { $crate::ffi::Out::<i32>::new($status) }.set(_status);)?
            value
        })
    };
    (@slot [$($name:ident)*] $body:block) => {{
        #[allow(non_camel_case_types)]
        const fn slot<F: Fn($($name),*) -> R + Copy, R, $($name),*>(_: F) -> Option<unsafe extern "C" fn($($name),*) -> R> {
            extern "C" fn call<F: Fn($($name),*) -> R + Copy, R, $($name),*>($($name: $name),*) -> R {
                const { assert!(size_of::<F>() == 0) };
                // SAFETY: `slot` was given an `F`, and a copy of a closure that captures nothing has no bytes.
                let closure: F = unsafe { std::mem::zeroed() };
                closure($($name),*)
            }
            Some(call::<F, R, $($name),*>)
        }
        slot(|$($name),*| $body)
    }};
}
pub(crate) use entry_point;

/// Runs an entry point, unless this is a forked child, and keeps a panic from reaching C.
pub fn guard<T: IntoC<Raw>, Raw: Returned>(entry_point: impl FnOnce() -> Result<T>) -> (Raw, Status) {
    let result = guest::check_process()
        .and_then(|()| catch_unwind(AssertUnwindSafe(entry_point)).unwrap_or(Err(cl::CL_OUT_OF_RESOURCES)));
    result.map_or_else(|status| (Raw::failure(status), status), T::into_c)
}

impl IntoC<Status> for () {
    fn into_c(self) -> (Status, Status) {
        (cl::CL_SUCCESS, cl::CL_SUCCESS)
    }
}

impl IntoC<*mut c_void> for *mut c_void {
    fn into_c(self) -> (Self, Status) {
        (self, cl::CL_SUCCESS)
    }
}

impl<T: Kind> IntoC<*mut c_void> for Shared<T> {
    fn into_c(self) -> (*mut c_void, Status) {
        (self.hand_out(), cl::CL_SUCCESS)
    }
}

/// A program that failed to link is still given, for its log.
impl<T: Kind> IntoC<*mut c_void> for (Shared<T>, Result) {
    fn into_c(self) -> (*mut c_void, Status) {
        (self.0.hand_out(), self.1.err().unwrap_or(cl::CL_SUCCESS))
    }
}

impl<Raw> IntoC<Raw> for Infallible {
    fn into_c(self) -> (Raw, Status) {
        match self {}
    }
}

impl Returned for Status {
    fn failure(status: Status) -> Self {
        status
    }
}

impl Returned for *mut c_void {
    fn failure(_: Status) -> Self {
        ptr::null_mut()
    }
}

impl Returned for () {
    fn failure(_: Status) {}
}
