//! Jobs as their users see them. The dispatcher answers for those that are live, the database for the rest.

mod payload;
mod record;
mod submit;

use std::{sync::Arc, time::Duration};

use oclave_protocol::{
    ArrayId, JobId,
    api::{Job, JobState, Page, Role},
    spec::JobSpec,
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use utoipa::IntoParams;

use self::submit::Gates;
pub(crate) use self::{
    payload::Payload,
    record::{Expected, Record, is_shown, show_values},
};
use crate::{
    Caller, Error, Paging, Result,
    arrays::Arrays,
    dispatch::{Dispatcher, Watch},
    store::{Store, sql},
};

/// A job whose end is decided is worth this wait for it to be stored, however impatient the caller.
const STORING_TIME: Duration = Duration::from_secs(5);

pub struct Jobs {
    store: Store,
    arrays: Arrays,
    dispatcher: Arc<Dispatcher>,
    stopping: CancellationToken,
    gates: Gates,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub state: Option<JobState>,
    /// A user's name.
    pub user: Option<String>,
    /// Part of the job's name, in any letter case.
    pub name: Option<String>,
}

impl Jobs {
    pub(crate) fn new(store: Store, arrays: Arrays, dispatcher: Arc<Dispatcher>, stopping: CancellationToken) -> Self {
        Self { store, arrays, dispatcher, stopping, gates: Gates::default() }
    }

    /// Answers when the job has ended, or after `wait`.
    pub async fn get(&self, caller: &Caller, id: JobId, wait: Duration) -> Result<Job> {
        caller.require(Role::User)?;
        self.follow(caller, id, self.dispatcher.watch(caller, id), wait).await
    }

    /// The newest first.
    pub async fn list(&self, caller: &Caller, filter: &JobFilter, paging: &Paging) -> Result<Page<Job>> {
        caller.require(Role::User)?;
        let user = filter.user.as_ref().map(|user| user.to_ascii_lowercase());
        let literally = |name: &String| name.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let pattern = filter.name.as_ref().map(|name| format!("%{}%", literally(name)));
        if filter.name.as_ref().is_some_and(|name| name.len() > oclave_protocol::limits::NAME_BYTES) {
            return Err(Error::invalid("name", "this is longer than a job's name can be"));
        }
        let filter = sql!("TRUE")
            .and("user_id = ?", caller.scope())
            .and("user_id = (SELECT id FROM users WHERE name = ?)", user.as_ref())
            .and("state = ?", filter.state)
            .and("folded_name LIKE ? ESCAPE '!'", pattern.as_ref())
            .and("id < ?", paging.cursor::<JobId>()?);
        let records = Record::select(&self.store, filter.then(sql!("ORDER BY id DESC LIMIT ?", paging.fetch()?)));
        let mut page = paging.page(records.await?.into_iter().map(|record| record.job), |job| job.id)?;
        self.dispatcher.add_news(&mut page.items);
        Ok(page)
    }

    /// A queued job has ended when this returns; a running one ends when its node has stopped it.
    pub async fn cancel(&self, caller: &Caller, id: JobId) -> Result<Job> {
        caller.require(Role::User)?;
        self.dispatcher.cancel(caller, id).await?;
        self.get(caller, id, Duration::ZERO).await
    }

    /// Deletes an ended job with its outputs, and the uploads that only it still reads.
    pub async fn delete(&self, caller: &Caller, id: JobId) -> Result<()> {
        let Record { job, inputs, .. } = self.ended(caller, id, "cancel it first").await?;
        let outputs = job.outputs.values().map(|output| output.array).collect();
        self.arrays.remove(outputs, sql!("DELETE FROM jobs WHERE id = ?", id)).await?;
        self.dispatcher.announce();
        self.arrays.release(inputs).await
    }

    pub async fn description(&self, caller: &Caller, id: JobId) -> Result<JobSpec> {
        self.record(caller, id).await?;
        payload::description(&self.store, id).await?.ok_or_else(|| missing(id))
    }

    /// What the compiler and the kernels have printed so far.
    pub async fn log(&self, caller: &Caller, id: JobId) -> Result<String> {
        caller.require(Role::User)?;
        if let Some(log) = self.dispatcher.log(caller, id) {
            return Ok(log);
        }
        self.record(caller, id).await?;
        let row: Option<(Vec<u8>,)> = self.store.one(sql!("SELECT text FROM logs WHERE job_id = ?", id)).await?;
        String::from_utf8(row.unwrap_or_default().0).map_err(Error::internal)
    }

    pub async fn output(&self, caller: &Caller, id: JobId, name: &str) -> Result<ArrayId> {
        let Job { outputs, state, .. } = self.ended(caller, id, "its outputs come when it ends").await?.job;
        outputs.get(name).map(|output| output.array).ok_or_else(|| {
            Error::not_found(match outputs.keys().map(String::as_str).collect::<Vec<_>>().join(", ").as_str() {
                "" => format!("job {id} ({state}) has no outputs"),
                known => format!("job {id} has no output {name:?}; it has {known}"),
            })
        })
    }

    async fn follow(&self, caller: &Caller, id: JobId, watch: Option<Watch>, wait: Duration) -> Result<Job> {
        if let Some(watch) = watch {
            let wait = if self.dispatcher.state().scheduler.is_live(id) { wait } else { wait.max(STORING_TIME) };
            if !wait.is_zero()
                && let Some(Ok(Ok(job))) = self.stopping.run_until_cancelled(tokio::time::timeout(wait, watch)).await
            {
                return Ok(job);
            }
            if let Some(job) = self.dispatcher.job(id) {
                return Ok(job);
            }
        }
        let mut job = self.record(caller, id).await?.job;
        let shown = job.outputs.values().filter(|output| is_shown(&output.layout)).map(|output| output.array);
        let arrays = self.arrays.find(&shown.collect::<Vec<_>>()).await?;
        show_values(&mut job, &arrays);
        Ok(job)
    }

    async fn ended(&self, caller: &Caller, id: JobId, advice: &str) -> Result<Record> {
        let record = Some(self.record(caller, id).await?).filter(|record| record.job.state.has_ended());
        record.ok_or_else(|| Error::conflict(format!("job {id} has not ended; {advice}")))
    }

    async fn record(&self, caller: &Caller, id: JobId) -> Result<Record> {
        caller.require(Role::User)?;
        let record = Record::select(&self.store, sql!("id = ?", id)).await?.pop();
        record.filter(|record| caller.sees(record.owner)).ok_or_else(|| missing(id))
    }
}

fn missing(id: JobId) -> Error {
    Error::not_found(format!("you have no job {id}"))
}
