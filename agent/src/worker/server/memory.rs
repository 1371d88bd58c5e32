//! The client's buffers and images, and the memory that they may take.

use std::{collections::HashMap, ffi::c_void, ptr, sync::Arc};

use oclave_link::{Allocation, Image, MemoryId, Place, Status};
use opencl3::{
    command_queue::{enqueue_read_buffer, enqueue_write_buffer},
    context::Context,
    device::{CL_DEVICE_TYPE_CPU, Device},
    error_codes::*,
    event::release_event,
    memory::*,
    types::{CL_TRUE, cl_buffer_region, cl_command_queue, cl_image_desc, cl_image_format, cl_mem},
};

use super::{Backend, pages::Pages};
use crate::worker::{cl::Owned, meter::Meter};

/// Each guarded buffer takes some of the few tens of thousands of mappings that a process may have.
const MOST_GUARDED: usize = 8192;
/// Small buffers are kept for reuse, since making one takes longer than a small launch.
const SPARE_BYTES: usize = 1 << 20;
const SPARE_COUNT: usize = 16;

pub struct Memories {
    context: Arc<Context>,
    meter: Arc<Meter>,
    shares_memory: bool,
    /// An object that could not be made is remembered by why, for the commands that use it.
    objects: HashMap<MemoryId, Result<Memory, Status>>,
    /// The oldest is first.
    spares: Vec<Memory>,
    used: u64,
    limit: u64,
}

pub struct Memory {
    handle: Owned,
    allocation: Allocation,
    /// Where its bytes are, on a device that shares memory.
    shared: Option<*mut u8>,
}

impl Memories {
    pub fn new(backend: &Backend, limit: Option<u64>) -> Self {
        let (context, meter) = (Arc::clone(&backend.context), Arc::clone(&backend.meter));
        let (shares_memory, limit) = (backend.shares_memory, limit.unwrap_or(u64::MAX));
        Self { context, meter, shares_memory, objects: HashMap::new(), spares: Vec::new(), used: 0, limit }
    }

    pub fn get(&self, id: MemoryId) -> Result<&Memory, Status> {
        self.objects.get(&id).ok_or(CL_INVALID_MEM_OBJECT)?.as_ref().map_err(|&status| status)
    }

    /// Drivers allocate lazily, so memory is counted here, at creation.
    pub fn create(&mut self, id: MemoryId, allocation: Allocation) {
        self.release(id);
        let used = self.used.checked_add(allocation.own_bytes() as u64).filter(|&used| used <= self.limit);
        let made = used.ok_or(CL_MEM_OBJECT_ALLOCATION_FAILURE).and_then(|used| {
            let spare = self.spares.iter().rposition(|spare| spare.allocation == allocation);
            let memory = match spare {
                Some(index) => self.spares.remove(index),
                None => self.allocate(allocation)?,
            };
            self.set_used(used);
            Ok(memory)
        });
        self.objects.insert(id, made);
    }

    pub fn release(&mut self, id: MemoryId) {
        if let Some(Ok(memory)) = self.objects.remove(&id) {
            self.set_used(self.used - memory.allocation.own_bytes() as u64);
            if let Allocation::Buffer { size: ..=SPARE_BYTES } = memory.allocation {
                self.spares.drain(..(self.spares.len() + 1).saturating_sub(SPARE_COUNT));
                self.spares.push(memory);
            }
        }
    }

    fn set_used(&mut self, used: u64) {
        self.used = used;
        self.meter.update(|usage| usage.memory = used);
    }

    fn allocate(&self, allocation: Allocation) -> Result<Memory, Status> {
        let made = match allocation {
            Allocation::Buffer { size } if self.shares_memory && self.objects.len() < MOST_GUARDED => {
                return shared_buffer(&self.context, size);
            }
            // SAFETY: it has no host pointer.
            Allocation::Buffer { size } => unsafe { create_buffer(self.context.get(), 0, size, ptr::null_mut()) },
            Allocation::SubBuffer { parent, offset, size } => {
                let (parent, region) = (self.get(parent)?.handle(), cl_buffer_region { origin: offset, size });
                // SAFETY: the parent is alive, and the region is what this kind of creation takes.
                unsafe { create_sub_buffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, ptr::from_ref(&region).cast()) }
            }
            Allocation::Image { image, parent } => {
                let parent = parent.map(|parent| self.get(parent).map(Memory::handle)).transpose()?;
                create(&self.context, image, parent.unwrap_or(ptr::null_mut()))
            }
        };
        // SAFETY: the driver has just given us this object.
        let handle = unsafe { Owned::new(made?, release_mem_object) };
        // Transfers are sized by the client's word for it.
        if let Allocation::Image { image, .. } = allocation
            && usize::from(get_image_info(handle.get(), CL_IMAGE_ELEMENT_SIZE)?) != image.pixel_bytes
        {
            return Err(CL_IMAGE_FORMAT_NOT_SUPPORTED);
        }
        Ok(Memory { handle, allocation, shared: None })
    }
}

