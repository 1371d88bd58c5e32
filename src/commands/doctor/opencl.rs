//! The steps that use OpenCL as any program does.

use std::{
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use opencl3::{
    command_queue::CommandQueue,
    context::Context,
    device::{CL_DEVICE_TYPE_ALL, Device},
    kernel::{ExecuteKernel, Kernel},
    memory::{Buffer, CL_MEM_WRITE_ONLY},
    platform::get_platforms,
    program::Program,
    types::CL_BLOCKING,
};

pub const LOADER: &str = "libOpenCL.so.1";

const SOURCE: &str = "kernel void squares(global uint *out) { uint i = get_global_id(0); out[i] = i * i; }";
const ITEMS: usize = 256;

/// A loader passes over a driver that does not load, and never says why. This does.
pub fn load(library: &Path, fix: &str) -> Result<()> {
    let name = CString::new(library.as_os_str().as_bytes())?;
    // SAFETY: the name ends in a NUL, and the library is one that OpenCL would load anyway.
    if unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }.is_null() {
        // SAFETY: after a failure, `dlerror` gives this thread a string.
        bail!("{}; {fix}", unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy());
    }
    Ok(())
}

pub struct Probe {
    context: Context,
    kernel: Kernel,
}

impl Probe {
    pub fn build() -> Result<Self> {
        let mut platforms = get_platforms().unwrap_or_default().into_iter();
        let platform = platforms.find(|platform| platform.name().is_ok_and(|name| name == "Oclave"));
        let platform = platform.context("the loader ignores OCL_ICD_VENDORS; use ocl-icd's or Khronos's")?;
        let device = *platform.get_devices(CL_DEVICE_TYPE_ALL)?.first().context("the driver lists no device")?;
        let context = Context::from_device(&Device::new(device))?;
        let program = Program::create_and_build_from_source(&context, SOURCE, "")
            .map_err(|log| anyhow!("{log}; `oclave nodes` shows the node's problems"))?;
        Ok(Self { kernel: Kernel::create(&program, "squares")?, context })
    }

    pub fn run(&self) -> Result<()> {
        let queue = CommandQueue::create_default(&self.context, 0)?;
        let mut squares = [0u32; ITEMS];
        // SAFETY: the buffer has room for what the kernel writes, and the read blocks.
        unsafe {
            let buffer = Buffer::<u32>::create(&self.context, CL_MEM_WRITE_ONLY, ITEMS, ptr::null_mut())?;
            ExecuteKernel::new(&self.kernel).set_arg(&buffer).set_global_work_size(ITEMS).enqueue_nd_range(&queue)?;
            queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut squares, &[])?;
        }
        let right = squares.into_iter().zip(0..).all(|(square, index)| square == index * index);
        ensure!(right, "the result is wrong; check the device and its own driver on its node");
        Ok(())
    }
}
