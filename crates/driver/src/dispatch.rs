//! Every entry point. The loader calls slots without looking, so none is empty.

use std::ffi::{CStr, c_char, c_void};

use opencl_sys::{self as cl, cl_icd::cl_icd_dispatch};

use crate::{
    Result,
    absent::{self, refuse},
    context::{self, Context},
    device,
    event::{self, Event},
    ffi::{Object, entry_point, release, retain},
    kernel::{self, Kernel, arguments, launch},
    memory::{self, Memory, buffer, format, image, map},
    platform::{self, Platform},
    program::{self, Program, build, il, queries},
    queue::{self, Queue},
    sampler::{self, Sampler},
    transfer::{self, pixels, rectangle},
};

macro_rules! table {
    ($($($slot:ident)|+ => $($path:ident)::+ $(<$parameter:tt>)? ($($arguments:tt)*) $(-> $status:ident)?;)*) => {
        table!(@ $([$($slot)+] (entry_point!([$($path)::+ $(::<$parameter>)?] ($($arguments)*) $(-> $status)?)))*)
    };
    (@ $([$($slot:ident)+] $entry_point:tt)*) => {
        // The last slot belongs to OpenCL 3.1, which loaders do not ask of a 3.0 platform.
        cl_icd_dispatch { $($($slot: $entry_point,)+)* clGetKernelSuggestedLocalWorkSize: 0 }
    };
}

const NOT_OFFERED: i32 = cl::CL_INVALID_OPERATION;
const NOT_SHARING: i32 = cl::CL_INVALID_CONTEXT;
const NOT_SHARED: i32 = cl::CL_INVALID_GL_OBJECT;
const NOT_A_PIPE: i32 = cl::CL_INVALID_MEM_OBJECT;
const NO_SUCH_VALUE: i32 = cl::CL_INVALID_VALUE;

