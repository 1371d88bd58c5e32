pub mod arguments;
pub mod launch;

use std::{
    ffi::{CStr, c_void},
    sync::{Arc, Mutex, atomic::AtomicUsize},
};

use oclave_runtime::{self as runtime, link::KernelInfo};
use opencl_sys as cl;

use self::arguments::Slot;
use crate::{
    Result,
    device::Device,
    ffi::{Info, Kind, Listing, Object, Shared, Tag},
    lock,
    program::{Permissions, Program, State, Target},
    require,
};

pub struct Kernel {
    program: Shared<Program>,
    /// By the context's devices. At least one is there.
    variants: Vec<Option<Variant>>,
    /// By parameter; none until it is set.
    arguments: Mutex<Vec<Option<Slot>>>,
    _attached: Arc<()>,
}

/// A kernel as one device has built it.
#[derive(Clone)]
struct Variant {
    program: runtime::Program,
    index: usize,
    permissions: Permissions,
    /// The largest work-group that is known to launch. A vendor may take more than its query says.
    proven_work_group: Arc<AtomicUsize>,
}

impl Kind for Kernel {
    const TAG: Tag = Tag::Kernel;
}

impl Variant {
    fn info(&self) -> &KernelInfo {
        &self.program.info().kernels[self.index]
    }
}

impl Kernel {
    fn new(program: &Object<Program>, state: &State, name: &[u8]) -> Result<Shared<Self>> {
        state.executable()?;
        let variant = |target: &Target| {
            let built = target.executable()?;
            let index = built.info().kernels.iter().position(|kernel| kernel.name.as_bytes() == name)?;
            let proven_work_group = Arc::new(built.info().kernels[index].largest_work_group.into());
            Some(Variant { program: built.clone(), index, permissions: program.permissions(target), proven_work_group })
        };
        let variants: Vec<_> = state.targets.iter().map(variant).collect();
        let count = variants.iter().flatten().next().ok_or(cl::CL_INVALID_KERNEL_NAME)?.info().parameters.len();
        let agree = state.targets.iter().zip(&variants).all(|(target, variant)| match variant {
            Some(variant) => variant.info().parameters.len() == count,
            None => target.executable().is_none(),
        });
        require(agree, cl::CL_INVALID_KERNEL_DEFINITION)?;
        let arguments = Mutex::new(vec![None; count]);
        Ok(Object::new(Self { program: program.share(), variants, arguments, _attached: state.attached.clone() }))
    }

    /// What is the same on every device.
    fn declared(&self) -> &KernelInfo {
        self.variants.iter().flatten().next().expect("a kernel has a variant").info()
    }
}

pub fn create(program: &Object<Program>, name: &CStr) -> Result<Shared<Kernel>> {
    Kernel::new(program, &program.state(), name.to_bytes())
}

pub fn create_all(program: &Object<Program>, listing: Listing<*mut c_void>) -> Result {
    let state = program.state();
    let names = state.executable()?.kernels.iter().map(|kernel| kernel.name.as_bytes());
    // One that differs between devices is left out.
    let kernels: Vec<_> = names.filter_map(|name| Kernel::new(program, &state, name).ok()).collect();
    require(listing.room().is_none_or(|room| room >= kernels.len()), cl::CL_INVALID_VALUE)?;
    listing.set(kernels.into_iter().map(Object::hand_out));
    Ok(())
}

pub fn clone(kernel: &Object<Kernel>) -> Result<Shared<Kernel>> {
    Ok(Object::new(Kernel {
        program: kernel.program.clone(),
        variants: kernel.variants.clone(),
        arguments: Mutex::new(lock(&kernel.arguments).clone()),
        _attached: kernel._attached.clone(),
    }))
}

pub fn info(kernel: &Object<Kernel>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_KERNEL_FUNCTION_NAME => info.text(&kernel.declared().name),
        cl::CL_KERNEL_NUM_ARGS => info.one(kernel.declared().parameters.len() as u32),
        cl::CL_KERNEL_ATTRIBUTES => info.text(&kernel.declared().attributes),
        cl::CL_KERNEL_REFERENCE_COUNT => info.one(kernel.references()),
        cl::CL_KERNEL_CONTEXT => info.one(kernel.program.context.handle()),
        cl::CL_KERNEL_PROGRAM => info.one(kernel.program.handle()),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

pub fn work_group_info(kernel: &Object<Kernel>, device: Option<&Object<Device>>, name: u32, info: Info) -> Result {
    let variant = match device {
        Some(device) => kernel.variants[kernel.program.context.index_of(device)?].as_ref(),
        None => {
            let mut variants = kernel.variants.iter().flatten();
            variants.next().filter(|_| variants.next().is_none())
        }
    };
    let built = variant.ok_or(cl::CL_INVALID_DEVICE)?.info();
    match name {
        cl::CL_KERNEL_WORK_GROUP_SIZE => info.one(built.largest_work_group),
        cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE => info.many(&built.required_work_group.unwrap_or_default()),
        cl::CL_KERNEL_LOCAL_MEM_SIZE => info.one(arguments::local_memory(built, &lock(&kernel.arguments))),
        cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => info.one(built.preferred_multiple),
        cl::CL_KERNEL_PRIVATE_MEM_SIZE => info.one(built.private_memory),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}
