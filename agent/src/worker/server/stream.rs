//! The commands that are on the device, in order, and which of them have ended.

use std::{collections::VecDeque, ffi::c_void, ptr, sync::Arc};

use anyhow::Result;
use oclave_link::{Status, Watch};
use opencl3::{
    command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue, flush},
    context::Context,
    event::*,
    types::{cl_command_queue, cl_event},
};

use super::{Stop, bell::Bell, staging::Staged};
use crate::worker::{
    cl::{self, Owned},
    meter::Meter,
};

pub struct Stream {
    plain: CommandQueue,
    /// Timing slows every launch on some drivers, so it has a queue of its own.
    timed: CommandQueue,
    is_timing: bool,
    /// The commands whose end matters. A command that needs no event gets none.
    tracked: VecDeque<Tracked>,
    /// Whether a command without an event follows the last tracked one.
    has_blind_tail: bool,
    tracks_everything: bool,
    unflushed: bool,
    meter: Arc<Meter>,
}

struct Tracked {
    /// Without one, it has ended once all before it have.
    event: Option<Owned>,
    rings: bool,
    ended: Ended,
}

/// What is to be done when a command has ended.
#[derive(Default)]
pub struct Ended {
    pub request: u64,
    pub watch: Watch,
    pub prints: bool,
    pub staged: Option<Staged>,
    pub times: Option<(u64, u64)>,
}

impl Ended {
    fn matters(&self) -> bool {
        self.watch != Watch::Nothing || self.prints || self.staged.is_some()
    }
}

impl Stream {
    pub fn new(context: &Context, meter: Arc<Meter>) -> Result<Self> {
        Ok(Self {
            plain: CommandQueue::create_default(context, 0)?,
            timed: CommandQueue::create_default(context, CL_QUEUE_PROFILING_ENABLE)?,
            is_timing: false,
            tracked: VecDeque::new(),
            has_blind_tail: false,
            tracks_everything: false,
            unflushed: false,
            meter,
        })
    }

    /// For a driver whose events cost less than the markers that stand in for them.
    pub fn track_everything(&mut self) {
        self.tracks_everything = true;
    }

    pub fn queue(&self) -> cl_command_queue {
        if self.is_timing { &self.timed } else { &self.plain }.get()
    }

    pub fn is_idle(&self) -> bool {
        self.tracked.is_empty() && !self.has_blind_tail
    }

    /// Order holds only within a queue, so the queue changes only when the stream is idle.
    pub fn must_drain_for(&self, watch: Watch) -> bool {
        watch == Watch::Times && !self.is_timing && !self.is_idle()
    }

    /// `enqueue` gets the queue, and where to put an event, which may be null.
    pub fn submit(
        &mut self,
        ended: Ended,
        enqueue: impl FnOnce(cl_command_queue, *mut cl_event) -> Result<Status, Status>,
    ) -> Result<(), (Status, Ended)> {
        if self.is_idle() {
            self.is_timing = ended.watch == Watch::Times;
        }
        // Not only when idle: a request that gives the device nothing to do may still be tracked.
        self.meter.set_busy(true);
        let wants_event = ended.matters() || self.tracks_everything;
        let mut event = ptr::null_mut();
        let result = enqueue(self.queue(), if wants_event { &mut event } else { ptr::null_mut() }).and_then(cl::check);
        self.unflushed = true;
        // After a refusal too: the marker that follows shows whether the context has survived.
        self.has_blind_tail = !wants_event || result.is_err();
        match result {
            Err(status) => return Err((status, ended)),
            Ok(()) if wants_event => {
                // SAFETY: the driver has just given us this event.
                let event = Some(unsafe { Owned::new(event, release_event) });
                self.tracked.push_back(Tracked { event, rings: false, ended });
            }
            Ok(()) => {}
        }
        Ok(())
    }

    /// Adds a request that gives the device nothing to do.
    pub fn pass(&mut self, ended: Ended) -> Result<(), Stop> {
        if ended.matters() {
            self.track_tail()?;
            self.tracked.push_back(Tracked { event: None, rings: false, ended });
        }
        Ok(())
    }

    /// Makes sure that the end of all commands so far will be noticed.
    pub fn track_tail(&mut self) -> Result<(), Stop> {
        if self.has_blind_tail {
            let marker = |queue, event| cl::call!(clEnqueueMarkerWithWaitList(queue, 0, ptr::null(), event));
            let tracked_everything = std::mem::replace(&mut self.tracks_everything, true);
            self.submit(Ended::default(), marker).map_err(|(status, _)| Stop::Fault(status))?;
            self.tracks_everything = tracked_everything;
        }
        Ok(())
    }

    /// The oldest tracked command, if it has ended. Also sets the device going.
    pub fn next_ended(&mut self) -> Result<Option<Ended>, Stop> {
        self.flush()?;
        let event = match self.tracked.front() {
            Some(oldest) => oldest.event.as_ref().map(Owned::get),
            None => return Ok(None),
        };
        if let Some(event) = event {
            match get_event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS).map(Status::from) {
                Ok(CL_COMPLETE) => {}
                Ok(1..) => return Ok(None),
                Ok(status) | Err(status) => return Err(Stop::Fault(status)),
            }
        }
        let Some(Tracked { event, mut ended, .. }) = self.tracked.pop_front() else { return Ok(None) };
        if let Some(event) = event.filter(|_| ended.watch == Watch::Times) {
            let time = |moment| get_event_profiling_info(event.get(), moment).map(u64::from).ok();
            ended.times = time(CL_PROFILING_COMMAND_START).zip(time(CL_PROFILING_COMMAND_END));
        }
        if self.is_idle() {
            self.meter.set_busy(false);
        }
        Ok(Some(ended))
    }

    /// Has the bell rung when there is next something to report. False if there is already.
    pub fn ring_at_next_end(&mut self, bell: &'static Bell) -> bool {
        extern "C" fn ring(_: cl_event, _: Status, bell: *mut c_void) {
            // SAFETY: it is the `&'static Bell` given below.
            unsafe { &*bell.cast::<Bell>() }.ring();
        }

        if self.flush().is_err() {
            return false;
        }
        let count = self.tracked.iter().position(|tracked| tracked.ended.matters()).map(|first| first + 1);
        let count = count.unwrap_or(self.tracked.len());
        let Some(next) = self.tracked.range_mut(..count).rfind(|tracked| tracked.event.is_some()) else {
            return count == 0;
        };
        if let Some(event) = next.event.as_ref().filter(|_| !next.rings) {
            next.rings =
                set_event_callback(event.get(), CL_COMPLETE, ring, ptr::from_ref(bell).cast_mut().cast()).is_ok();
        }
        true
    }

    fn flush(&mut self) -> Result<(), Stop> {
        if self.unflushed {
            flush(self.queue()).map_err(Stop::Fault)?;
            self.unflushed = false;
        }
        Ok(())
    }
}
