use std::ptr;

use oclave_runtime::link::{Image, Place};
use opencl_sys::{self as cl, cl_image_desc, cl_image_format};

use super::{Address, Flags, Layout, Memory, buffer, format};
use crate::{
    Result,
    context::Context,
    device::Device,
    ffi::{FromC, Info, Object, Properties, Shared},
    require,
};

/// A `cl_image_desc`.
pub struct Shape<'a> {
    kind: u32,
    size: [usize; 3],
    pitch: [usize; 2],
    buffer: Option<&'a Object<Memory>>,
}

impl FromC<*const cl_image_desc> for Option<Shape<'_>> {
    unsafe fn from_c(shape: *const cl_image_desc) -> Result<Self> {
        let parse = |shape: &cl_image_desc| {
            let (width, height, layers) = (shape.image_width, shape.image_height, shape.image_array_size);
            let size = match shape.image_type {
                cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => [width, 1, 1],
                cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, layers, 1],
                cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
                cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, layers],
                cl::CL_MEM_OBJECT_IMAGE3D => [width, height, shape.image_depth],
                _ => return None,
            };
            // SAFETY: the field is null or a handle.
            let buffer = unsafe { FromC::from_c(shape.buffer) }.ok()?;
            let pitch = [shape.image_row_pitch, shape.image_slice_pitch];
            (shape.num_mip_levels == 0 && shape.num_samples == 0).then_some(Shape {
                kind: shape.image_type,
                size,
                pitch,
                buffer,
            })
        };
        // SAFETY: the caller gives null or a whole descriptor.
        Ok(unsafe { shape.as_ref() }.and_then(parse))
    }
}

pub fn create(
    context: &Object<Context>,
    flags: u64,
    format: Option<cl_image_format>,
    shape: Option<Shape>,
    host: Address,
) -> Result<Shared<Memory>> {
    create_with_properties(context, Properties::default(), flags, format, shape, host)
}

pub fn create_with_properties(
    context: &Object<Context>,
    properties: Properties<u64>,
    bits: u64,
    format: Option<cl_image_format>,
    shape: Option<Shape>,
    host: Address,
) -> Result<Shared<Memory>> {
    properties.values([], cl::CL_INVALID_PROPERTY)?;
    context.require_images()?;
    let flags = Flags::new(bits)?;
    let format = format.ok_or(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)?;
    let (channel_order, channel_type) = (format.image_channel_order, format.image_channel_data_type);
    let pixel_bytes =
        format::pixel_bytes((channel_order, channel_type)).ok_or(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)?;
    let Shape { kind, size, pitch, buffer } = shape.ok_or(cl::CL_INVALID_IMAGE_DESCRIPTOR)?;
    require(buffer.is_some() == (kind == cl::CL_MEM_OBJECT_IMAGE1D_BUFFER), cl::CL_INVALID_IMAGE_DESCRIPTOR)
        .map_err(|status| if kind == cl::CL_MEM_OBJECT_IMAGE2D { cl::CL_INVALID_OPERATION } else { status })?;
    require(!size.contains(&0), cl::CL_INVALID_IMAGE_DESCRIPTOR)?;
    flags.check_pointer(host)?;
    let flags = buffer.map_or(Ok(flags), |buffer| buffer.flags.of_view(bits))?;

    let image = Image { kind, access: flags.kernel_access(), channel_order, channel_type, pixel_bytes, size };
    require(context.any_device(|device| fits(device, &image)), cl::CL_INVALID_IMAGE_SIZE)?;
    require(context.any_device(|device| knows_format(device, &image)), cl::CL_IMAGE_FORMAT_NOT_SUPPORTED)?;
    let pitch = if has_slices(&image) { pitch } else { [pitch[0], 0] };
    let sensible = pitch[0].is_multiple_of(pixel_bytes) && (pitch == [0, 0] || !host.is_null() || buffer.is_some());
    let layout = host_layout(&image, size, pitch).ok().filter(|_| sensible).ok_or(cl::CL_INVALID_IMAGE_DESCRIPTOR)?;

    let Some(buffer) = buffer else {
        require(buffer::fits(context, layout.bytes()), cl::CL_MEM_OBJECT_ALLOCATION_FAILURE)?;
        return Memory::allocate(context, flags, Some(image), layout, host, properties);
    };
    require(**buffer.context() == *context && buffer.span(0, layout.bytes()).is_ok(), cl::CL_INVALID_IMAGE_DESCRIPTOR)?;
    Ok(Memory::new(context, buffer.bytes.as_image(image), flags, Some(image), layout, properties).view_of(buffer, 0))
}

pub fn create_2d(
    context: &Object<Context>,
    flags: u64,
    format: Option<cl_image_format>,
    width: usize,
    height: usize,
    row_pitch: usize,
    host: Address,
) -> Result<Shared<Memory>> {
    let shape =
        Shape { kind: cl::CL_MEM_OBJECT_IMAGE2D, size: [width, height, 1], pitch: [row_pitch, 0], buffer: None };
    create(context, flags, format, Some(shape), host).map_err(without_descriptors)
}

