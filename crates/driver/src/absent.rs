//! Optional features that are not forwarded, and that the queries report as absent.

use std::convert::Infallible;

use oclave_runtime::link::Status;
use opencl_sys as cl;

use crate::{
    Result,
    context::Context,
    device::Device,
    ffi::{Object, Unread},
};

pub fn refuse<const STATUS: Status>(_: Unread) -> Result<Infallible> {
    Err(STATUS)
}

pub fn built_in_kernels(context: &Object<Context>, devices: Vec<&Object<Device>>, _: Unread) -> Result<Infallible> {
    devices.into_iter().try_for_each(|device| context.index_of(device).map(drop))?;
    Err(cl::CL_INVALID_VALUE)
}
