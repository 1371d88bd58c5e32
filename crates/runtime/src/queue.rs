use std::sync::{Arc, Mutex};

use oclave_link::Watch;

use crate::{
    Device, Event, Failure, Progress, Work, lock,
    operation::{self, Operation},
};

/// Orders operations on one device, and remembers a failure until someone asks.
pub struct Queue {
    device: Device,
    order: Order,
    state: Mutex<State>,
    failure: Arc<Mutex<Option<Failure>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each operation follows the one before.
    Sequential,
    /// An operation follows only what it names, and the last barrier.
    Free,
}

#[derive(Default)]
struct State {
    /// What every new operation follows.
    barrier: Option<Event>,
    /// Later operations that were held when last seen.
    held: Vec<Event>,
    /// The last operation that went straight to the link, and so is behind all such before it.
    last_sent: Option<Event>,
    /// The last operation whose end the caller can notice.
    last_noticed: Option<Event>,
}

impl Queue {
    pub fn new(device: Device, order: Order) -> Self {
        Self { device, order, state: Mutex::default(), failure: Arc::default() }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Adds work that follows the events in `after` and fails if one of them does. It is sent
    /// within a millisecond of being free to go, or sooner by a flush or a wait.
    pub fn enqueue(&self, work: Work, after: &[Event], watch: Watch) -> Event {
        self.add(work, after, watch, Reach::default())
    }

    /// Ends after `after`, or after all earlier work if that is empty.
    pub fn marker(&self, after: &[Event], watch: Watch) -> Event {
        self.add(Work::Marker, after, watch, Reach { follows_all: after.is_empty(), leads_all: false })
    }

    /// A marker that all later work follows.
    pub fn barrier(&self, after: &[Event], watch: Watch) -> Event {
        self.add(Work::Marker, after, watch, Reach { follows_all: after.is_empty(), leads_all: true })
    }

    pub fn flush(&self) {
        self.device.flush();
    }

    /// Waits for all work so far, then reports as [`Self::take_failure`] does.
    pub fn finish(&self) -> Result<(), Failure> {
        let outstanding: Vec<_> = lock(&self.state).outstanding().cloned().collect();
        for event in outstanding.iter().rev() {
            // What failed by itself is in `failure`, and what was abandoned is no error of the queue's.
            let _ = event.wait();
        }
        self.take_failure()
    }

    /// The first failure since the last call, if there was one; and always that of a lost link.
    pub fn take_failure(&self) -> Result<(), Failure> {
        self.device.check()?;
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Whether nothing unfinished here can be noticed by the caller, so that a wait for it can be skipped.
    pub fn is_quiet(&self) -> bool {
        let state = lock(&self.state);
        state.last_noticed.as_ref().is_none_or(Event::has_ended)
            && state.outstanding().all(|event| event.progress() != Progress::Held)
    }

    fn add(&self, work: Work, after: &[Event], watch: Watch, reach: Reach) -> Event {
        let watch = if let Work::Read { .. } = work { watch.max(Watch::End) } else { watch };
        // The caller also notices when it has its bytes back, and when what this follows has ended.
        let borrows = matches!(&work, Work::Write { source, .. } if source.addresses().is_some());
        let noticed = watch != Watch::Nothing || borrows || !after.is_empty();
        let mut operation = Operation::new(self.device.clone(), work, watch, after, Arc::clone(&self.failure));
        let event = operation.event.clone();

        let mut state = lock(&self.state);
        if reach.follows_all {
            state.outstanding().for_each(|earlier| operation.follow(earlier));
        } else if let Some(barrier) = &state.barrier {
            operation.follow(barrier);
        }
        operation::start(operation);
        if noticed {
            state.last_noticed = Some(event.clone());
        }
        if reach.leads_all || self.order == Order::Sequential {
            // A barrier that is still held is followed by this one, so nothing is forgotten.
            state.barrier = Some(event.clone());
        } else if event.progress() == Progress::Held {
            if state.held.len() == state.held.capacity() {
                state.held.retain(|held| !held.has_ended());
            }
            state.held.push(event.clone());
        } else {
            state.last_sent = Some(event.clone());
        }
        drop(state);
        self.device.keep_pace();
        event
    }
}

impl State {
    /// Once these have ended, everything has.
    fn outstanding(&self) -> impl Iterator<Item = &Event> {
        self.held.iter().chain(&self.barrier).chain(&self.last_sent).filter(|event| !event.has_ended())
    }
}

impl Drop for Queue {
    /// Operations keep their memory until their end is heard of.
    fn drop(&mut self) {
        if lock(&self.state).outstanding().next().is_some() {
            self.marker(&[], Watch::End);
            self.device.hurry();
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Reach {
    follows_all: bool,
    leads_all: bool,
}