pub fn create_3d(
    context: &Object<Context>,
    flags: u64,
    format: Option<cl_image_format>,
    width: usize,
    height: usize,
    depth: usize,
    pitch: [usize; 2],
    host: Address,
) -> Result<Shared<Memory>> {
    require(depth > 1, cl::CL_INVALID_IMAGE_SIZE)?;
    let shape = Shape { kind: cl::CL_MEM_OBJECT_IMAGE3D, size: [width, height, depth], pitch, buffer: None };
    create(context, flags, format, Some(shape), host).map_err(without_descriptors)
}

/// The code that OpenCL 1.1 has for the same fault.
fn without_descriptors(status: i32) -> i32 {
    if status == cl::CL_INVALID_IMAGE_DESCRIPTOR { cl::CL_INVALID_IMAGE_SIZE } else { status }
}

/// Checks that one device of a context can hold an image that another allowed.
pub fn check_usable(device: &Device, image: &Image) -> Result {
    require(device.answers.flag(cl::CL_DEVICE_IMAGE_SUPPORT), cl::CL_INVALID_OPERATION)?;
    require(fits(device, image), cl::CL_INVALID_IMAGE_SIZE)?;
    require(knows_format(device, image), cl::CL_IMAGE_FORMAT_NOT_SUPPORTED)
}

fn fits(device: &Device, image: &Image) -> bool {
    let (width, height, layers) =
        (cl::CL_DEVICE_IMAGE2D_MAX_WIDTH, cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT, cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
    let limits: &[u32] = match image.kind {
        cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => &[cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE],
        cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => &[width, layers],
        cl::CL_MEM_OBJECT_IMAGE2D | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => &[width, height, layers],
        _ => &[cl::CL_DEVICE_IMAGE3D_MAX_WIDTH, cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT, cl::CL_DEVICE_IMAGE3D_MAX_DEPTH],
    };
    image.size.iter().zip(limits).all(|(&length, &limit)| length <= device.answers.get(limit))
}

fn knows_format(device: &Device, image: &Image) -> bool {
    format::of_device(device, image.kind, image.access)
        .any(|format| format == (image.channel_order, image.channel_type))
}

pub fn has_slices(image: &Image) -> bool {
    matches!(image.kind, cl::CL_MEM_OBJECT_IMAGE1D_ARRAY | cl::CL_MEM_OBJECT_IMAGE2D_ARRAY | cl::CL_MEM_OBJECT_IMAGE3D)
}

/// Pixels as bytes, rows and slices. A 1D array's layers come second in a region, but are slices to the host.
pub fn in_bytes(image: &Image, [x, y, z]: [usize; 3]) -> [usize; 3] {
    let x = x.saturating_mul(image.pixel_bytes);
    if image.kind == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY { [x, z, y] } else { [x, y, z] }
}

pub fn host_layout(image: &Image, region: [usize; 3], pitch: [usize; 2]) -> Result<Layout> {
    Layout::new(in_bytes(image, region), pitch)
}

impl Memory {
    /// Some pixels of an image.
    pub fn pixels(&self, device: &Device, origin: [usize; 3], size: [usize; 3]) -> Result<Place> {
        let image = self.image()?;
        let inside = |axis: usize| size[axis] > 0 && size[axis] <= image.size[axis].saturating_sub(origin[axis]);
        require((0..3).all(inside), cl::CL_INVALID_VALUE)?;
        check_usable(device, image)?;
        Ok(Place::Pixels { origin, size, bytes: image.pixel_bytes })
    }

    /// Whether both are views of the same bytes.
    pub fn shares_root(&self, other: &Self) -> bool {
        ptr::eq(self.root().0, other.root().0)
    }
}

pub fn info(memory: &Object<Memory>, name: u32, info: Info) -> Result {
    let image = memory.image()?;
    let [width, height, depth] = image.size;
    let [height, depth, layers] = match image.kind {
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [0, 0, height],
        cl::CL_MEM_OBJECT_IMAGE2D => [height, 0, 0],
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [height, 0, depth],
        cl::CL_MEM_OBJECT_IMAGE3D => [height, depth, 0],
        _ => [0; 3],
    };
    match name {
        cl::CL_IMAGE_FORMAT => info.many(&[image.channel_order, image.channel_type]),
        cl::CL_IMAGE_ELEMENT_SIZE => info.one(image.pixel_bytes),
        cl::CL_IMAGE_ROW_PITCH => info.one(memory.layout.pitch()[0]),
        cl::CL_IMAGE_SLICE_PITCH => info.one(if has_slices(image) { memory.layout.pitch()[1] } else { 0 }),
        cl::CL_IMAGE_WIDTH => info.one(width),
        cl::CL_IMAGE_HEIGHT => info.one(height),
        cl::CL_IMAGE_DEPTH => info.one(depth),
        cl::CL_IMAGE_ARRAY_SIZE => info.one(layers),
        cl::CL_IMAGE_BUFFER => super::info(memory, cl::CL_MEM_ASSOCIATED_MEMOBJECT, info),
        cl::CL_IMAGE_NUM_MIP_LEVELS | cl::CL_IMAGE_NUM_SAMPLES => info.one(0_u32),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}
