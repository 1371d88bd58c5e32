use std::sync::Arc;

use opencl_sys as cl;

use super::{Origin, Program, Stage};
use crate::{
    Result,
    device::Device,
    ffi::{Info, Object},
    status_of,
};

pub fn info(program: &Object<Program>, name: u32, info: Info) -> Result {
    let devices = program.devices.iter();
    match (name, &program.origin) {
        (cl::CL_PROGRAM_REFERENCE_COUNT, _) => info.one(program.references()),
        (cl::CL_PROGRAM_CONTEXT, _) => info.one(program.context.handle()),
        (cl::CL_PROGRAM_NUM_DEVICES, _) => info.one(devices.len() as u32),
        (cl::CL_PROGRAM_DEVICES, _) => {
            info.many(&devices.map(|&index| program.context.devices[index].handle()).collect::<Vec<_>>())
        }
        (cl::CL_PROGRAM_SOURCE, Origin::Source(text)) => info.text(text),
        (cl::CL_PROGRAM_SOURCE, _) => info.text(""),
        (cl::CL_PROGRAM_IL, Origin::Il(module)) => info.many(module),
        (cl::CL_PROGRAM_IL, _) => info.many(b""),
        (cl::CL_PROGRAM_BINARY_SIZES, _) => {
            info.many(&devices.map(|&index| Ok(program.binary(index)?.len())).collect::<Result<Vec<_>>>()?)
        }
        // SAFETY: the sizes come from the same function, which keeps what it fetched.
        (cl::CL_PROGRAM_BINARIES, _) => unsafe {
            info.scatter(devices.len(), |at| program.binary(program.devices[at]))
        },
        (cl::CL_PROGRAM_NUM_KERNELS, _) => info.one(program.state().executable()?.kernels.len()),
        (cl::CL_PROGRAM_KERNEL_NAMES, _) => {
            let state = program.state();
            info.text(state.executable()?.kernels.iter().map(|kernel| &*kernel.name).collect::<Vec<_>>().join(";"))
        }
        (cl::CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | cl::CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT, _) => {
            program.state().executable().and_then(|_| info.flag(false))
        }
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

pub fn build_info(program: &Object<Program>, device: &Object<Device>, name: u32, info: Info) -> Result {
    let target = &program.state().targets[program.index_of(device)?];
    let (status, log) = match &target.stage {
        Stage::Unbuilt => (cl::CL_BUILD_NONE, ""),
        Stage::Building => (cl::CL_BUILD_IN_PROGRESS, ""),
        Stage::Built(built) => (cl::CL_BUILD_SUCCESS, &*built.info().log),
        Stage::Failed { log } => (cl::CL_BUILD_ERROR, &**log),
    };
    match name {
        cl::CL_PROGRAM_BUILD_STATUS => info.one(status),
        cl::CL_PROGRAM_BUILD_OPTIONS => info.text(target.options.as_deref().unwrap_or_default()),
        cl::CL_PROGRAM_BUILD_LOG => info.text(log),
        cl::CL_PROGRAM_BINARY_TYPE => info.one(target.binary_type()),
        cl::CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => info.one(0_usize),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

impl Program {
    /// Empty if the device has none.
    fn binary(&self, index: usize) -> Result<Vec<u8>> {
        let target = &mut self.state().targets[index];
        if let (None, Some(built)) = (&target.binary, target.built()) {
            target.binary = Some(Arc::new(built.binary().map_err(status_of)?));
        }
        let model = &self.context.devices[index].model;
        Ok(target.binary.as_ref().map(|binary| binary.to_bytes(model)).unwrap_or_default())
    }
}
