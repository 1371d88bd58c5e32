use std::{ffi::c_void, sync::Weak};

use oclave_runtime::link::{Argument, KernelInfo, Parameter, ParameterKind};
use opencl_sys as cl;

use super::Kernel;
use crate::{
    Result,
    context::Member,
    ffi::{FromC, Info, Object, list},
    lock,
    memory::Memory,
    require,
};

/// An argument that has been set. It does not keep its memory alive.
pub type Slot = Argument<Weak<Object<Memory>>>;

/// More than any device takes in all of a kernel's arguments.
const LARGEST_VALUE: usize = 1 << 20;

/// A size, with or without so many bytes. They are not touched before the size has been checked.
pub struct Value {
    size: usize,
    first: *const u8,
}

impl FromC<(usize, *const c_void)> for Value {
    unsafe fn from_c((size, first): (usize, *const c_void)) -> Result<Self> {
        Ok(Self { size, first: first.cast() })
    }
}

impl Value {
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: `from_c` was promised so many bytes, unless the pointer is null.
        (1..=LARGEST_VALUE).contains(&self.size).then(|| unsafe { list(self.size, self.first) }.ok())?
    }

    /// The bytes as a handle, where no bytes at all are a null one.
    fn handle(&self) -> Result<usize> {
        require(self.size == size_of::<usize>(), cl::CL_INVALID_ARG_SIZE)?;
        Ok(self.bytes().map_or(0, bytemuck::pod_read_unaligned))
    }
}

pub fn set(kernel: &Object<Kernel>, index: u32, value: Value) -> Result {
    let parameter = parameter(kernel, index)?;
    let member = |handle| lock(&kernel.program.context.members).get(&handle).cloned();
    let argument = match parameter.kind {
        ParameterKind::Value { size } => {
            require(!value.first.is_null(), cl::CL_INVALID_ARG_VALUE)?;
            let bytes = value.bytes().filter(|bytes| size.is_none_or(|size| size == bytes.len()));
            return bytes.map(|bytes| set_bytes(kernel, index, bytes)).ok_or(cl::CL_INVALID_ARG_SIZE);
        }
        ParameterKind::Local => {
            require(value.first.is_null(), cl::CL_INVALID_ARG_VALUE)?;
            require(value.size > 0, cl::CL_INVALID_ARG_SIZE)?;
            Argument::Local(value.size)
        }
        ParameterKind::Buffer if value.handle()? == 0 => Argument::Null,
        ParameterKind::Image | ParameterKind::Sampler if value.first.is_null() => return Err(cl::CL_INVALID_ARG_VALUE),
        ParameterKind::Buffer | ParameterKind::Image => match member(value.handle()?) {
            Some(Member::Memory(memory)) => bind(parameter, memory)?,
            _ => return Err(cl::CL_INVALID_MEM_OBJECT),
        },
        ParameterKind::Sampler => match member(value.handle()?) {
            Some(Member::Sampler(sampler)) => Argument::Sampler(sampler),
            _ => return Err(cl::CL_INVALID_SAMPLER),
        },
        // To the vendor, a null buffer and local memory are both a size without a value.
        ParameterKind::Unknown if value.first.is_null() => Argument::Local(value.size),
        ParameterKind::Unknown => match value.handle().ok().and_then(member) {
            Some(Member::Memory(memory)) => bind(parameter, memory)?,
            Some(Member::Sampler(sampler)) => Argument::Sampler(sampler),
            None => Argument::Value(value.bytes().ok_or(cl::CL_INVALID_ARG_SIZE)?.to_vec()),
        },
    };
    lock(&kernel.arguments)[index as usize] = Some(argument);
    Ok(())
}

fn set_bytes(kernel: &Kernel, index: u32, bytes: &[u8]) {
    match &mut lock(&kernel.arguments)[index as usize] {
        Some(Argument::Value(old)) => bytes.clone_into(old),
        slot => *slot = Some(Argument::Value(bytes.to_vec())),
    }
}

fn bind(parameter: &Parameter, weak: Weak<Object<Memory>>) -> Result<Slot> {
    let memory = weak.upgrade().ok_or(cl::CL_INVALID_MEM_OBJECT)?;
    let wrong_kind = if memory.image().is_ok() { ParameterKind::Buffer } else { ParameterKind::Image };
    require(parameter.kind != wrong_kind, cl::CL_INVALID_MEM_OBJECT)?;
    let (declared, allowed) = (parameter.declaration.as_ref(), memory.flags.kernel_access());
    let access = declared.filter(|_| parameter.kind == ParameterKind::Image).map(|declared| declared.access_qualifier);
    let clash = matches!(
        (access, allowed),
        (Some(cl::CL_KERNEL_ARG_ACCESS_READ_ONLY), cl::CL_MEM_WRITE_ONLY)
            | (Some(cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY), cl::CL_MEM_READ_ONLY)
    );
    require(!clash, cl::CL_INVALID_ARG_VALUE)?;
    // A pointer to `const` proves nothing: the kernel may cast it away.
    let only_read = allowed == cl::CL_MEM_READ_ONLY
        || access == Some(cl::CL_KERNEL_ARG_ACCESS_READ_ONLY)
        || declared.is_some_and(|declared| declared.address_qualifier == cl::CL_KERNEL_ARG_ADDRESS_CONSTANT);
    Ok(Argument::Memory { memory: weak, written: !only_read })
}

/// What the kernel declares and what its arguments ask for.
pub fn local_memory(kernel: &KernelInfo, arguments: &[Option<Slot>]) -> u64 {
    let asked =
        arguments.iter().map(|argument| if let Some(Argument::Local(bytes)) = argument { *bytes as u64 } else { 0 });
    asked.fold(kernel.local_memory, u64::saturating_add)
}

pub fn info(kernel: &Object<Kernel>, index: u32, name: u32, info: Info) -> Result {
    let offered = kernel.variants.iter().flatten().any(|variant| variant.permissions.argument_info);
    let declared = parameter(kernel, index)?
        .declaration
        .as_ref()
        .filter(|_| offered)
        .ok_or(cl::CL_KERNEL_ARG_INFO_NOT_AVAILABLE)?;
    match name {
        cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER => info.one(declared.address_qualifier),
        cl::CL_KERNEL_ARG_ACCESS_QUALIFIER => info.one(declared.access_qualifier),
        cl::CL_KERNEL_ARG_TYPE_NAME => info.text(&declared.type_name),
        cl::CL_KERNEL_ARG_TYPE_QUALIFIER => info.one(declared.type_qualifier),
        cl::CL_KERNEL_ARG_NAME => info.text(&declared.name),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

fn parameter(kernel: &Kernel, index: u32) -> Result<&Parameter> {
    kernel.declared().parameters.get(index as usize).ok_or(cl::CL_INVALID_ARG_INDEX)
}
