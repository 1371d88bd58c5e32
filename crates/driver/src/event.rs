use oclave_runtime::{self as runtime, Failure, Progress, link::Status};
use opencl_sys as cl;

use crate::{
    Result,
    callback::{Caller, NotifyStatus},
    context::Context,
    ffi::{Info, Kind, Object, Shared, Tag},
    queue::Queue,
    require, status_of,
};

pub struct Event {
    pub fate: runtime::Event,
    /// A user event has none.
    queue: Option<Shared<Queue>>,
    pub context: Shared<Context>,
    command: u32,
    timed: bool,
}

impl Kind for Event {
    const TAG: Tag = Tag::Event;
}

impl Event {
    pub fn of_command(queue: &Object<Queue>, command: u32, fate: runtime::Event, timed: bool) -> Shared<Self> {
        Object::new(Self { fate, queue: Some(queue.share()), context: queue.context.clone(), command, timed })
    }

    /// Never `CL_RUNNING`: a worker tells only of ends.
    fn status(&self) -> Status {
        match self.fate.result() {
            Some(result) => result.map_or_else(status_of, |()| cl::CL_COMPLETE),
            None if self.queue.is_some() && self.fate.progress() == Progress::Held => cl::CL_QUEUED,
            None => cl::CL_SUBMITTED,
        }
    }
}

pub fn create(context: &Object<Context>) -> Result<Shared<Event>> {
    let (fate, context) = (runtime::Event::held(), context.share());
    Ok(Object::new(Event { fate, queue: None, context, command: cl::CL_COMMAND_USER, timed: false }))
}

pub fn set_status(event: &Object<Event>, status: Status) -> Result {
    require(event.queue.is_none(), cl::CL_INVALID_EVENT)?;
    require(status <= cl::CL_COMPLETE, cl::CL_INVALID_VALUE)?;
    let result = if status == cl::CL_COMPLETE { Ok(()) } else { Err(Failure::Status(status)) };
    // Whoever this wakes may release the event at once.
    require(event.fate.clone().end(result), cl::CL_INVALID_OPERATION)
}

pub fn wait(events: Vec<&Object<Event>>) -> Result {
    let first = events.first().ok_or(cl::CL_INVALID_VALUE)?;
    require(events.iter().all(|event| event.context == first.context), cl::CL_INVALID_CONTEXT)?;
    // The last is likely to end last, so that one wait does for all.
    let failures = events.iter().rev().filter(|event| event.fate.wait().is_err()).count();
    require(failures == 0, cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
}

pub fn on_status(event: &Object<Event>, status: Status, notify: Option<NotifyStatus>) -> Result {
    let notify = notify.ok_or(cl::CL_INVALID_VALUE)?;
    let progress = match status {
        cl::CL_SUBMITTED if event.queue.is_none() => Progress::Held,
        cl::CL_SUBMITTED => Progress::Sent,
        cl::CL_RUNNING | cl::CL_COMPLETE => Progress::Ended,
        _ => return Err(cl::CL_INVALID_VALUE),
    };
    let (caller, kept) = (Caller::get()?, event.share());
    event.fate.when(progress, move |fate| {
        let status = fate.result().and_then(|result| result.err()).map_or(status, status_of);
        caller.post(move || notify.call(kept.handle(), status));
    });
    Ok(())
}

pub fn info(event: &Object<Event>, name: u32, info: Info) -> Result {
    match name {
        cl::CL_EVENT_COMMAND_QUEUE => info.one(event.queue.as_ref().map_or(0, |queue| queue.handle())),
        cl::CL_EVENT_CONTEXT => info.one(event.context.handle()),
        cl::CL_EVENT_COMMAND_TYPE => info.one(event.command),
        cl::CL_EVENT_REFERENCE_COUNT => info.one(event.references()),
        cl::CL_EVENT_COMMAND_EXECUTION_STATUS => {
            event.fate.poll();
            info.one(event.status())
        }
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

pub fn profiling_info(event: &Object<Event>, name: u32, info: Info) -> Result {
    require(event.timed && event.status() == cl::CL_COMPLETE, cl::CL_PROFILING_INFO_NOT_AVAILABLE)?;
    let times = event.fate.times();
    info.one(match name {
        cl::CL_PROFILING_COMMAND_QUEUED => times.queued,
        cl::CL_PROFILING_COMMAND_SUBMIT => times.sent,
        cl::CL_PROFILING_COMMAND_START => times.start,
        cl::CL_PROFILING_COMMAND_END | cl::CL_PROFILING_COMMAND_COMPLETE => times.end,
        _ => return Err(cl::CL_INVALID_VALUE),
    })
}
