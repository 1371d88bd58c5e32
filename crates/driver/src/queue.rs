use std::{
    ffi::c_void,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use oclave_runtime::{self as runtime, Failure, Order, Progress, Work, link::Watch};
use opencl_sys as cl;

use crate::{
    Result,
    context::Context,
    device::Device,
    event::Event,
    ffi::{FromC, Info, Kind, Object, Out, Properties, Shared, Tag},
    require, status_of,
};

/// The properties that a queue may have.
pub const FLAGS: u64 = OUT_OF_ORDER | cl::CL_QUEUE_PROFILING_ENABLE;
const OUT_OF_ORDER: u64 = cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

pub struct Queue {
    pub context: Shared<Context>,
    /// Of its device, in the context.
    pub index: usize,
    flags: AtomicU64,
    properties: Properties<u64>,
    /// Made for the first command, since that starts a slice.
    running: OnceLock<runtime::Queue>,
}

impl Kind for Queue {
    const TAG: Tag = Tag::Queue;
}

/// The last three arguments of every command: what it waits for, and where its event goes.
#[derive(Default)]
pub struct Events<'a> {
    after: Vec<&'a Object<Event>>,
    event: Option<Out<*mut c_void>>,
    /// What the command needs although the program has not said so.
    implied: Option<runtime::Event>,
}

impl Events<'_> {
    pub fn and(self, implied: Option<runtime::Event>) -> Self {
        Self { implied, ..self }
    }

    pub fn are_none(&self) -> bool {
        self.after.is_empty() && self.event.is_none()
    }
}

impl FromC<(u32, *const *mut c_void, *mut *mut c_void)> for Events<'_> {
    unsafe fn from_c((count, after, event): (u32, *const *mut c_void, *mut *mut c_void)) -> Result<Self> {
        // SAFETY: passed on from the caller.
        let (after, event) = unsafe { (FromC::from_c((count, after)), Out::new(event)) };
        Ok(Self {
            after: after.or(Err(cl::CL_INVALID_EVENT_WAIT_LIST))?,
            event: Some(event).filter(Out::is_wanted),
            implied: None,
        })
    }
}

impl Queue {
    pub fn device(&self) -> &Object<Device> {
        &self.context.devices[self.index]
    }

    /// Checks that an object's context is this queue's.
    pub fn shares(&self, context: &Shared<Context>) -> Result {
        require(self.context == *context, cl::CL_INVALID_CONTEXT)
    }

    pub fn running(&self) -> Result<&runtime::Queue> {
        if let Some(running) = self.running.get() {
            return running.device().check().map(|()| running).map_err(status_of);
        }
        let connection = self.context.connection(self.index)?;
        connection.device.check().map_err(status_of)?;
        connection.start()?;
        let order = if self.flags.load(Relaxed) & OUT_OF_ORDER == 0 { Order::Sequential } else { Order::Free };
        Ok(self.running.get_or_init(|| runtime::Queue::new(connection.device.clone(), order)))
    }

    /// Waits for one of its commands, and reports any failure that the caller has not heard of.
    pub fn wait_for(&self, command: &runtime::Event) -> Result {
        let own = command.wait();
        self.running()?.take_failure().and(own).map_err(status_of)
    }
}

/// Whether a call waits for its command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Never,
    UnlessHeld,
    Always,
}

impl Object<Queue> {
    /// `command` is its `CL_COMMAND_*`.
    pub fn enqueue(&self, command: u32, work: Work, events: Events) -> Result {
        self.submit(command, false, work, events)
    }

    pub fn submit(&self, command: u32, blocking: bool, work: Work, events: Events) -> Result {
        self.track(command, blocking, work, events).map(drop)
    }

    pub fn track(&self, command: u32, blocking: bool, work: Work, events: Events) -> Result<runtime::Event> {
        self.add_work(command, if blocking { Wait::Always } else { Wait::Never }, work, events)
    }

    /// For work that the vendor may refuse: waits for its verdict, unless that could take for ever.
    pub fn try_out(&self, command: u32, work: Work, events: Events) -> Result {
        self.add_work(command, Wait::UnlessHeld, work, events).map(drop)
    }

    fn add_work(&self, command: u32, wait: Wait, work: Work, events: Events) -> Result<runtime::Event> {
        self.add(command, wait, events, |running, after, watch| running.enqueue(work, after, watch))
    }

