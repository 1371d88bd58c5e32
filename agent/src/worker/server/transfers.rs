//! The OpenCL call for each kind of place. All take an empty wait list, and none blocks.

use std::{ffi::c_void, ptr::null};

use oclave_link::{Place, Status};
use opencl3::{
    error_codes::CL_INVALID_VALUE,
    types::{CL_FALSE, cl_command_queue, cl_event, cl_mem},
};

use crate::worker::cl::call;

/// Moves `place` between `memory` and packed host memory, by one of three functions for that direction.
macro_rules! transfer {
    ($name:ident, $span:ident, $rectangle:ident, $pixels:ident) => {
        /// # Safety
        /// `host` has the place's bytes and is left alone until the command ends. `event` is writable or null.
        pub unsafe fn $name(
            queue: cl_command_queue,
            (memory, place): (cl_mem, Place),
            host: *mut c_void,
            event: *mut cl_event,
        ) -> Result<Status, Status> {
            match place {
                Place::Span { offset, size } => {
                    call!($span(queue, memory, CL_FALSE, offset, size, host, 0, null(), event))
                }
                Place::Rectangle { offset, size, pitch } => {
                    let (origin, zero, [row, slice]) = (origin(offset, pitch), [0; 3], pitch);
                    let (origin, zero, size) = (origin.as_ptr(), zero.as_ptr(), size.as_ptr());
                    call!($rectangle(
                        queue,
                        memory,
                        CL_FALSE,
                        origin,
                        zero,
                        size,
                        row,
                        slice,
                        0,
                        0,
                        host,
                        0,
                        null(),
                        event
                    ))
                }
                Place::Pixels { origin, size, .. } => {
                    call!($pixels(
                        queue,
                        memory,
                        CL_FALSE,
                        origin.as_ptr(),
                        size.as_ptr(),
                        0,
                        0,
                        host,
                        0,
                        null(),
                        event
                    ))
                }
            }
        }
    };
}

transfer!(write, clEnqueueWriteBuffer, clEnqueueWriteBufferRect, clEnqueueWriteImage);
transfer!(read, clEnqueueReadBuffer, clEnqueueReadBufferRect, clEnqueueReadImage);

/// # Safety
/// `event` is writable or null.
pub unsafe fn fill(
    queue: cl_command_queue,
    (memory, place): (cl_mem, Place),
    pattern: &[u8],
    event: *mut cl_event,
) -> Result<Status, Status> {
    match place {
        Place::Span { offset, size } => {
            call!(clEnqueueFillBuffer(
                queue,
                memory,
                pattern.as_ptr().cast(),
                pattern.len(),
                offset,
                size,
                0,
                null(),
                event
            ))
        }
        Place::Pixels { origin, size, .. } => {
            // Aligned, and as long as any driver reads.
            let mut colour = 0u128;
            bytemuck::bytes_of_mut(&mut colour)
                .get_mut(..pattern.len())
                .ok_or(CL_INVALID_VALUE)?
                .copy_from_slice(pattern);
            let colour = std::ptr::from_ref(&colour).cast();
            call!(clEnqueueFillImage(queue, memory, colour, origin.as_ptr(), size.as_ptr(), 0, null(), event))
        }
        Place::Rectangle { .. } => Err(CL_INVALID_VALUE),
    }
}

/// # Safety
/// `event` is writable or null.
pub unsafe fn copy(
    queue: cl_command_queue,
    (from, source): (cl_mem, Place),
    (to, target): (cl_mem, Place),
    event: *mut cl_event,
) -> Result<Status, Status> {
    use Place::{Pixels, Rectangle, Span};
    match (source, target) {
        (Span { offset: start, size }, Span { offset, .. }) => {
            call!(clEnqueueCopyBuffer(queue, from, to, start, offset, size, 0, null(), event))
        }
        (Rectangle { offset: start, size, pitch: a }, Rectangle { offset, pitch: b, .. }) => {
            let (start, offset) = (origin(start, a), origin(offset, b));
            let (start, offset, size) = (start.as_ptr(), offset.as_ptr(), size.as_ptr());
            call!(clEnqueueCopyBufferRect(
                queue,
                from,
                to,
                start,
                offset,
                size,
                a[0],
                a[1],
                b[0],
                b[1],
                0,
                null(),
                event
            ))
        }
        (Pixels { origin: start, size, .. }, Pixels { origin, .. }) => {
            call!(clEnqueueCopyImage(queue, from, to, start.as_ptr(), origin.as_ptr(), size.as_ptr(), 0, null(), event))
        }
        (Pixels { origin, size, .. }, Span { offset, .. }) => {
            call!(clEnqueueCopyImageToBuffer(queue, from, to, origin.as_ptr(), size.as_ptr(), offset, 0, null(), event))
        }
        (Span { offset, .. }, Pixels { origin, size, .. }) => {
            call!(clEnqueueCopyBufferToImage(queue, from, to, offset, origin.as_ptr(), size.as_ptr(), 0, null(), event))
        }
        _ => Err(CL_INVALID_VALUE),
    }
}

/// An offset as bytes, rows and slices, by which some drivers look for overlaps.
fn origin(offset: usize, [row, slice]: [usize; 2]) -> [usize; 3] {
    let split = |bytes: usize, pitch| bytes.checked_div(pitch).map_or((0, bytes), |count| (count, bytes % pitch));
    let (z, rest) = split(offset, slice);
    let (y, x) = split(rest, row);
    [x, y, z]
}
