//! Image formats.

use opencl_sys as cl;

use super::Flags;
use crate::{
    Result,
    context::Context,
    device::Device,
    ffi::{Listing, Object},
    require,
};

/// Channel order and channel type.
pub type Format = (u32, u32);

/// None if the order and the type are unknown or do not go together.
pub fn pixel_bytes((order, kind): Format) -> Option<usize> {
    let channel = match kind {
        cl::CL_SNORM_INT8 | cl::CL_UNORM_INT8 | cl::CL_SIGNED_INT8 | cl::CL_UNSIGNED_INT8 => 1,
        cl::CL_SNORM_INT16 | cl::CL_UNORM_INT16 | cl::CL_SIGNED_INT16 | cl::CL_UNSIGNED_INT16 | cl::CL_HALF_FLOAT => 2,
        cl::CL_SIGNED_INT32 | cl::CL_UNSIGNED_INT32 | cl::CL_FLOAT => 4,
        cl::CL_UNORM_SHORT_565 | cl::CL_UNORM_SHORT_555 => {
            return matches!(order, cl::CL_RGB | cl::CL_RGBx).then_some(2);
        }
        cl::CL_UNORM_INT_101010 => return matches!(order, cl::CL_RGB | cl::CL_RGBx).then_some(4),
        cl::CL_UNORM_INT_101010_2 => return (order == cl::CL_RGBA).then_some(4),
        _ => return None,
    };
    let channels = match order {
        cl::CL_R | cl::CL_A | cl::CL_INTENSITY | cl::CL_LUMINANCE | cl::CL_DEPTH => 1,
        cl::CL_RG | cl::CL_RA | cl::CL_Rx => 2,
        cl::CL_RGx | cl::CL_sRGB => 3,
        cl::CL_RGBA | cl::CL_BGRA | cl::CL_ARGB | cl::CL_ABGR | cl::CL_sRGBA | cl::CL_sBGRA | cl::CL_sRGBx => 4,
        _ => return None,
    };
    Some(channels * channel)
}

pub fn of_device(device: &Device, kind: u32, access: u64) -> impl Iterator<Item = Format> {
    let lists = device.image_formats.iter().filter(move |list| list.kind == kind && list.access == access);
    lists.flat_map(|list| list.formats.iter().copied()).filter(|format| pixel_bytes(*format).is_some())
}

pub fn list(context: &Object<Context>, flags: u64, kind: u32, listing: Listing<cl::cl_image_format>) -> Result {
    let access = match flags & cl::CL_MEM_KERNEL_READ_AND_WRITE {
        0 => Flags::new(flags)?.kernel_access(),
        both => both,
    };
    let is_image = (cl::CL_MEM_OBJECT_IMAGE2D..=cl::CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&kind);
    require(is_image && listing.room() != Some(0), cl::CL_INVALID_VALUE)?;
    let mut formats = Vec::new();
    for format in context.devices.iter().flat_map(|device| of_device(device, kind, access)) {
        if !formats.contains(&format) {
            formats.push(format);
        }
    }
    listing.set(
        formats
            .into_iter()
            .map(|(order, kind)| cl::cl_image_format { image_channel_order: order, image_channel_data_type: kind }),
    );
    Ok(())
}
