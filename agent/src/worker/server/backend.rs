use std::sync::Arc;

use anyhow::{Context as _, Result};
use opencl3::{context::Context, device::Device};

use super::{bell::Bell, builder::Builder, memory, printed::Printed, staging::Staging, stream::Stream};
use crate::worker::meter::Meter;

/// A device made ready to serve. This is the slow part of a worker's start, which a spare has behind it.
pub struct Backend {
    pub(super) device: Device,
    pub(super) context: Arc<Context>,
    pub(super) stream: Stream,
    pub(super) staging: Staging,
    pub(super) builder: Builder,
    pub(super) printed: Printed,
    pub(super) bell: &'static Bell,
    pub(super) meter: Arc<Meter>,
    /// Whether the device computes in the very memory that it is given, as a CPU does.
    pub(super) shares_memory: bool,
}

/// What a launch must stay within.
pub struct Limits {
    pub work_items: Vec<usize>,
    pub local_memory: u64,
    /// Whether a last work-group may be smaller than the rest.
    pub uneven_groups: bool,
}

impl Backend {
    pub fn open(device: Device, meter: Arc<Meter>) -> Result<Self> {
        let bell = Box::leak(Box::new(Bell::new()?));
        let printed = Printed::capture(bell)?;
        let context = Arc::new(Context::from_device(&device).context("creating a context")?);
        let mut stream = Stream::new(&context, Arc::clone(&meter)).context("creating a queue")?;
        let shares_memory = memory::is_shared(&context, device, stream.queue());
        if shares_memory {
            stream.track_everything();
        }
        let staging = Staging::new(&context, stream.queue()).context("reserving memory for transfers")?;
        let builder = Builder::start(Arc::clone(&context), device, bell)?;
        Ok(Self { device, context, stream, staging, builder, printed, bell, meter, shares_memory })
    }

    pub fn limits(&self) -> Result<Limits> {
        // OpenCL 2 has no such query, and always allows it.
        let uneven_groups = self.device.non_uniform_work_group_support().unwrap_or(true);
        Ok(Limits {
            work_items: self.device.max_work_item_sizes()?,
            local_memory: self.device.local_mem_size()?,
            uneven_groups,
        })
    }
}
