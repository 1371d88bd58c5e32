//! Commands that move bytes: here those on spans of buffers, and what all have in common.

pub mod pixels;
pub mod rectangle;

use std::sync::Arc;

use oclave_runtime::{
    Progress, Work,
    link::{Place, Watch},
};
use opencl_sys as cl;

use crate::{
    Result,
    ffi::Object,
    memory::{Address, HostAccess, HostBytes, Layout, Memory},
    queue::{Events, Queue},
    require, status_of,
};

/// Up to this size, copying a blocking write's bytes costs less than waiting for it.
const SMALL_WRITE: usize = 64 << 10;

/// A checked read or write, but for its direction.
struct Transfer<'a> {
    queue: &'a Object<Queue>,
    memory: &'a Memory,
    place: Place,
    host: HostBytes,
}

impl<'a> Transfer<'a> {
    /// `layout` is that of the host's bytes, which start at `offset` from `host`.
    fn new(
        queue: &'a Object<Queue>,
        memory: &'a Memory,
        place: Place,
        host: Address,
        offset: usize,
        layout: Layout,
    ) -> Result<Self> {
        queue.shares(memory.context())?;
        require(!host.is_null(), cl::CL_INVALID_VALUE)?;
        // SAFETY: the program lends a transfer's bytes until its command has ended.
        Ok(Self { queue, memory, place, host: unsafe { HostBytes::new(host.plus(offset), layout) } })
    }

    fn read(self, command: u32, blocking: bool, events: Events) -> Result {
        let Self { queue, memory, place, host } = self;
        memory.flags.check_access(HostAccess::Read)?;
        let work = Work::Read { memory: memory.bytes.clone(), place, sink: Arc::new(host) };
        queue.submit(command, blocking, unless_empty(place, work), events)
    }

    fn write(self, command: u32, blocking: bool, events: Events) -> Result {
        let Self { queue, memory, place, host } = self;
        memory.flags.check_access(HostAccess::Write)?;
        let work = |source| unless_empty(place, Work::Write { memory: memory.bytes.clone(), place, source });
        if !(blocking && events.are_none() && place.bytes() <= SMALL_WRITE && queue.running()?.is_quiet()) {
            return queue.submit(command, blocking, work(Arc::new(host)), events);
        }
        let running = queue.running()?;
        let write = running.enqueue(work(Arc::new(host.to_vec()?)), &[], Watch::Nothing);
        running.flush();
        // Once it is on its link, every later command of any queue sees it.
        match write.progress() {
            Progress::Held => queue.wait_for(&write),
            _ => running.take_failure().map_err(status_of),
        }
    }
}

/// A command that moves no bytes still takes its turn.
fn unless_empty(place: Place, work: Work) -> Work {
    if place.bytes() == 0 { Work::Marker } else { work }
}

fn copy_between(
    queue: &Object<Queue>,
    command: u32,
    from: (&Memory, Place),
    to: (&Memory, Place),
    events: Events,
) -> Result {
    queue.shares(from.0.context()).and(queue.shares(to.0.context()))?;
    queue.enqueue(command, Work::Copy { from: (from.0.bytes.clone(), from.1), to: (to.0.bytes.clone(), to.1) }, events)
}

/// Checks that a copy between two buffers, from and to these offsets, does not write what it reads.
fn check_apart(from: (&Memory, usize, Layout), to: (&Memory, usize, Layout)) -> Result {
    let overlap = from.0.shares_root(to.0) && from.2.overlaps(from.0.root().1 + from.1, &to.2, to.0.root().1 + to.1);
    require(!overlap, cl::CL_MEM_COPY_OVERLAP)
}

pub fn read(
    queue: &Object<Queue>,
    buffer: &Object<Memory>,
    blocking: bool,
    offset: usize,
    size: usize,
    host: Address,
    events: Events,
) -> Result {
    let transfer = Transfer::new(queue, buffer, buffer.span(offset, size)?, host, 0, Layout::flat(size))?;
    transfer.read(cl::CL_COMMAND_READ_BUFFER, blocking, events)
}

pub fn write(
    queue: &Object<Queue>,
    buffer: &Object<Memory>,
    blocking: bool,
    offset: usize,
    size: usize,
    host: Address,
    events: Events,
) -> Result {
    let transfer = Transfer::new(queue, buffer, buffer.span(offset, size)?, host, 0, Layout::flat(size))?;
    transfer.write(cl::CL_COMMAND_WRITE_BUFFER, blocking, events)
}

pub fn copy(
    queue: &Object<Queue>,
    from: &Object<Memory>,
    to: &Object<Memory>,
    from_offset: usize,
    to_offset: usize,
    size: usize,
    events: Events,
) -> Result {
    let (source, target) = (from.span(from_offset, size)?, to.span(to_offset, size)?);
    require(size > 0, cl::CL_INVALID_VALUE)?;
    check_apart((from, from_offset, Layout::flat(size)), (to, to_offset, Layout::flat(size)))?;
    copy_between(queue, cl::CL_COMMAND_COPY_BUFFER, (from, source), (to, target), events)
}

pub fn fill(
    queue: &Object<Queue>,
    buffer: &Object<Memory>,
    pattern: &[u8],
    offset: usize,
    size: usize,
    events: Events,
) -> Result {
    queue.shares(buffer.context())?;
    let (place, unit) = (buffer.span(offset, size)?, pattern.len());
    let tiles = unit.is_power_of_two() && unit <= 128 && offset.is_multiple_of(unit) && size.is_multiple_of(unit);
    require(tiles, cl::CL_INVALID_VALUE)?;
    let work = Work::Fill { memory: buffer.bytes.clone(), place, pattern: pattern.to_vec() };
    queue.enqueue(cl::CL_COMMAND_FILL_BUFFER, unless_empty(place, work), events)
}

pub fn migrate(queue: &Object<Queue>, memory: Vec<&Object<Memory>>, flags: u64, events: Events) -> Result {
    let known = cl::CL_MIGRATE_MEM_OBJECT_HOST | cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    require(!memory.is_empty() && flags & !known == 0, cl::CL_INVALID_VALUE)?;
    memory.iter().try_for_each(|memory| queue.shares(memory.context()))?;
    // Either flag says that the bytes are not wanted on this device.
    let work = if flags == 0 {
        Work::Migrate(memory.iter().map(|memory| memory.bytes.clone()).collect())
    } else {
        Work::Marker
    };
    queue.enqueue(cl::CL_COMMAND_MIGRATE_MEM_OBJECTS, work, events)
}
