use opencl_sys as cl;

use super::Address;
use crate::{Result, require};

/// `cl_mem_flags` that do not contradict each other.
#[derive(Clone, Copy)]
pub struct Flags(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostAccess {
    Read,
    Write,
}

const KERNEL: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
const HOST: u64 = cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
const POINTER: u64 = cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;

impl Flags {
    pub fn new(bits: u64) -> Result<Self> {
        let consistent = bits & !(KERNEL | HOST | POINTER) == 0
            && (bits & KERNEL).count_ones() <= 1
            && (bits & HOST).count_ones() <= 1
            && (bits & cl::CL_MEM_USE_HOST_PTR == 0 || bits & POINTER == cl::CL_MEM_USE_HOST_PTR);
        require(consistent, cl::CL_INVALID_VALUE).map(|()| Self(if bits == 0 { cl::CL_MEM_READ_WRITE } else { bits }))
    }

    /// The flags of a view, which may allow less than its parent but not more.
    pub fn of_view(self, bits: u64) -> Result<Self> {
        Self::new(bits)?;
        let inherited = |group| if bits & group == 0 { self.0 & group } else { bits & group };
        let view = Self(inherited(KERNEL) | inherited(HOST) | self.0 & POINTER);
        let narrower = (self.kernel_access() == cl::CL_MEM_READ_WRITE || view.kernel_access() == self.kernel_access())
            && [HostAccess::Read, HostAccess::Write]
                .into_iter()
                .all(|access| self.allow(access) || !view.allow(access));
        require(narrower && bits & POINTER == 0, cl::CL_INVALID_VALUE).map(|()| view)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// `CL_MEM_READ_WRITE`, `CL_MEM_READ_ONLY` or `CL_MEM_WRITE_ONLY`.
    pub fn kernel_access(self) -> u64 {
        (self.0 & KERNEL).max(cl::CL_MEM_READ_WRITE)
    }

    pub fn uses_host(self) -> bool {
        self.0 & cl::CL_MEM_USE_HOST_PTR != 0
    }

    pub fn check_pointer(self, host: Address) -> Result {
        let needed = self.0 & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR) != 0;
        require(needed != host.is_null(), cl::CL_INVALID_HOST_PTR)
    }

    pub fn check_access(self, access: HostAccess) -> Result {
        require(self.allow(access), cl::CL_INVALID_OPERATION)
    }

    fn allow(self, access: HostAccess) -> bool {
        let only = if access == HostAccess::Read { cl::CL_MEM_HOST_READ_ONLY } else { cl::CL_MEM_HOST_WRITE_ONLY };
        self.0 & HOST & !only == 0
    }
}