#[allow(unused_parens)]
pub static DISPATCH: cl_icd_dispatch = table! {
    clGetPlatformIDs => platform::list(room platforms count);
    clGetPlatformInfo => platform::info(platform, name, room value size);
    clGetExtensionFunctionAddress => extension_function(name);
    clGetExtensionFunctionAddressForPlatform => platform_extension_function(platform, name);
    clUnloadCompiler => platform::unload_compilers();
    clUnloadPlatformCompiler => platform::unload_compiler(platform);

    clGetDeviceIDs => device::list(platform, kind, room devices count);
    clGetDeviceInfo => device::info(device, name, room value size);
    clRetainDevice | clReleaseDevice | clRetainDeviceEXT | clReleaseDeviceEXT => device::keep(device);

    clCreateContext => context::create(properties, count devices, notify data) -> status;
    clCreateContextFromType => context::create_from_type(properties, kind, notify data) -> status;
    clRetainContext => retain<Context>(context);
    clReleaseContext => release<Context>(context);
    clGetContextInfo => context::info(context, name, room value size);
    clSetContextDestructorCallback => context::on_destruction(context, notify data);

    clCreateCommandQueue => queue::create(context, device, flags) -> status;
    clCreateCommandQueueWithProperties => queue::create_with_properties(context, device, properties) -> status;
    clRetainCommandQueue => retain<Queue>(queue);
    clReleaseCommandQueue => release<Queue>(queue);
    clGetCommandQueueInfo => queue::info(queue, name, room value size);
    clSetCommandQueueProperty => queue::set_flags(queue, flags, enable, old);
    clFlush => queue::flush(queue);
    clFinish => queue::finish(queue);
    clEnqueueMarkerWithWaitList => queue::marker(queue, count after event);
    clEnqueueBarrierWithWaitList => queue::barrier(queue, count after event);
    clEnqueueMarker => queue::marker_after_all(queue, event);
    clEnqueueBarrier => queue::barrier_after_all(queue);
    clEnqueueWaitForEvents => queue::barrier_after(queue, count after);

    clCreateUserEvent => event::create(context) -> status;
    clSetUserEventStatus => event::set_status(event, status);
    clRetainEvent => retain<Event>(event);
    clReleaseEvent => release<Event>(event);
    clWaitForEvents => event::wait(count events);
    clSetEventCallback => event::on_status(event, status, notify data);
    clGetEventInfo => event::info(event, name, room value size);
    clGetEventProfilingInfo => event::profiling_info(event, name, room value size);

    clCreateBuffer => buffer::create(context, flags, size, host) -> status;
    clCreateBufferWithProperties => buffer::create_with_properties(context, properties, flags, size, host) -> status;
    clCreateSubBuffer => buffer::create_sub_buffer(buffer, flags, kind, region) -> status;
    clCreateImage => image::create(context, flags, format, shape, host) -> status;
    clCreateImageWithProperties => image::create_with_properties(context, properties, flags, format, shape, host) -> status;
    clCreateImage2D => image::create_2d(context, flags, format, width, height, row, host) -> status;
    clCreateImage3D => image::create_3d(context, flags, format, width, height, depth, row slice, host) -> status;
    clRetainMemObject => retain<Memory>(memory);
    clReleaseMemObject => release<Memory>(memory);
    clGetMemObjectInfo => memory::info(memory, name, room value size);
    clGetImageInfo => image::info(image, name, room value size);
    clGetSupportedImageFormats => format::list(context, flags, kind, room formats count);
    clSetMemObjectDestructorCallback => memory::on_destruction(memory, notify data);

    clEnqueueReadBuffer => transfer::read(queue, buffer, blocking, offset, size, host, count after event);
    clEnqueueWriteBuffer => transfer::write(queue, buffer, blocking, offset, size, host, count after event);
    clEnqueueCopyBuffer => transfer::copy(queue, from, to, from_offset, to_offset, size, count after event);
    clEnqueueFillBuffer => transfer::fill(queue, buffer, pattern length, offset, size, count after event);
    clEnqueueMigrateMemObjects => transfer::migrate(queue, length memory, flags, count after event);
    clEnqueueReadBufferRect => rectangle::read(
        queue, buffer, blocking, origin, host_origin, region, row slice, host_row host_slice, host, count after event);
    clEnqueueWriteBufferRect => rectangle::write(
        queue, buffer, blocking, origin, host_origin, region, row slice, host_row host_slice, host, count after event);
    clEnqueueCopyBufferRect => rectangle::copy(
        queue, from, to, from_origin, to_origin, region, from_row from_slice, to_row to_slice, count after event);
    clEnqueueReadImage => pixels::read(queue, image, blocking, origin, region, row slice, host, count after event);
    clEnqueueWriteImage => pixels::write(queue, image, blocking, origin, region, row slice, host, count after event);
    clEnqueueCopyImage => pixels::copy(queue, from, to, from_origin, to_origin, region, count after event);
    clEnqueueCopyImageToBuffer => pixels::copy_to_buffer(queue, from, to, origin, region, offset, count after event);
    clEnqueueCopyBufferToImage => pixels::copy_from_buffer(queue, from, to, offset, origin, region, count after event);
    clEnqueueFillImage => pixels::fill(queue, image, colour, origin, region, count after event);
    clEnqueueMapBuffer => map::buffer(queue, buffer, blocking, flags, offset, size, count after event) -> status;
    clEnqueueMapImage => map::image(queue, image, blocking, flags, origin, region, row, slice, count after event) -> status;
    clEnqueueUnmapMemObject => map::unmap(queue, memory, host, count after event);

    clCreateSampler => sampler::create(context, normalized, addressing, filter) -> status;
    clCreateSamplerWithProperties => sampler::create_with_properties(context, properties) -> status;
    clRetainSampler => retain<Sampler>(sampler);
    clReleaseSampler => release<Sampler>(sampler);
    clGetSamplerInfo => sampler::info(sampler, name, room value size);

    clCreateProgramWithSource => program::from_source(context, count texts lengths) -> status;
    clCreateProgramWithBinary => program::from_binaries(context, count devices lengths binaries statuses) -> status;
    clCreateProgramWithIL => il::create(context, module length) -> status;
    clSetProgramSpecializationConstant => il::specialize(program, id, size value);
    clRetainProgram => retain<Program>(program);
    clReleaseProgram => release<Program>(program);
    clBuildProgram => build::build(program, count devices, options, notify data);
    clCompileProgram => build::compile(program, count devices, options, length headers names, notify data);
    clLinkProgram => build::link(context, count devices, options, length parts, notify data) -> status;
    clGetProgramInfo => queries::info(program, name, room value size);
    clGetProgramBuildInfo => queries::build_info(program, device, name, room value size);

    clCreateKernel => kernel::create(program, name) -> status;
    clCreateKernelsInProgram => kernel::create_all(program, room kernels count);
    clCloneKernel => kernel::clone(kernel) -> status;
    clRetainKernel => retain<Kernel>(kernel);
    clReleaseKernel => release<Kernel>(kernel);
    clGetKernelInfo => kernel::info(kernel, name, room value size);
    clGetKernelWorkGroupInfo => kernel::work_group_info(kernel, device, name, room value size);
    clGetKernelArgInfo => arguments::info(kernel, index, name, room value size);
    clSetKernelArg => arguments::set(kernel, index, size value);
    clEnqueueNDRangeKernel => launch::range(queue, kernel, dimensions offset global local, count after event);
    clEnqueueTask => launch::task(queue, kernel, count after event);

    clCreateProgramWithBuiltInKernels => absent::built_in_kernels(context, count devices, names) -> status;
    clCreateSubDevices | clCreateSubDevicesEXT => refuse<NO_SUCH_VALUE>(device properties room devices count);
    clEnqueueNativeKernel => refuse<NOT_OFFERED>(queue function data size length memory places count after event);
    clSetDefaultDeviceCommandQueue => refuse<NOT_OFFERED>(context device queue);
    clGetDeviceAndHostTimer => refuse<NOT_OFFERED>(device device_time host_time);
    clGetHostTimer => refuse<NOT_OFFERED>(device host_time);
    clSetProgramReleaseCallback => refuse<NOT_OFFERED>(program notify data);
    clGetKernelSubGroupInfo | clGetKernelSubGroupInfoKHR => refuse<NOT_OFFERED>(kernel device name length input room value size);
    clCreatePipe => refuse<NOT_OFFERED>(context flags packet packets properties) -> status;
    clGetPipeInfo => refuse<NOT_A_PIPE>(pipe name room value size);

    clSVMAlloc => refuse<NOT_OFFERED>(context flags size alignment);
    clSVMFree => refuse<NOT_OFFERED>(context pointer);
    clEnqueueSVMFree => refuse<NOT_OFFERED>(queue length pointers notify data count after event);
    clEnqueueSVMMemcpy => refuse<NOT_OFFERED>(queue blocking to from size count after event);
    clEnqueueSVMMemFill => refuse<NOT_OFFERED>(queue pointer pattern length size count after event);
    clEnqueueSVMMap => refuse<NOT_OFFERED>(queue blocking flags pointer size count after event);
    clEnqueueSVMUnmap => refuse<NOT_OFFERED>(queue pointer count after event);
    clEnqueueSVMMigrateMem => refuse<NOT_OFFERED>(queue length pointers sizes flags count after event);
    clSetKernelArgSVMPointer => refuse<NOT_OFFERED>(kernel index pointer);
    clSetKernelExecInfo => refuse<NOT_OFFERED>(kernel name size value);

    clGetGLContextInfoKHR => refuse<NOT_OFFERED>(properties name room value size);
    clGetGLObjectInfo => refuse<NOT_SHARED>(memory kind name);
    clGetGLTextureInfo => refuse<NOT_SHARED>(memory name room value size);
    clGetDeviceIDsFromD3D10KHR | clGetDeviceIDsFromD3D11KHR
        => refuse<NOT_OFFERED>(platform source object set room devices count);
    clGetDeviceIDsFromDX9MediaAdapterKHR => refuse<NOT_OFFERED>(platform length kinds adapters set room devices count);
    clCreateFromGLBuffer | clCreateFromGLRenderbuffer | clCreateFromD3D10BufferKHR | clCreateFromD3D11BufferKHR
        => refuse<NOT_SHARING>(context flags object) -> status;
    clCreateFromGLTexture | clCreateFromGLTexture2D | clCreateFromGLTexture3D | clCreateFromDX9MediaSurfaceKHR
        | clCreateFromEGLImageKHR => refuse<NOT_SHARING>(context flags kind object part) -> status;
    clCreateFromD3D10Texture2DKHR | clCreateFromD3D10Texture3DKHR | clCreateFromD3D11Texture2DKHR
        | clCreateFromD3D11Texture3DKHR => refuse<NOT_SHARING>(context flags object part) -> status;
    clCreateEventFromGLsyncKHR => refuse<NOT_SHARING>(context sync) -> status;
    clCreateEventFromEGLSyncKHR => refuse<NOT_SHARING>(context sync display) -> status;
    clEnqueueAcquireGLObjects | clEnqueueReleaseGLObjects | clEnqueueAcquireEGLObjectsKHR | clEnqueueReleaseEGLObjectsKHR
        | clEnqueueAcquireD3D10ObjectsKHR | clEnqueueReleaseD3D10ObjectsKHR | clEnqueueAcquireD3D11ObjectsKHR
        | clEnqueueReleaseD3D11ObjectsKHR | clEnqueueAcquireDX9MediaSurfacesKHR | clEnqueueReleaseDX9MediaSurfacesKHR
        => refuse<NOT_SHARING>(queue length memory count after event);
};

