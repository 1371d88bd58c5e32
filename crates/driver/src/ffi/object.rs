use std::{
    ffi::c_void,
    ops::Deref,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use oclave_runtime::link::Status;
use opencl_sys::{self as cl, cl_icd::cl_icd_dispatch};

use super::{FromC, list};
use crate::{Result, dispatch::DISPATCH, require};

/// What a handle points to. It always lives in an `Arc`, and each of the caller's references is one of that `Arc`'s.
#[repr(C)]
pub struct Object<T> {
    header: Header,
    /// The caller's alone. An object whose count is 0 may live on in others, and be retained again.
    references: AtomicU32,
    value: T,
}

pub type Shared<T> = Arc<Object<T>>;

#[repr(C)]
struct Header {
    /// The loader finds the driver by a handle's first word.
    dispatch: &'static cl_icd_dispatch,
    tag: AtomicU32,
}

/// A kind of OpenCL object.
pub trait Kind: Send + Sync {
    const TAG: Tag;
}

/// Each is the code for a handle that should have been of that kind.
#[repr(i32)]
pub enum Tag {
    Platform = cl::CL_INVALID_PLATFORM,
    Device = cl::CL_INVALID_DEVICE,
    Context = cl::CL_INVALID_CONTEXT,
    Queue = cl::CL_INVALID_COMMAND_QUEUE,
    Memory = cl::CL_INVALID_MEM_OBJECT,
    Sampler = cl::CL_INVALID_SAMPLER,
    Program = cl::CL_INVALID_PROGRAM,
    Kernel = cl::CL_INVALID_KERNEL,
    Event = cl::CL_INVALID_EVENT,
}

pub fn retain<T: Kind>(object: &Object<T>) -> Result {
    object.share().hand_out();
    Ok(())
}

/// The object goes with the last reference, here or elsewhere.
pub fn release<T: Kind>(object: Released<T>) -> Result {
    drop(object.0);
    Ok(())
}

/// A reference that the caller has given back.
pub struct Released<T>(Shared<T>);

impl<T: Kind> Object<T> {
    const INVALID: Status = T::TAG as Status;

    pub fn new(value: T) -> Shared<T> {
        let header = Header { dispatch: &DISPATCH, tag: AtomicU32::new(T::TAG as u32) };
        Arc::new(Self { header, references: AtomicU32::new(0), value })
    }

    pub fn share(&self) -> Shared<T> {
        let pointer = ptr::with_exposed_provenance::<Self>(self.handle());
        // SAFETY: `new` put this object in an `Arc`, which is alive since it is borrowed.
        unsafe {
            Arc::increment_strong_count(pointer);
            Arc::from_raw(pointer)
        }
    }

    /// Makes this reference the caller's.
    pub fn hand_out(self: Arc<Self>) -> *mut c_void {
        self.references.fetch_add(1, Relaxed);
        Arc::into_raw(self).cast_mut().cast()
    }

    pub fn references(&self) -> u32 {
        self.references.load(Relaxed)
    }
}

impl<T> Object<T> {
    /// The handle as queries and callbacks give it: with no reference of its own.
    pub fn handle(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }
}

impl<T> PartialEq for Object<T> {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl Drop for Header {
    /// Until its memory is used again, a stale handle is then refused.
    fn drop(&mut self) {
        // SAFETY: the pointer comes from a reference. A plain store would be optimised away.
        unsafe { self.tag.as_ptr().write_volatile(0) };
    }
}

impl<T: Kind> FromC<*mut c_void> for &Object<T> {
    unsafe fn from_c(handle: *mut c_void) -> Result<Self> {
        require(!handle.is_null() && handle.cast::<Header>().is_aligned(), Object::<T>::INVALID)?;
        // SAFETY: any driver's object starts with its table; ours go on with a header, whose tag tells their type.
        unsafe {
            require(ptr::eq(*handle.cast::<*const cl_icd_dispatch>(), &DISPATCH), Object::<T>::INVALID)?;
            require((*handle.cast::<Header>()).tag.load(Relaxed) == T::TAG as u32, Object::<T>::INVALID)?;
            Ok(&*handle.cast())
        }
    }
}

impl<T: Kind> FromC<*mut c_void> for Option<&Object<T>> {
    unsafe fn from_c(handle: *mut c_void) -> Result<Self> {
        // SAFETY: passed on from the caller.
        (!handle.is_null()).then(|| unsafe { FromC::from_c(handle) }).transpose()
    }
}

impl<T: Kind> FromC<(u32, *const *mut c_void)> for Vec<&Object<T>> {
    unsafe fn from_c((count, handles): (u32, *const *mut c_void)) -> Result<Self> {
        // SAFETY: the caller gives so many handles.
        unsafe { list(count as usize, handles)?.iter().map(|&handle| FromC::from_c(handle)).collect() }
    }
}

impl<T: Kind> FromC<*mut c_void> for Released<T> {
    unsafe fn from_c(handle: *mut c_void) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let object: &Object<T> = unsafe { FromC::from_c(handle) }?;
        object.references.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)).or(Err(Object::<T>::INVALID))?;
        // SAFETY: the count shows that `hand_out` gave up a reference that has not been taken back.
        Ok(Self(unsafe { Arc::from_raw(handle.cast()) }))
    }
}
