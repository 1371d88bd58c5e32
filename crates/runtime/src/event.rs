use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, LazyLock, Mutex, OnceLock, PoisonError},
    time::Instant,
};

use crate::{
    Device, Failure, lock,
    operation::{self, Operation},
};

/// The fate of one operation, or something that the user ends.
#[derive(Clone)]
pub struct Event(Arc<Shared>);

struct Shared {
    result: OnceLock<Result<(), Failure>>,
    state: Mutex<State>,
    /// Signalled when the event stops being held, if anyone sleeps on it.
    released: Condvar,
}

#[derive(Default)]
struct State {
    /// The device, and the number of the operation's last request. Forgotten at the end.
    sent: Option<(Device, u64)>,
    /// Operations that are held until this one moves on.
    held: Vec<Operation>,
    callbacks: Vec<(Progress, Callback)>,
    has_sleepers: bool,
    /// It is on a link only to keep its turn, and will fail.
    doomed: bool,
    times: Times,
}

type Callback = Box<dyn FnOnce(&Event) + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Held,
    Sent,
    Ended,
}

/// On the clock of [`now`]. `end - start` is the device's own measurement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub queued: u64,
    pub sent: u64,
    pub start: u64,
    pub end: u64,
}

/// Nanoseconds, from 1, on the one clock that all devices' times are moved to.
pub fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64 + 1
}

impl Event {
    /// An event that stays held until [`Self::end`].
    pub fn held() -> Self {
        let state = State { times: Times { queued: now(), ..Times::default() }, ..State::default() };
        Self(Arc::new(Shared { result: OnceLock::new(), state: Mutex::new(state), released: Condvar::new() }))
    }

    /// Ends an event made by [`Self::held`]. False if it had ended already.
    pub fn end(&self, result: Result<(), Failure>) -> bool {
        let mut freed = VecDeque::new();
        let first = self.settle(result, &mut freed);
        operation::resume(freed);
        first
    }

    pub fn result(&self) -> Option<Result<(), Failure>> {
        self.0.result.get().cloned()
    }

    pub fn has_ended(&self) -> bool {
        self.0.result.get().is_some()
    }

    pub fn progress(&self) -> Progress {
        self.progress_in(&lock(&self.0.state))
    }

    /// Meaningful once an operation enqueued with `Watch::Times` has succeeded.
    pub fn times(&self) -> Times {
        lock(&self.0.state).times
    }

    pub fn wait(&self) -> Result<(), Failure> {
        loop {
            if let Some(result) = self.result() {
                return result;
            }
            let mut state = lock(&self.0.state);
            state.has_sleepers = true;
            let held = |state: &mut State| self.progress_in(state) == Progress::Held;
            let sent = self.0.released.wait_while(state, held).unwrap_or_else(PoisonError::into_inner).sent.clone();
            if let Some((device, request)) = sent {
                device.watch(request);
                device.wait_until(|| self.has_ended());
            }
        }
    }

    /// Moves the event on as far as it can go without a wait.
    pub fn poll(&self) {
        let sent = lock(&self.0.state).sent.clone();
        if let Some((device, request)) = sent {
            device.watch(request);
            device.poll();
        }
    }

    /// Calls back once the event has got that far: at once, or on whichever thread moves it on.
    /// The callback must not block. The end of an operation that nobody watches may be learnt late.
    pub fn when(&self, progress: Progress, callback: impl FnOnce(&Self) + Send + 'static) {
        let mut state = lock(&self.0.state);
        if self.progress_in(&state) >= progress {
            drop(state);
            callback(self);
        } else {
            state.callbacks.push((progress, Box::new(callback)));
        }
    }

    /// Keeps `operation` until this event moves on, unless it may already follow.
    pub(crate) fn hold(&self, operation: Operation, until: Until) -> Option<Operation> {
        if self.has_ended() {
            return Some(operation);
        }
        let mut state = lock(&self.0.state);
        let ahead = state.sent.as_ref().is_some_and(|(device, _)| until == Until::Ahead && *device == operation.device);
        if ahead || self.has_ended() {
            return Some(operation);
        }
        state.held.push(operation);
        let sent = state.sent.clone();
        drop(state);
        if let Some((device, request)) = sent {
            device.watch(request);
            device.hurry();
        }
        None
    }

    pub(crate) fn doom(&self) {
        lock(&self.0.state).doomed = true;
    }

    /// Whether it has failed, or is known to be going to.
    pub(crate) fn is_failing(&self) -> bool {
        self.result().map_or_else(|| lock(&self.0.state).doomed, |result| result.is_err())
    }

    pub(crate) fn mark_sent(&self, device: &Device, request: u64, freed: &mut VecDeque<Operation>) {
        self.update(freed, |state| {
            // Another thread may have sent it and heard its end meanwhile.
            if !self.has_ended() {
                state.sent = Some((device.clone(), request));
            }
        });
    }

    pub(crate) fn set_times(&self, sent: u64, start: u64, end: u64) {
        let times = &mut lock(&self.0.state).times;
        *times = Times { queued: times.queued, sent, start, end };
    }

    pub(crate) fn settle(&self, result: Result<(), Failure>, freed: &mut VecDeque<Operation>) -> bool {
        self.update(freed, |state| {
            state.sent = None;
            self.0.result.set(result).is_ok()
        })
    }

    /// Tells all who wait for the change. The operations added to `freed` must be looked at again.
    fn update<T>(&self, freed: &mut VecDeque<Operation>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.0.state);
        let changed = change(&mut state);
        freed.extend(state.held.drain(..));
        if std::mem::take(&mut state.has_sleepers) {
            self.0.released.notify_all();
        }
        let progress = self.progress_in(&state);
        let mut due: Vec<_> = state.callbacks.extract_if(.., |(wanted, _)| *wanted <= progress).collect();
        drop(state);
        due.sort_by_key(|(wanted, _)| *wanted);
        due.into_iter().for_each(|(_, callback)| callback(self));
        changed
    }

    fn progress_in(&self, state: &State) -> Progress {
        match (self.has_ended(), &state.sent) {
            (true, _) => Progress::Ended,
            (false, Some(_)) => Progress::Sent,
            (false, None) => Progress::Held,
        }
    }
}

/// How far an event must be before an operation may follow it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    /// Ended, or ahead on the operation's own link.
    Ahead,
    Ended,
}
