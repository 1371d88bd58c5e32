use std::sync::{Arc, Mutex};

use crate::{channel::Channel, lock};

/// Stops an attempt from another thread.
#[derive(Default)]
pub struct Stopper(Mutex<State>);

#[derive(Default)]
struct State {
    cancelled: bool,
    abandoned: bool,
    worker: Option<Arc<Channel>>,
}

impl Stopper {
    /// Ends the run. What it has produced is still sent.
    pub fn cancel(&self) {
        let mut state = lock(&self.0);
        state.cancelled = true;
        state.worker.iter().for_each(|worker| worker.close());
    }

    /// Ends the run, whose outcome nobody wants.
    pub fn abandon(&self) {
        lock(&self.0).abandoned = true;
        self.cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        lock(&self.0).cancelled
    }

    pub fn is_abandoned(&self) -> bool {
        lock(&self.0).abandoned
    }

    /// Lets a cancel end `worker` during `work`. The flag says whether one has.
    pub fn guard<T>(&self, worker: Arc<Channel>, work: impl FnOnce() -> T) -> (T, bool) {
        lock(&self.0).worker = Some(worker);
        if self.is_cancelled() {
            self.cancel();
        }
        let result = work();
        let mut state = lock(&self.0);
        state.worker = None;
        (result, state.cancelled)
    }
}