fn extension_function(name: &CStr) -> Result<*mut c_void> {
    let function = match name.to_bytes() {
        b"clIcdGetPlatformIDsKHR" => DISPATCH.clGetPlatformIDs.map(|function| function as _),
        b"clGetPlatformInfo" => DISPATCH.clGetPlatformInfo.map(|function| function as _),
        b"clCreateProgramWithILKHR" => DISPATCH.clCreateProgramWithIL.map(|function| function as _),
        b"clCreateCommandQueueWithPropertiesKHR" => {
            DISPATCH.clCreateCommandQueueWithProperties.map(|function| function as _)
        }
        _ => None,
    };
    function.ok_or(cl::CL_INVALID_VALUE)
}

fn platform_extension_function(_: &Object<Platform>, name: &CStr) -> Result<*mut c_void> {
    extension_function(name)
}

/// The symbols by which loaders find the rest. The table does not use them: they could bind to the loader's own.
macro_rules! export {
    ($($symbol:ident => $slot:ident($($argument:ident: $type:ty),*) -> $value:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($argument: $type),*) -> $value {
            // SAFETY: the caller's promises are those that the slot needs.
            unsafe { DISPATCH.$slot.expect("no slot is empty")($($argument),*) }
        }
    )*};
}

export! {
    clGetExtensionFunctionAddress => clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void;
    clIcdGetPlatformIDsKHR => clGetPlatformIDs(room: u32, platforms: *mut *mut c_void, count: *mut u32) -> i32;
    clGetPlatformInfo => clGetPlatformInfo(platform: *mut c_void, name: u32, room: usize, value: *mut c_void, size: *mut usize) -> i32;
}