impl Memory {
    pub fn handle(&self) -> cl_mem {
        self.handle.get()
    }

    /// Its handle, if `place` is of its kind. The driver checks the bounds.
    pub fn at(&self, place: Place) -> Result<cl_mem, Status> {
        let fits = match (self.allocation, place) {
            (Allocation::Image { image, .. }, Place::Pixels { bytes, .. }) => bytes == image.pixel_bytes,
            (Allocation::Image { .. }, _) | (_, Place::Pixels { .. }) => false,
            _ => true,
        };
        if fits { Ok(self.handle()) } else { Err(CL_INVALID_MEM_OBJECT) }
    }

    /// The bytes at `place`, if the host can reach them. They are its to touch only while the device is idle.
    pub fn shared(&self, place: Place) -> Option<*mut [u8]> {
        let Place::Span { offset, size } = place else { return None };
        let inside = offset.checked_add(size).is_some_and(|end| end <= self.allocation.own_bytes());
        self.shared.filter(|_| inside).map(|start| ptr::slice_from_raw_parts_mut(start.wrapping_add(offset), size))
    }
}

/// Tries whether the device sees the host's writes to a buffer's host memory, and the host the device's.
pub fn is_shared(context: &Context, device: Device, queue: cl_command_queue) -> bool {
    let try_it = || {
        let memory = shared_buffer(context, 2).ok()?;
        let (buffer, bytes) = (memory.handle(), memory.shared?);
        let (mut seen, none) = (0u8, ptr::null());
        // SAFETY: each transfer blocks and moves one byte that is there, and the host touches them in between.
        unsafe {
            let written = enqueue_write_buffer(queue, buffer, CL_TRUE, 0, 1, ptr::from_ref(&1u8).cast(), 0, none);
            release_event(written.ok()?).ok()?;
            bytes.add(1).write_volatile(2);
            let read = enqueue_read_buffer(queue, buffer, CL_TRUE, 1, 1, ptr::from_mut(&mut seen).cast(), 0, none);
            release_event(read.ok()?).ok()?;
            Some((bytes.read_volatile(), seen) == (1, 2))
        }
    };
    device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0) && try_it() == Some(true)
}

fn shared_buffer(context: &Context, size: usize) -> Result<Memory, Status> {
    extern "C" fn unmap(_: cl_mem, pages: *mut c_void) {
        // SAFETY: it is the box given below, and this is called once.
        drop(unsafe { Box::from_raw(pages.cast::<Pages>()) });
    }

    let pages = Box::new(Pages::new(size).map_err(|_| CL_MEM_OBJECT_ALLOCATION_FAILURE)?);
    let start = pages.start();
    // SAFETY: the pages have `size` bytes, and live until the driver says that it is done with them.
    unsafe {
        let handle =
            Owned::new(create_buffer(context.get(), CL_MEM_USE_HOST_PTR, size, start.cast())?, release_mem_object);
        set_mem_object_destructor_callback(handle.get(), unmap, Box::into_raw(pages).cast())?;
        Ok(Memory { handle, allocation: Allocation::Buffer { size }, shared: Some(start) })
    }
}

fn create(context: &Context, image: Image, buffer: cl_mem) -> Result<cl_mem, Status> {
    let [width, second, third] = image.size;
    let (height, depth, layers) = match image.kind {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, 0, second),
        CL_MEM_OBJECT_IMAGE2D => (second, 0, 0),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => (second, 0, third),
        CL_MEM_OBJECT_IMAGE3D => (second, third, 0),
        _ => (0, 0, 0),
    };
    let format =
        cl_image_format { image_channel_order: image.channel_order, image_channel_data_type: image.channel_type };
    let shape = cl_image_desc {
        image_type: image.kind,
        image_width: width,
        image_height: height,
        image_depth: depth,
        image_array_size: layers,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer,
    };
    let access = image.access & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
    // SAFETY: the flags ask for no host pointer, and `buffer` is alive or null.
    unsafe { create_image(context.get(), access, &format, &shape, ptr::null_mut()) }
}
