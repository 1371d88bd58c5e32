use oclave_runtime::link::Place;
use opencl_sys as cl;

use super::{Address, Flags, Layout, Memory};
use crate::{
    Result,
    context::Context,
    ffi::{Object, Properties, Shared},
    require,
};

pub fn create(context: &Object<Context>, flags: u64, size: usize, host: Address) -> Result<Shared<Memory>> {
    create_with_properties(context, Properties::default(), flags, size, host)
}

pub fn create_with_properties(
    context: &Object<Context>,
    properties: Properties<u64>,
    flags: u64,
    size: usize,
    host: Address,
) -> Result<Shared<Memory>> {
    properties.values([], cl::CL_INVALID_PROPERTY)?;
    let flags = Flags::new(flags)?;
    require(size > 0 && fits(context, size), cl::CL_INVALID_BUFFER_SIZE)?;
    flags.check_pointer(host)?;
    Memory::allocate(context, flags, None, Layout::flat(size), host, properties)
}

/// Whether some device can hold so many bytes in one object.
pub(super) fn fits(context: &Context, bytes: usize) -> bool {
    context.any_device(|device| bytes as u64 <= device.answers.get(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE))
}

pub fn create_sub_buffer(
    buffer: &Object<Memory>,
    flags: u64,
    kind: u32,
    cl::cl_buffer_region { origin, size }: cl::cl_buffer_region,
) -> Result<Shared<Memory>> {
    require(buffer.parent.is_none(), cl::CL_INVALID_MEM_OBJECT)?;
    buffer.span(origin, size)?;
    let flags = buffer.flags.of_view(flags)?;
    require(kind == cl::CL_BUFFER_CREATE_TYPE_REGION, cl::CL_INVALID_VALUE)?;
    require(size > 0, cl::CL_INVALID_BUFFER_SIZE)?;
    let aligned = buffer.context().any_device(|device| origin.is_multiple_of(device.limits.alignment));
    require(aligned, cl::CL_MISALIGNED_SUB_BUFFER_OFFSET)?;
    let bytes = buffer.bytes.sub_buffer(origin, size);
    Ok(Memory::new(buffer.context(), bytes, flags, None, Layout::flat(size), Properties::default())
        .view_of(buffer, origin))
}

impl Memory {
    /// Some bytes of a buffer.
    pub fn span(&self, offset: usize, size: usize) -> Result<Place> {
        let length = self.buffer_size()?;
        require(offset <= length && size <= length - offset, cl::CL_INVALID_VALUE)?;
        Ok(Place::Span { offset, size })
    }
}
