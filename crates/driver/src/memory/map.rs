//! A map is a read into host memory that stays put, and an unmap is the write back.

use std::{ffi::c_void, sync::Arc};

use oclave_runtime::{Event, Work, link::Place};
use opencl_sys as cl;

use super::{Address, HostAccess, HostBytes, Layout, Memory, Shadow, image};
use crate::{
    Result,
    ffi::{Object, Out},
    lock,
    queue::{Events, Queue},
    require,
};

pub(super) struct Mapping {
    place: Place,
    host: Arc<HostBytes>,
    written: bool,
    /// The map itself. If it fails, the host never had the bytes, and so they must not be written back.
    filled: Option<Event>,
}

pub fn buffer(
    queue: &Object<Queue>,
    buffer: &Object<Memory>,
    blocking: bool,
    flags: u64,
    offset: usize,
    size: usize,
    events: Events,
) -> Result<*mut c_void> {
    let place = buffer.span(offset, size)?;
    require(size > 0, cl::CL_INVALID_VALUE)?;
    let (work, mapping) = prepare(queue, buffer, flags, place, offset, Layout::flat(size))?;
    queue.track(cl::CL_COMMAND_MAP_BUFFER, blocking, work, events).map(|filled| mapping.open(buffer, filled))
}

pub fn image(
    queue: &Object<Queue>,
    memory: &Object<Memory>,
    blocking: bool,
    flags: u64,
    origin: [usize; 3],
    region: [usize; 3],
    row_pitch: Out<usize>,
    slice_pitch: Out<usize>,
    events: Events,
) -> Result<*mut c_void> {
    let place = memory.pixels(queue.device(), origin, region)?;
    let (image, pitch) = (memory.image()?, memory.layout.pitch());
    require(row_pitch.is_wanted() && (slice_pitch.is_wanted() || !image::has_slices(image)), cl::CL_INVALID_VALUE)?;
    let offset = memory.layout.offset(image::in_bytes(image, origin))?;
    let (work, mapping) = prepare(queue, memory, flags, place, offset, image::host_layout(image, region, pitch)?)?;
    row_pitch.set(pitch[0]);
    slice_pitch.set(if image::has_slices(image) { pitch[1] } else { 0 });
    queue.track(cl::CL_COMMAND_MAP_IMAGE, blocking, work, events).map(|filled| mapping.open(memory, filled))
}

/// `offset` and `layout` say where `place` is in the host's view of the memory.
fn prepare(
    queue: &Queue,
    memory: &Memory,
    flags: u64,
    place: Place,
    offset: usize,
    layout: Layout,
) -> Result<(Work, Mapping)> {
    queue.shares(memory.context())?;
    let fresh = flags == cl::CL_MAP_WRITE_INVALIDATE_REGION;
    require(fresh || flags & !(cl::CL_MAP_READ | cl::CL_MAP_WRITE) == 0, cl::CL_INVALID_VALUE)?;
    if flags & cl::CL_MAP_READ != 0 {
        memory.flags.check_access(HostAccess::Read)?;
    }
    if flags & !cl::CL_MAP_READ != 0 {
        memory.flags.check_access(HostAccess::Write)?;
    }
    let start = memory.host_view()?;
    // SAFETY: the place is inside the memory, all of which the view covers; the program keeps off it during transfers.
    let host = Arc::new(unsafe { HostBytes::new(start.plus(offset), layout) });
    let work =
        if fresh { Work::Marker } else { Work::Read { memory: memory.bytes.clone(), place, sink: host.clone() } };
    Ok((work, Mapping { place, host, written: flags != cl::CL_MAP_READ, filled: None }))
}

pub fn unmap(queue: &Object<Queue>, memory: &Object<Memory>, address: Address, events: Events) -> Result {
    queue.shares(memory.context())?;
    let mut mappings = lock(&memory.mappings);
    // Of several maps at one address, the one that writes most is the last to go.
    let candidates = mappings.iter().enumerate().filter(|(_, mapping)| mapping.host.start == address);
    let (index, _) =
        candidates.min_by_key(|(_, mapping)| (mapping.written, mapping.place.bytes())).ok_or(cl::CL_INVALID_VALUE)?;
    let mapping = mappings.swap_remove(index);
    drop(mappings);
    let work = match mapping.written {
        true => Work::Write { memory: memory.bytes.clone(), place: mapping.place, source: mapping.host.clone() },
        false => Work::Migrate(vec![memory.bytes.clone()]),
    };
    let events = events.and(mapping.filled.clone());
    queue.enqueue(cl::CL_COMMAND_UNMAP_MEM_OBJECT, work, events).inspect_err(|_| lock(&memory.mappings).push(mapping))
}

impl Mapping {
    fn open(self, memory: &Memory, filled: Event) -> *mut c_void {
        let pointer = self.host.start.pointer();
        lock(&memory.mappings).push(Self { filled: Some(filled), ..self });
        pointer
    }
}

impl Memory {
    /// Where the host sees its first byte.
    fn host_view(&self) -> Result<Address> {
        if let Some(host) = self.host {
            return Ok(host);
        }
        let (root, offset) = self.root();
        let shadow = match root.shadow.get() {
            Some(shadow) => shadow,
            None => Shadow::new(root.layout.padded_bytes()).map(|new| root.shadow.get_or_init(|| new))?,
        };
        Ok(shadow.start.plus(offset))
    }
}
