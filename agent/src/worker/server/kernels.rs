//! Learns all that a client may ask of a program's kernels, so that it never has to ask.

use std::ptr;

use oclave_compiler::Type;
use oclave_link::{Declaration, KernelInfo, Parameter, ParameterKind, Status};
use opencl3::{
    device::Device,
    error_codes::CL_INVALID_SAMPLER,
    kernel::*,
    types::{cl_kernel, cl_program},
};

use crate::worker::cl::{self, Owned};

/// No driver takes a larger argument by value.
const LARGEST_VALUE: usize = 32 << 10;

/// A kernel among the `known` ones is described as it was, since a binary no longer tells its parameters.
pub fn create(program: cl_program, device: Device, known: &[KernelInfo]) -> Result<Vec<(Owned, KernelInfo)>, Status> {
    let mut count = 0;
    cl::call!(clCreateKernelsInProgram(program, 0, ptr::null_mut(), &mut count)).and_then(cl::check)?;
    let created = if count == 0 { Vec::new() } else { create_kernels_in_program(program)? };
    // SAFETY: the driver has just given us these kernels.
    let kernels: Vec<_> = created.into_iter().map(|kernel| unsafe { Owned::new(kernel, release_kernel) }).collect();
    let described = kernels.into_iter().map(|kernel| {
        let name = cl::text(&get_kernel_data(kernel.get(), CL_KERNEL_FUNCTION_NAME)?);
        // PoCL renames a kernel that is called like a built-in function, such as `step` or `normalize`.
        let name = name.strip_prefix("_cl_").map_or(name.clone(), str::to_owned);
        let info = match known.iter().find(|known| known.name == name) {
            Some(known) => known.clone(),
            None => describe(kernel.get(), device, name)?,
        };
        Ok((kernel, info))
    });
    described.collect()
}

fn describe(kernel: cl_kernel, device: Device, name: String) -> Result<KernelInfo, Status> {
    let group = |property| get_kernel_work_group_data(kernel, device.id(), property);
    let number = |property| group(property).map(|bytes| cl::number(&bytes));
    let required = cl::sizes(&group(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?).try_into().ok();
    let count = cl::number(&get_kernel_data(kernel, CL_KERNEL_NUM_ARGS)?) as u32;
    Ok(KernelInfo {
        name,
        attributes: cl::text(&get_kernel_data(kernel, CL_KERNEL_ATTRIBUTES).unwrap_or_default()),
        largest_work_group: number(CL_KERNEL_WORK_GROUP_SIZE)? as usize,
        required_work_group: required.filter(|&sizes| sizes != [0; 3]),
        preferred_multiple: number(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)? as usize,
        local_memory: number(CL_KERNEL_LOCAL_MEM_SIZE)?,
        private_memory: number(CL_KERNEL_PRIVATE_MEM_SIZE)?,
        // Last, because trying arguments out changes the local memory that the kernel reports.
        parameters: (0..count).map(|index| parameter(kernel, index)).collect(),
    })
}

fn parameter(kernel: cl_kernel, index: u32) -> Parameter {
    let declaration = declaration(kernel, index).ok();
    let kind = match &declaration {
        Some(declared) => match declared.address_qualifier {
            CL_KERNEL_ARG_ADDRESS_LOCAL => ParameterKind::Local,
            _ if declared.type_name == "sampler_t" => ParameterKind::Sampler,
            CL_KERNEL_ARG_ADDRESS_PRIVATE if !declared.type_name.starts_with("image") => {
                match Type::built_in(&declared.type_name) {
                    Some(built_in) => ParameterKind::Value { size: built_in.size() },
                    None => try_values(kernel, index),
                }
            }
            _ if declared.access_qualifier == CL_KERNEL_ARG_ACCESS_NONE || declared.type_name.ends_with('*') => {
                ParameterKind::Buffer
            }
            _ => ParameterKind::Image,
        },
        None => match try_values(kernel, index) {
            ParameterKind::Value { size: None | Some(8) } => ParameterKind::Unknown,
            kind => kind,
        },
    };
    Parameter { kind, declaration }
}

fn declaration(kernel: cl_kernel, index: u32) -> Result<Declaration, Status> {
    let bytes = |property| get_kernel_arg_data(kernel, index, property);
    Ok(Declaration {
        name: cl::text(&bytes(CL_KERNEL_ARG_NAME)?),
        type_name: cl::text(&bytes(CL_KERNEL_ARG_TYPE_NAME)?),
        address_qualifier: cl::number(&bytes(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?) as u32,
        access_qualifier: cl::number(&bytes(CL_KERNEL_ARG_ACCESS_QUALIFIER)?) as u32,
        type_qualifier: cl::number(&bytes(CL_KERNEL_ARG_TYPE_QUALIFIER)?),
    })
}

/// Finds the size that the driver accepts for a struct or a typedef, which no query tells.
fn try_values(kernel: cl_kernel, index: u32) -> ParameterKind {
    static ZEROS: [u64; LARGEST_VALUE / 8] = [0; _];
    // SAFETY: there are that many bytes, and as a handle they are null.
    let attempt = |size| unsafe { set_kernel_arg(kernel, index, size, ZEROS.as_ptr().cast()) };
    if attempt(size_of::<usize>()) == Err(CL_INVALID_SAMPLER) {
        return ParameterKind::Sampler;
    }
    let size = (1..LARGEST_VALUE).find(|&size| attempt(size).is_ok());
    ParameterKind::Value { size: size.filter(|size| attempt(size + 1).is_err()) }
}
