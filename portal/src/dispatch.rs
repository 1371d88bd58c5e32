//! All that is live, under one lock: the nodes with their sessions, and the jobs that have not ended.
//! It feeds the scheduler, and turns its decisions into messages to agents and writes to the store.

mod actions;
mod attempts;
mod jobs;
mod nodes;
mod report;
mod slices;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
    time::Instant,
};

use oclave_protocol::{
    JobId, NodeId,
    api::JobState,
    control::{HEARTBEAT, ToAgent},
};
use tokio::{sync::watch, time::MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use self::{jobs::Live, slices::Ledger};
pub(crate) use self::{
    jobs::Watch,
    nodes::{Connection, Member},
    report::within,
    slices::{BARRED, Held},
};
use crate::{
    Result,
    arrays::Arrays,
    cluster::NodeRecord,
    jobs::Record,
    scheduler::Scheduler,
    store::{Store, sql},
};

pub(crate) struct Dispatcher {
    store: Store,
    arrays: Arrays,
    state: Mutex<State>,
    changes: watch::Sender<()>,
    stopping: CancellationToken,
}

#[derive(Default)]
pub(crate) struct State {
    pub scheduler: Scheduler,
    pub nodes: BTreeMap<NodeId, Member>,
    pub slices: Ledger,
    /// A job leaves when its end is on disk, a little after the scheduler has forgotten it.
    jobs: HashMap<JobId, Box<Live>>,
}

impl Dispatcher {
    pub async fn open(store: Store, arrays: Arrays, stopping: CancellationToken) -> Result<Arc<Self>> {
        let mut state = State::default();
        for record in NodeRecord::all(&store).await? {
            state.put_node(record);
        }
        for stored_state in [JobState::Running, JobState::Queued] {
            let page = "state = ? AND id > ? ORDER BY id LIMIT 1000";
            let mut after = JobId(i64::MIN);
            while let records = Record::select(&store, sql!(page, stored_state, after)).await?
                && let Some(last) = records.last()
            {
                after = last.job.id;
                for record in records {
                    let pin = arrays.pins.read(&record.inputs).ok();
                    state.add_job(Live::new(record, pin));
                }
            }
        }
        let (state, changes) = (Mutex::new(state), watch::Sender::new(()));
        let dispatcher = Arc::new(Self { store, arrays, state, changes, stopping: stopping.clone() });
        tokio::spawn(stopping.run_until_cancelled_owned(dispatcher.clone().keep_time()));
        Ok(dispatcher)
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn announce(&self) {
        self.changes.send_replace(());
    }

    /// For reading. What the scheduler may have to answer goes through [`Self::change`].
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Applies an event and carries out what follows from it. Writes made under the lock keep their order.
    pub fn change<T>(self: &Arc<Self>, event: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = event(&mut state);
        for action in state.scheduler.decide() {
            self.perform(&mut state, action);
        }
        drop(state);
        self.announce();
        result
    }

    async fn keep_time(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(HEARTBEAT);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.change(|state| {
                state.scheduler.on_tick(Instant::now());
                state.sweep_slices(Instant::now());
                state.nodes.keys().for_each(|&node| state.send(node, ToAgent::Heartbeat));
            });
        }
    }
}
