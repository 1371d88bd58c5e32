//! Devices allocate late, so memory is counted when it is created, where a program can handle the error.

use std::{
    cmp::Reverse,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use opencl_sys as cl;

use crate::{Result, context::Context, device::Device, ffi::Shared};

/// The bytes that a device still has for this process.
pub struct Budget(AtomicU64);

impl Budget {
    pub fn new(bytes: u64) -> Self {
        Self(bytes.into())
    }
}

/// Goes back to the budget when it is dropped.
pub struct Charge {
    device: Shared<Device>,
    bytes: u64,
}

/// Which device will use the memory is not known yet, so the one with the most room pays.
pub fn charge(context: &Context, bytes: usize) -> Result<Charge> {
    let bytes = bytes as u64;
    let attempt = || {
        let device = context.devices.iter().min_by_key(|device| Reverse(device.budget.0.load(Relaxed)))?;
        device.budget.0.try_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)).ok()?;
        Some(Charge { device: device.clone(), bytes })
    };
    let after_draining = || {
        context.devices.iter().for_each(|device| device.connector.drain());
        attempt()
    };
    attempt().or_else(after_draining).ok_or(cl::CL_MEM_OBJECT_ALLOCATION_FAILURE)
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.device.budget.0.fetch_add(self.bytes, Relaxed);
    }
}