    fn add(
        &self,
        command: u32,
        wait: Wait,
        events: Events,
        add: impl FnOnce(&runtime::Queue, &[runtime::Event], Watch) -> runtime::Event,
    ) -> Result<runtime::Event> {
        events.after.iter().try_for_each(|event| self.shares(&event.context))?;
        let after: Vec<_> = events.after.iter().map(|event| event.fate.clone()).chain(events.implied).collect();
        let watch = match &events.event {
            Some(_) if self.flags.load(Relaxed) & cl::CL_QUEUE_PROFILING_ENABLE != 0 => Watch::Times,
            None if wait == Wait::Never => Watch::Nothing,
            _ => Watch::End,
        };
        let fate = add(self.running()?, &after, watch);
        if wait == Wait::Always || (wait == Wait::UnlessHeld && fate.progress() != Progress::Held) {
            self.wait_for(&fate)?;
        }
        if let Some(out) = events.event {
            out.set(Event::of_command(self, command, fate.clone(), watch == Watch::Times).hand_out());
        }
        Ok(fate)
    }
}

pub fn create(context: &Object<Context>, device: &Object<Device>, flags: u64) -> Result<Shared<Queue>> {
    require(flags & !FLAGS == 0, cl::CL_INVALID_VALUE)?;
    new(context, device, flags, Properties::default())
}

pub fn create_with_properties(
    context: &Object<Context>,
    device: &Object<Device>,
    properties: Properties<u64>,
) -> Result<Shared<Queue>> {
    let names = [cl::CL_QUEUE_PROPERTIES, cl::CL_QUEUE_SIZE].map(u64::from);
    let [flags, size] = properties.values(names, cl::CL_INVALID_VALUE)?;
    let flags = flags.unwrap_or(0);
    if flags & cl::CL_QUEUE_ON_DEVICE != 0 && flags & OUT_OF_ORDER != 0 {
        return Err(cl::CL_INVALID_QUEUE_PROPERTIES);
    }
    require(flags & !FLAGS == 0 && size.is_none(), cl::CL_INVALID_VALUE)?;
    new(context, device, flags, properties)
}

fn new(
    context: &Object<Context>,
    device: &Object<Device>,
    flags: u64,
    properties: Properties<u64>,
) -> Result<Shared<Queue>> {
    let index = context.index_of(device)?;
    Ok(Object::new(Queue {
        context: context.share(),
        index,
        flags: flags.into(),
        properties,
        running: OnceLock::new(),
    }))
}

pub fn info(queue: &Object<Queue>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_QUEUE_CONTEXT => info.one(queue.context.handle()),
        cl::CL_QUEUE_DEVICE => info.one(queue.device().handle()),
        cl::CL_QUEUE_REFERENCE_COUNT => info.one(queue.references()),
        cl::CL_QUEUE_PROPERTIES => info.one(queue.flags.load(Relaxed)),
        cl::CL_QUEUE_PROPERTIES_ARRAY => info.many(&queue.properties.0),
        cl::CL_QUEUE_DEVICE_DEFAULT => info.one(0_usize),
        cl::CL_QUEUE_SIZE => Err(cl::CL_INVALID_COMMAND_QUEUE),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

/// OpenCL 1.0. A queue that has been used out of order cannot go back.
pub fn set_flags(queue: &Object<Queue>, flags: u64, enable: bool, old: Out<u64>) -> Result {
    require(flags & !FLAGS == 0, cl::CL_INVALID_VALUE)?;
    let reorders = !enable && flags & queue.flags.load(Relaxed) & OUT_OF_ORDER != 0;
    require(!reorders || queue.running.get().is_none(), cl::CL_INVALID_QUEUE_PROPERTIES)?;
    old.set(if enable { queue.flags.fetch_or(flags, Relaxed) } else { queue.flags.fetch_and(!flags, Relaxed) });
    Ok(())
}

pub fn flush(queue: &Object<Queue>) -> Result {
    if_used(queue, |running| {
        running.flush();
        running.device().check()
    })
}

pub fn finish(queue: &Object<Queue>) -> Result {
    if_used(queue, runtime::Queue::finish)
}

fn if_used(queue: &Queue, act: impl FnOnce(&runtime::Queue) -> std::result::Result<(), Failure>) -> Result {
    queue.running.get().map_or(Ok(()), act).map_err(status_of)
}

pub fn marker(queue: &Object<Queue>, events: Events) -> Result {
    queue.add(cl::CL_COMMAND_MARKER, Wait::Never, events, runtime::Queue::marker).map(drop)
}

pub fn barrier(queue: &Object<Queue>, events: Events) -> Result {
    queue.add(cl::CL_COMMAND_BARRIER, Wait::Never, events, runtime::Queue::barrier).map(drop)
}

pub fn marker_after_all(queue: &Object<Queue>, event: Out<*mut c_void>) -> Result {
    require(event.is_wanted(), cl::CL_INVALID_VALUE)?;
    marker(queue, Events { event: Some(event), ..Events::default() })
}

pub fn barrier_after_all(queue: &Object<Queue>) -> Result {
    barrier(queue, Events::default())
}

pub fn barrier_after(queue: &Object<Queue>, after: Vec<&Object<Event>>) -> Result {
    require(!after.is_empty(), cl::CL_INVALID_VALUE)?;
    barrier(queue, Events { after, ..Events::default() })
}
