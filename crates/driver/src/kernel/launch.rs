use std::sync::atomic::Ordering::Relaxed;

use oclave_runtime::{
    self as runtime, Work,
    link::{Argument, Range},
};
use opencl_sys as cl;

use super::{
    Kernel, Variant,
    arguments::{self, Slot},
};
use crate::{
    Result,
    device::{Device, Limits},
    ffi::{FromC, Object},
    lock,
    memory::image,
    queue::{Events, Queue},
    require,
};

type RawRange = (u32, *const usize, *const usize, *const usize);

impl FromC<RawRange> for Range {
    unsafe fn from_c((dimensions, offset, global, local): RawRange) -> Result<Self> {
        require((1..=3).contains(&dimensions), cl::CL_INVALID_WORK_DIMENSION)?;
        let read = |first: *const usize, rest| {
            // SAFETY: each array that is given has a number for every dimension.
            let along = |axis| if axis < dimensions as usize { unsafe { *first.add(axis) } } else { rest };
            (!first.is_null()).then(|| [0, 1, 2].map(along))
        };
        Ok(Self {
            dimensions: dimensions as u8,
            offset: read(offset, 0).unwrap_or_default(),
            global: read(global, 1).unwrap_or_default(),
            local: read(local, 1),
        })
    }
}

pub fn range(queue: &Object<Queue>, kernel: &Object<Kernel>, range: Range, events: Events) -> Result {
    launch(queue, cl::CL_COMMAND_NDRANGE_KERNEL, kernel, range, events)
}

pub fn task(queue: &Object<Queue>, kernel: &Object<Kernel>, events: Events) -> Result {
    let range = Range { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) };
    launch(queue, cl::CL_COMMAND_TASK, kernel, range, events)
}

fn launch(queue: &Object<Queue>, command: u32, kernel: &Kernel, mut range: Range, events: Events) -> Result {
    queue.shares(&kernel.program.context)?;
    let variant = kernel.variants[queue.index].as_ref().ok_or(cl::CL_INVALID_PROGRAM_EXECUTABLE)?;
    let device = queue.device();

    let slots = lock(&kernel.arguments);
    let mut arguments = Vec::with_capacity(slots.len());
    for slot in slots.iter() {
        arguments.push(capture(slot.as_ref().ok_or(cl::CL_INVALID_KERNEL_ARGS)?, device)?);
    }
    let local_memory = arguments::local_memory(variant.info(), &slots);
    drop(slots);

    if range.global.contains(&0) {
        return queue.enqueue(command, Work::Marker, events);
    }
    range.local = range.local.or(variant.info().required_work_group);
    check_range(&range, variant, &device.limits)?;
    require(local_memory <= device.limits.local_memory, cl::CL_OUT_OF_RESOURCES)?;
    let work = Work::Launch { program: variant.program.clone(), kernel: variant.index as u32, range, arguments };
    let items = range.local.map_or(0, |local| local.into_iter().product());
    if items <= variant.proven_work_group.load(Relaxed) {
        return queue.enqueue(command, work, events);
    }
    queue.try_out(command, work, events).map(|()| variant.proven_work_group.store(items, Relaxed))
}

fn capture(slot: &Slot, device: &Device) -> Result<Argument<runtime::Memory>> {
    let Argument::Memory { memory, written } = slot else {
        return Ok(slot.clone().map(|_| unreachable!("it names no memory")));
    };
    let memory = memory.upgrade().ok_or(cl::CL_INVALID_MEM_OBJECT)?;
    require(memory.root().1.is_multiple_of(device.limits.alignment), cl::CL_MISALIGNED_SUB_BUFFER_OFFSET)?;
    memory.image().map_or(Ok(()), |image| image::check_usable(device, image))?;
    Ok(Argument::Memory { memory: memory.bytes.clone(), written: *written })
}

fn check_range(range: &Range, variant: &Variant, limits: &Limits) -> Result {
    let (kernel, global) = (variant.info(), range.global);
    require(global.iter().all(|&size| size <= limits.global_size), cl::CL_INVALID_GLOBAL_WORK_SIZE)?;
    require((0..3).all(|axis| range.offset[axis] <= limits.global_size - global[axis]), cl::CL_INVALID_GLOBAL_OFFSET)?;
    let Some(local) = range.local else { return Ok(()) };
    require((0..3).all(|axis| local[axis] <= limits.work_items[axis]), cl::CL_INVALID_WORK_ITEM_SIZE)?;
    let uneven = variant.permissions.uneven_work_groups && limits.uneven_work_groups;
    let fits = (1..=limits.work_group).contains(&local.into_iter().fold(1, usize::saturating_mul))
        && kernel.required_work_group.is_none_or(|required| required == local)
        && (uneven || (0..3).all(|axis| global[axis].is_multiple_of(local[axis])))
        && local[range.dimensions.into()..].iter().all(|&size| size == 1);
    require(fits, cl::CL_INVALID_WORK_GROUP_SIZE)
}
