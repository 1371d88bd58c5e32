//! Live jobs, and what their users can do to them.

use std::{collections::HashMap, sync::Arc};

use axum::http::StatusCode;
use oclave_protocol::{
    JobId, UserId,
    api::{Job, JobState, Progress},
};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use super::{Dispatcher, State, report::Report};
use crate::{
    Caller, Error, Result,
    arrays::{Pin, Staged},
    jobs::{Payload, Record},
    limits,
    scheduler::Scheduler,
    store::Statement,
};

/// The bytes of waiting jobs' payloads that stay in memory. Other jobs are planned again when their turn comes.
static KEPT_PAYLOADS: Semaphore = Semaphore::const_new(32 << 20);

/// Gives the job once its end is on disk.
pub(crate) type Watch = oneshot::Receiver<Job>;

pub(super) struct Live {
    pub record: Record,
    pub payload: Option<Box<(Payload, Option<SemaphorePermit<'static>>)>>,
    pub run: Option<Box<Run>>,
    pub watchers: Vec<oneshot::Sender<Job>>,
    _inputs: Option<Pin>,
}

/// What has come of the current attempt so far.
#[derive(Default)]
pub(super) struct Run {
    pub progress: Progress,
    pub log: String,
    pub uploads: HashMap<String, Staged>,
    pub report: Option<Report>,
}

impl Live {
    pub fn new(record: Record, inputs: Option<Pin>) -> Self {
        let run = record.runs.device.map(|_| Box::default());
        Self { record, payload: None, run, watchers: Vec::new(), _inputs: inputs }
    }

    pub fn log(&self) -> String {
        self.record.history.clone() + self.run.as_ref().map_or("", |run| &run.log)
    }

    fn watch(&mut self) -> Watch {
        let (watcher, watch) = oneshot::channel();
        self.watchers.retain(|watcher| !watcher.is_closed());
        self.watchers.push(watcher);
        watch
    }
}

impl Dispatcher {
    /// A free device starts on the job while `insert` is still on its way to the disk.
    pub async fn submit(
        self: &Arc<Self>,
        record: Record,
        insert: Vec<Statement>,
        payload: Payload,
        inputs: Pin,
    ) -> Result<Watch> {
        let id = record.job.id;
        let room = u32::try_from(payload.bytes).ok().and_then(|bytes| KEPT_PAYLOADS.try_acquire_many(bytes).ok());
        let may_keep = room.is_some();
        let mut live = Live { payload: Some(Box::new((payload, room))), ..Live::new(record, Some(inputs)) };
        let watch = live.watch();
        let stored = self.change(|state| {
            if state.jobs.len() >= limits::LIVE_JOBS {
                let detail = format!("{} jobs wait already, which is the limit; try again later", limits::LIVE_JOBS);
                return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, detail));
            }
            state.add_job(live);
            Ok(self.store.write(insert))
        })?;
        if !may_keep {
            self.state().jobs.entry(id).and_modify(|live| live.payload = None);
        }
        if let Err(error) = stored.await {
            self.change(|state| {
                state.jobs.remove(&id);
                state.scheduler.on_cancel(id);
            });
            return Err(error);
        }
        Ok(watch)
    }

    /// Returns when the wish is on disk. Does nothing to a job that is not live, or not the caller's to see.
    pub async fn cancel(self: &Arc<Self>, caller: &Caller, id: JobId) -> Result<()> {
        let noted = self.change(|state| {
            let live = state.jobs.get_mut(&id).filter(|live| caller.sees(live.record.owner))?;
            live.record.runs = state.scheduler.on_cancel(id)?;
            live.record.runs.device.map(|_| self.store.write(vec![live.record.update()]))
        });
        match noted {
            Some(stored) => stored.await,
            None => {
                let Some(watch) = self.watch(caller, id) else { return Ok(()) };
                let ended = tokio::time::timeout(limits::STALL_TIME, watch).await;
                ended.map(drop).map_err(|_| Error::internal(format_args!("the end of job {id} is not stored yet")))
            }
        }
    }

    /// Cancels all of a user's jobs, and returns when that wish is on disk.
    pub async fn cancel_jobs(self: &Arc<Self>, user: UserId) -> Result<()> {
        self.revise(|scheduler, record| {
            let runs = (record.owner == user).then(|| scheduler.on_cancel(record.job.id)).flatten();
            runs.map(|runs| record.runs = runs).is_some()
        })
        .await
    }

    /// Opens or closes unconfined nodes to the attempts that a user's jobs have yet to begin.
    pub async fn trust_jobs(self: &Arc<Self>, user: UserId, trusted: bool) -> Result<()> {
        self.revise(|scheduler, record| {
            let changes = record.owner == user && record.demand.trusted != trusted;
            if changes {
                record.demand.trusted = trusted;
                scheduler.on_trust(record.job.id, trusted);
            }
            changes
        })
        .await
    }

    /// For a portal that was asked to stop: its nodes may stop with it, by no fault of the jobs that they run.
    pub async fn excuse_runs(self: &Arc<Self>) -> Result<()> {
        self.revise(|_, record| {
            record.runs.excused = record.runs.device.is_some();
            record.runs.excused
        })
        .await
    }

    /// Shows `revise` each job whose end is not yet decided, and stores those for which it answers true.
    async fn revise(self: &Arc<Self>, revise: impl Fn(&mut Scheduler, &mut Record) -> bool) -> Result<()> {
        self.change(|State { scheduler, jobs, .. }| {
            for (&id, live) in jobs {
                if scheduler.is_live(id) && revise(scheduler, &mut live.record) {
                    drop(self.store.write(vec![live.record.update()]));
                }
            }
        });
        self.store.flush().await
    }

    /// `None` unless the job is live and the caller may see it.
    pub fn watch(&self, caller: &Caller, id: JobId) -> Option<Watch> {
        self.state().jobs.get_mut(&id).filter(|live| caller.sees(live.record.owner)).map(|live| live.watch())
    }

    pub fn log(&self, caller: &Caller, id: JobId) -> Option<String> {
        self.state().jobs.get(&id).filter(|live| caller.sees(live.record.owner)).map(|live| live.log())
    }

    pub fn job(&self, id: JobId) -> Option<Job> {
        let state = self.state();
        let mut job = state.jobs.get(&id)?.record.job.clone();
        state.add_news(&mut job);
        Some(job)
    }

    /// Adds what is not stored: why each job waits, or how far it is.
    pub fn add_news(&self, jobs: &mut [Job]) {
        jobs.iter_mut().for_each(|job| self.state().add_news(job));
    }
}

impl State {
    pub fn sees_job(&self, caller: &Caller, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|live| caller.sees(live.record.owner))
    }

    pub(super) fn add_job(&mut self, live: Live) {
        let Record { job, demand, runs, .. } = &live.record;
        self.scheduler.on_job(job.id, demand.clone(), *runs);
        self.jobs.insert(job.id, Box::new(live));
    }

    fn add_news(&self, job: &mut Job) {
        match job.state {
            JobState::Queued => job.reason = self.scheduler.wait(job.id).map(|wait| wait.to_string()),
            JobState::Running => {
                job.progress = self.jobs.get(&job.id).and_then(|live| Some(live.run.as_ref()?.progress));
            }
            _ => {}
        }
    }
}
