use std::{collections::VecDeque, ops::Range, ptr};

use anyhow::Result;
use opencl3::{
    command_queue::enqueue_map_buffer,
    context::Context,
    memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, create_buffer},
    types::{CL_TRUE, cl_command_queue},
};

use crate::worker::cl;

const CAPACITY: usize = 32 << 20;
const ALIGNMENT: usize = 128;

/// A ring of pinned memory, which a GPU copies several times faster than other memory, and without the
/// host's help. It is never unmapped: it lasts as long as the worker.
pub struct Staging {
    base: *mut u8,
    /// Oldest first, which is also the order in which they are freed.
    taken: VecDeque<Range<usize>>,
}

/// The part of the ring that one transfer owns.
pub struct Staged {
    range: Range<usize>,
    pub is_read: bool,
}

impl Staging {
    pub fn new(context: &Context, queue: cl_command_queue) -> Result<Self> {
        let (mut base, access) = (ptr::null_mut(), CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the buffer needs no host pointer, and the mapping blocks until `base` is valid.
        let mapped = unsafe {
            create_buffer(context.get(), CL_MEM_ALLOC_HOST_PTR, CAPACITY, ptr::null_mut()).and_then(|buffer| {
                enqueue_map_buffer(queue, buffer, CL_TRUE, access, 0, CAPACITY, &mut base, 0, ptr::null())
            })
        };
        mapped.map_err(cl::error)?;
        Ok(Self { base: base.cast(), taken: VecDeque::new() })
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.find(bytes).is_some()
    }

    /// There must be room.
    pub fn take(&mut self, bytes: usize, is_read: bool) -> Staged {
        let start = self.find(bytes).expect("room was made");
        self.taken.push_back(start..start + bytes);
        Staged { range: start..start + bytes, is_read }
    }

    pub fn free(&mut self, staged: Staged) {
        let oldest = self.taken.pop_front();
        debug_assert_eq!(oldest, Some(staged.range));
    }

    /// Only while no command on the device is using them.
    pub fn bytes(&mut self, staged: &Staged) -> &mut [u8] {
        // SAFETY: the range is inside the mapping, and `staged` is its only owner.
        unsafe { std::slice::from_raw_parts_mut(self.base.add(staged.range.start), staged.range.len()) }
    }

    fn find(&self, bytes: usize) -> Option<usize> {
        let (Some(oldest), Some(newest)) = (self.taken.front(), self.taken.back()) else { return Some(0) };
        let next = newest.end.next_multiple_of(ALIGNMENT);
        let has_wrapped = newest.start < oldest.start;
        if has_wrapped {
            (next + bytes <= oldest.start).then_some(next)
        } else if bytes <= oldest.start {
            // Wrapping early keeps the memory in use small, and so in the processor's cache.
            Some(0)
        } else {
            (next + bytes <= CAPACITY).then_some(next)
        }
    }
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Staging {}
