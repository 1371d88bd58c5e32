use std::{io, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

/// At least a page on every architecture.
const GRAIN: usize = 64 << 10;
/// Inaccessible address space on each side.
const GUARD: usize = 2 << 20;

/// The memory of a buffer on a CPU device. A kernel that overruns it a little hits padding, and one that
/// overruns it much crashes; on the heap, either would silently damage a warm worker's later jobs.
pub struct Pages {
    start: *mut u8,
    length: usize,
}

impl Pages {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let length = bytes.checked_add(4096).and_then(|padded| padded.checked_next_multiple_of(GRAIN));
        let length = length.filter(|&length| length < isize::MAX as usize).ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: a new private mapping, and changes to nothing but its middle.
        unsafe {
            let mapping =
                mm::mmap_anonymous(ptr::null_mut(), length + 2 * GUARD, ProtFlags::empty(), MapFlags::PRIVATE)?;
            let pages = Self { start: mapping.cast::<u8>().add(GUARD), length };
            mm::mprotect(pages.start.cast(), length, MprotectFlags::READ | MprotectFlags::WRITE)?;
            // Only a hint, which some kernels do not know.
            let _ = mm::madvise(pages.start.cast(), length, Advice::LinuxHugepage);
            Ok(pages)
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: exactly what `new` mapped, which nothing uses any more.
        let _ = unsafe { mm::munmap(self.start.sub(GUARD).cast(), self.length + 2 * GUARD) };
    }
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Pages {}
