use std::{ffi::c_void, ptr};

use bytemuck::NoUninit;
use opencl_sys as cl;

use super::FromC;
use crate::{Result, require};

/// Where the caller wants a value, if it does.
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// # Safety
    /// `place` is null, or has room for a `T` for as long as the result lives.
    pub unsafe fn new(place: *mut T) -> Self {
        Self(place)
    }

    pub fn is_wanted(&self) -> bool {
        !self.0.is_null()
    }

    pub fn set(&self, value: T) {
        if self.is_wanted() {
            // SAFETY: promised to `new`.
            unsafe { self.0.write_unaligned(value) };
        }
    }
}

impl<T> FromC<*mut T> for Out<T> {
    unsafe fn from_c(place: *mut T) -> Result<Self> {
        Ok(Self(place))
    }
}

/// Where the answer to a `clGet*Info` goes. The caller may want it, its size, or both.
pub struct Info {
    room: usize,
    value: *mut u8,
    size: Out<usize>,
}

impl Info {
    pub fn one(self, value: impl NoUninit) -> Result {
        self.many(&[value])
    }

    pub fn flag(self, value: bool) -> Result {
        self.one(cl::cl_bool::from(value))
    }

    pub fn text(self, text: impl AsRef<[u8]>) -> Result {
        self.many(&[text.as_ref(), b"\0"].concat())
    }

    pub fn many(self, values: &[impl NoUninit]) -> Result {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if self.probe(bytes.len())? {
            // SAFETY: `probe` found room for them.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.value, bytes.len()) };
        }
        Ok(())
    }

    /// For `CL_PROGRAM_BINARIES`, where the caller gives `count` pointers to fill, or nulls to skip.
    ///
    /// # Safety
    /// The query is that one, and `part` gives as many bytes as the caller was told to make room for.
    pub unsafe fn scatter<B: AsRef<[u8]>>(self, count: usize, part: impl Fn(usize) -> Result<B>) -> Result {
        if self.probe(count * size_of::<*mut u8>())? {
            for index in 0..count {
                // SAFETY: `probe` found room for so many pointers.
                let place = unsafe { self.value.cast::<*mut u8>().add(index).read_unaligned() };
                if !place.is_null() {
                    let bytes = part(index)?;
                    // SAFETY: promised by the caller.
                    unsafe { ptr::copy_nonoverlapping(bytes.as_ref().as_ptr(), place, bytes.as_ref().len()) };
                }
            }
        }
        Ok(())
    }

    /// Tells the answer's size. True if the answer is wanted too.
    fn probe(&self, size: usize) -> Result<bool> {
        require(self.value.is_null() || size <= self.room, cl::CL_INVALID_VALUE)?;
        self.size.set(size);
        Ok(!self.value.is_null())
    }
}

impl FromC<(usize, *mut c_void, *mut usize)> for Info {
    unsafe fn from_c((room, value, size): (usize, *mut c_void, *mut usize)) -> Result<Self> {
        Ok(Self { room, value: value.cast(), size: Out(size) })
    }
}

/// Where a list goes. The caller may want its first items, its length, or both.
pub struct Listing<T> {
    room: usize,
    first: *mut T,
    length: Out<u32>,
}

impl<T> Listing<T> {
    /// How many items fit, if any are wanted.
    pub fn room(&self) -> Option<usize> {
        (!self.first.is_null()).then_some(self.room)
    }

    pub fn is_wanted(&self) -> bool {
        self.room().map_or(self.length.is_wanted(), |room| room > 0)
    }

    /// Takes only the items that fit.
    pub fn set(self, items: impl ExactSizeIterator<Item = T>) {
        self.length.set(items.len() as u32);
        for (index, item) in items.take(self.room().unwrap_or(0)).enumerate() {
            // SAFETY: the caller has room for so many.
            unsafe { self.first.add(index).write(item) };
        }
    }
}

impl<T> FromC<(u32, *mut T, *mut u32)> for Listing<T> {
    unsafe fn from_c((room, first, length): (u32, *mut T, *mut u32)) -> Result<Self> {
        Ok(Self { room: room as usize, first, length: Out(length) })
    }
}
