use std::{
    borrow::Cow,
    ffi::{CStr, c_char, c_void},
    slice,
};

use oclave_runtime::link::Status;
use opencl_sys as cl;

use super::FromC;
use crate::{Result, require};

/// An array that must be null exactly if it is empty.
///
/// # Safety
/// Unless it is null, `first` points to `count` items that outlive `'a`.
pub unsafe fn list<'a, T>(count: usize, first: *const T) -> Result<&'a [T]> {
    require((count == 0) == first.is_null(), cl::CL_INVALID_VALUE)?;
    // SAFETY: promised by the caller.
    Ok(if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } })
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl FromC<$number> for $number {
            unsafe fn from_c(raw: $number) -> Result<Self> {
                Ok(raw)
            }
        }
    )*};
}
numbers!(i32, u32, u64, usize);

impl FromC<cl::cl_bool> for bool {
    unsafe fn from_c(raw: cl::cl_bool) -> Result<Self> {
        Ok(raw != cl::CL_FALSE)
    }
}

/// A row pitch and a slice pitch.
impl FromC<(usize, usize)> for [usize; 2] {
    unsafe fn from_c(pair: (usize, usize)) -> Result<Self> {
        Ok(pair.into())
    }
}

/// An origin or a region.
impl FromC<*const usize> for [usize; 3] {
    unsafe fn from_c(first: *const usize) -> Result<Self> {
        // SAFETY: origins and regions have three numbers.
        unsafe { first.cast::<Self>().as_ref() }.copied().ok_or(cl::CL_INVALID_VALUE)
    }
}

/// A structure that may be missing.
impl<T: Copy> FromC<*const T> for Option<T> {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        // SAFETY: the caller gives null or a whole `T`.
        Ok(unsafe { pointer.as_ref() }.copied())
    }
}

impl FromC<*const c_void> for cl::cl_buffer_region {
    unsafe fn from_c(pointer: *const c_void) -> Result<Self> {
        // SAFETY: a region is the only kind of `buffer_create_info`.
        unsafe { pointer.cast::<Self>().as_ref() }.copied().ok_or(cl::CL_INVALID_VALUE)
    }
}

impl FromC<(*const c_void, usize)> for &[u8] {
    unsafe fn from_c((first, size): (*const c_void, usize)) -> Result<Self> {
        // SAFETY: the caller gives so many bytes.
        unsafe { list(size, first.cast()) }
    }
}

impl FromC<*const c_char> for Option<Cow<'_, str>> {
    unsafe fn from_c(text: *const c_char) -> Result<Self> {
        // SAFETY: passed on from the caller.
        Ok(unsafe { <&CStr>::from_c(text) }.ok().map(CStr::to_string_lossy))
    }
}

impl FromC<*const c_char> for &CStr {
    unsafe fn from_c(text: *const c_char) -> Result<Self> {
        require(!text.is_null(), cl::CL_INVALID_VALUE)?;
        // SAFETY: the caller's strings end in NUL.
        Ok(unsafe { CStr::from_ptr(text) })
    }
}

/// Arguments that make no difference to the answer.
pub struct Unread;

impl<Raw> FromC<Raw> for Unread {
    unsafe fn from_c(_: Raw) -> Result<Self> {
        Ok(Self)
    }
}

/// Names and values in turn, then 0, as the caller gave them and as queries give them back. Empty for null.
#[derive(Default)]
pub struct Properties<T>(pub Vec<T>);

impl<T: Copy + PartialEq> Properties<T> {
    /// Fails with `otherwise` if a name is repeated or is not among `names`.
    pub fn values<const N: usize>(&self, names: [T; N], otherwise: Status) -> Result<[Option<T>; N]> {
        let mut values = [None; N];
        for &[name, value] in self.0.as_chunks().0 {
            let index = names.iter().position(|known| *known == name).ok_or(otherwise)?;
            require(values[index].replace(value).is_none(), otherwise)?;
        }
        Ok(values)
    }
}

impl<T: Copy + Default + PartialEq> FromC<*const T> for Properties<T> {
    unsafe fn from_c(first: *const T) -> Result<Self> {
        if first.is_null() {
            return Ok(Self::default());
        }
        // SAFETY: the list goes on until a name is 0.
        unsafe {
            let names = (0..).take_while(|pair| *first.add(2 * pair) != T::default()).count();
            Ok(Self(slice::from_raw_parts(first, 2 * names + 1).to_vec()))
        }
    }
}
