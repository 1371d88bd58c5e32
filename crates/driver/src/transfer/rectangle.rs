//! Commands on rectangles of buffers.

use oclave_runtime::link::Place;
use opencl_sys as cl;

use super::{Transfer, check_apart, copy_between};
use crate::{
    Result,
    ffi::Object,
    memory::{Address, Layout, Memory},
    queue::{Events, Queue},
    require,
};

struct Rectangle {
    offset: usize,
    size: [usize; 3],
    layout: Layout,
}

impl Rectangle {
    fn new(origin: [usize; 3], size: [usize; 3], pitch: [usize; 2]) -> Result<Self> {
        let layout = Layout::new(size, pitch)?;
        require(layout.pitch()[1].is_multiple_of(layout.pitch()[0]), cl::CL_INVALID_VALUE)?;
        Ok(Self { offset: layout.offset(origin)?, size, layout })
    }

    fn place_in(&self, buffer: &Memory) -> Result<Place> {
        let span = buffer.span(self.offset, self.layout.extent())?;
        let rectangle = Place::Rectangle { offset: self.offset, size: self.size, pitch: self.layout.pitch() };
        Ok(if span.bytes() == rectangle.bytes() { span } else { rectangle })
    }
}

/// Reads and writes take the same eleven arguments.
macro_rules! transfer {
    ($direction:ident, $command:expr) => {
        pub fn $direction(
            queue: &Object<Queue>,
            buffer: &Object<Memory>,
            blocking: bool,
            origin: [usize; 3],
            host_origin: [usize; 3],
            region: [usize; 3],
            pitch: [usize; 2],
            host_pitch: [usize; 2],
            host: Address,
            events: Events,
        ) -> Result {
            let place = Rectangle::new(origin, region, pitch)?.place_in(buffer)?;
            let Rectangle { offset, layout, .. } = Rectangle::new(host_origin, region, host_pitch)?;
            Transfer::new(queue, buffer, place, host, offset, layout)?.$direction($command, blocking, events)
        }
    };
}
transfer!(read, cl::CL_COMMAND_READ_BUFFER_RECT);
transfer!(write, cl::CL_COMMAND_WRITE_BUFFER_RECT);

pub fn copy(
    queue: &Object<Queue>,
    from: &Object<Memory>,
    to: &Object<Memory>,
    from_origin: [usize; 3],
    to_origin: [usize; 3],
    region: [usize; 3],
    from_pitch: [usize; 2],
    to_pitch: [usize; 2],
    events: Events,
) -> Result {
    let source = Rectangle::new(from_origin, region, from_pitch)?;
    let target = Rectangle::new(to_origin, region, to_pitch)?;
    source.place_in(from).and(target.place_in(to))?;
    let ([from_row, from_slice], [to_row, to_slice]) = (source.layout.pitch(), target.layout.pitch());
    require(from != to || from_row == to_row || from_slice == to_slice, cl::CL_INVALID_VALUE)?;
    check_apart((from, source.offset, source.layout), (to, target.offset, target.layout))?;
    let place = |Rectangle { offset, size, layout }| Place::Rectangle { offset, size, pitch: layout.pitch() };
    copy_between(queue, cl::CL_COMMAND_COPY_BUFFER_RECT, (from, place(source)), (to, place(target)), events)
}
