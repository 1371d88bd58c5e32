//! The runs of jobs that this node holds: each from its assignment until the portal has stored its outcome.

mod arrays;
mod log;
mod run;
mod stopper;

use std::{
    collections::{HashMap, hash_map::Entry},
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use oclave_protocol::control::{Assignment, Attempt, FromAgent, Outcome};

use self::{arrays::ArrayCache, stopper::Stopper};
use crate::{identity::DataFolder, lock, node::Node};

pub struct Attempts {
    held: Mutex<HashMap<Attempt, Held>>,
    arrays: ArrayCache,
    /// Where outputs wait to be sent.
    spool: PathBuf,
}

enum Held {
    Running(Arc<Stopper>),
    Finished(Box<Outcome>),
}

impl Attempts {
    pub fn new(data: &DataFolder) -> Result<Self> {
        Ok(Self {
            held: Mutex::default(),
            arrays: ArrayCache::new(data.scratch("inputs")?),
            spool: data.scratch("outputs")?,
        })
    }

    pub fn start(&self, node: &Arc<Node>, assignment: Assignment) {
        let attempt = assignment.attempt;
        let stopper = Arc::new(Stopper::default());
        match lock(&self.held).entry(attempt) {
            Entry::Occupied(_) => return,
            Entry::Vacant(entry) => entry.insert(Held::Running(Arc::clone(&stopper))),
        };
        let node = Arc::clone(node);
        thread::spawn(move || {
            let outcome = Box::new(run::run(&node, &assignment, &stopper));
            lock(&node.attempts.held).entry(attempt).and_modify(|held| *held = Held::Finished(outcome.clone()));
            node.tell(FromAgent::Finished { attempt, outcome });
        });
    }

    pub fn cancel(&self, attempt: Attempt) {
        if let Some(Held::Running(stopper)) = lock(&self.held).get(&attempt) {
            stopper.cancel();
        }
    }

    pub fn forget(&self, attempt: Attempt) {
        if let Some(Held::Running(stopper)) = lock(&self.held).remove(&attempt) {
            stopper.abandon();
        }
    }

    /// All of them, and the reports of those that have finished.
    pub fn list(&self) -> (Vec<Attempt>, Vec<FromAgent>) {
        let held = lock(&self.held);
        let reports = held.iter().filter_map(|(&attempt, held)| match held {
            Held::Running(_) => None,
            Held::Finished(outcome) => Some(FromAgent::Finished { attempt, outcome: outcome.clone() }),
        });
        (held.keys().copied().collect(), reports.collect())
    }
}
