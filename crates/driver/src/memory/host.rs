//! The program's own memory, as transfers see it.

use std::{
    ffi::c_void,
    io::{self, Read, Write},
    ops::Range,
    ptr, slice,
    sync::Arc,
};

use oclave_runtime::{Sink, Source};
use opencl_sys as cl;

use super::{Layout, Shadow};
use crate::{Result, ffi::FromC};

/// A pointer from the program, which may be null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(usize);

impl Address {
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn get(self) -> usize {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn plus(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    pub fn pointer<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

impl FromC<*mut c_void> for Address {
    unsafe fn from_c(pointer: *mut c_void) -> Result<Self> {
        Ok(Self::of(pointer))
    }
}

impl FromC<*const c_void> for Address {
    unsafe fn from_c(pointer: *const c_void) -> Result<Self> {
        Ok(Self::of(pointer))
    }
}

/// Bytes that the program has lent, or that a map shows it.
#[derive(Clone)]
pub struct HostBytes {
    pub start: Address,
    pub layout: Layout,
    _shadow: Option<Arc<Shadow>>,
}

impl HostBytes {
    /// # Safety
    /// While a transfer uses them the bytes are valid and nobody else writes them; as a sink, nor reads them.
    pub unsafe fn new(start: Address, layout: Layout) -> Self {
        Self { start, layout, _shadow: Shadow::around(start) }
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.layout.bytes()).or(Err(cl::CL_OUT_OF_HOST_MEMORY))?;
        self.emit(0..self.layout.bytes(), &mut bytes).or(Err(cl::CL_OUT_OF_HOST_MEMORY))?;
        Ok(bytes)
    }

    fn extent(&self) -> Range<usize> {
        self.start.get()..self.start.plus(self.layout.extent()).get()
    }
}

impl Source for HostBytes {
    fn emit(&self, range: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
        assert!(range.end <= self.layout.bytes());
        self.layout.runs(range).try_for_each(|run| {
            // SAFETY: the run is within the layout, whose bytes `new` was promised.
            out.write_all(unsafe { slice::from_raw_parts(self.start.plus(run.start).pointer(), run.len()) })
        })
    }

    fn addresses(&self) -> Option<Range<usize>> {
        Some(self.extent())
    }
}

impl Sink for HostBytes {
    fn fill(&self, range: Range<usize>, input: &mut dyn Read) -> io::Result<()> {
        assert!(range.end <= self.layout.bytes());
        self.layout.runs(range).try_for_each(|run| {
            // SAFETY: the run is within the layout, whose bytes `new` was promised.
            input.read_exact(unsafe { slice::from_raw_parts_mut(self.start.plus(run.start).pointer(), run.len()) })
        })
    }

    fn addresses(&self) -> Option<Range<usize>> {
        Some(self.extent())
    }
}
