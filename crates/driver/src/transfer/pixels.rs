//! Commands on images.

use oclave_runtime::Work;
use opencl_sys as cl;

use super::{Transfer, copy_between};
use crate::{
    Result,
    ffi::Object,
    memory::{Address, HostBytes, Layout, Memory, image},
    queue::{Events, Queue},
    require,
};

/// Reads and writes take the same arguments.
macro_rules! transfer {
    ($direction:ident, $command:expr) => {
        pub fn $direction(
            queue: &Object<Queue>,
            memory: &Object<Memory>,
            blocking: bool,
            origin: [usize; 3],
            region: [usize; 3],
            [row, slice]: [usize; 2],
            host: Address,
            events: Events,
        ) -> Result {
            let (place, image) = (memory.pixels(queue.device(), origin, region)?, memory.image()?);
            // Programs pass slice pitches for flat images, which other drivers let by.
            let layout = image::host_layout(image, region, [row, if image::has_slices(image) { slice } else { 0 }])?;
            Transfer::new(queue, memory, place, host, 0, layout)?.$direction($command, blocking, events)
        }
    };
}
transfer!(read, cl::CL_COMMAND_READ_IMAGE);
transfer!(write, cl::CL_COMMAND_WRITE_IMAGE);

pub fn copy(
    queue: &Object<Queue>,
    from: &Object<Memory>,
    to: &Object<Memory>,
    from_origin: [usize; 3],
    to_origin: [usize; 3],
    region: [usize; 3],
    events: Events,
) -> Result {
    let format = |memory: &Memory| memory.image().map(|image| (image.channel_order, image.channel_type));
    require(format(from)? == format(to)?, cl::CL_IMAGE_FORMAT_MISMATCH)?;
    let source = from.pixels(queue.device(), from_origin, region)?;
    let target = to.pixels(queue.device(), to_origin, region)?;
    let overlap = from == to && (0..3).all(|axis| from_origin[axis].abs_diff(to_origin[axis]) < region[axis]);
    require(!overlap, cl::CL_MEM_COPY_OVERLAP)?;
    copy_between(queue, cl::CL_COMMAND_COPY_IMAGE, (from, source), (to, target), events)
}

pub fn copy_to_buffer(
    queue: &Object<Queue>,
    image: &Object<Memory>,
    buffer: &Object<Memory>,
    origin: [usize; 3],
    region: [usize; 3],
    offset: usize,
    events: Events,
) -> Result {
    let pixels = image.pixels(queue.device(), origin, region)?;
    let span = buffer.span(offset, pixels.bytes())?;
    copy_between(queue, cl::CL_COMMAND_COPY_IMAGE_TO_BUFFER, (image, pixels), (buffer, span), events)
}

pub fn copy_from_buffer(
    queue: &Object<Queue>,
    buffer: &Object<Memory>,
    image: &Object<Memory>,
    offset: usize,
    origin: [usize; 3],
    region: [usize; 3],
    events: Events,
) -> Result {
    let pixels = image.pixels(queue.device(), origin, region)?;
    let span = buffer.span(offset, pixels.bytes())?;
    copy_between(queue, cl::CL_COMMAND_COPY_BUFFER_TO_IMAGE, (buffer, span), (image, pixels), events)
}

pub fn fill(
    queue: &Object<Queue>,
    memory: &Object<Memory>,
    colour: Address,
    origin: [usize; 3],
    region: [usize; 3],
    events: Events,
) -> Result {
    queue.shares(memory.context())?;
    let place = memory.pixels(queue.device(), origin, region)?;
    require(!colour.is_null(), cl::CL_INVALID_VALUE)?;
    let bytes = if memory.image()?.channel_order == cl::CL_DEPTH { 4 } else { 16 };
    // SAFETY: a colour is four numbers, or one for depth, and is copied at once.
    let mut pattern = unsafe { HostBytes::new(colour, Layout::flat(bytes)) }.to_vec()?;
    pattern.resize(16, 0);
    queue.enqueue(cl::CL_COMMAND_FILL_IMAGE, Work::Fill { memory: memory.bytes.clone(), place, pattern }, events)
}
