//! Carries out the scheduler's decisions.

use std::{fmt::Write, sync::Arc, time::Duration};

use oclave_protocol::{
    JobId,
    api::{Job, JobState, Output, Timings},
    control::{Assignment, Attempt, Ending, ToAgent},
};

use super::{Dispatcher, State, report};
use crate::{
    arrays::Stored,
    jobs::{Payload, Record, show_values},
    scheduler::{Action, DeviceId, Runs, Verdict},
    store::{self, Statement},
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CAUSE_BYTES: usize = 1000;

impl Dispatcher {
    pub(super) fn perform(self: &Arc<Self>, state: &mut State, action: Action) {
        match action {
            Action::Start { job, runs } => self.start(state, job, runs),
            Action::Stop { attempt, node } => state.send(node, ToAgent::Cancel(attempt)),
            Action::Requeue { job, runs, cause } => self.requeue(state, job, runs, cause),
            Action::End { job, verdict } => self.end(state, job, verdict),
            Action::Grant { slice, device } => state.grant(slice, device),
            Action::Disconnect(node) => self.hang_up(state, node),
        }
    }

    fn start(self: &Arc<Self>, state: &mut State, job: JobId, runs: Runs) {
        let (Some(live), Some(device)) = (state.jobs.get_mut(&job), runs.device) else { return };
        live.record.runs = runs;
        let shown = &mut live.record.job;
        (shown.state, shown.attempts, shown.started_at) = (JobState::Running, runs.attempts, Some(store::now()));
        shown.devices = vec![state.scheduler.device_name(device)];
        // Nothing waits for this write: if it is lost, the job runs again.
        drop(self.store.write(vec![live.record.update()]));
        live.run = Some(Box::default());
        let attempt = Attempt { job, number: runs.attempts };
        match live.payload.take() {
            Some(kept) => state.assign(attempt, device, kept.0),
            None => drop(tokio::spawn(self.clone().load_and_assign(attempt, device))),
        }
    }

    async fn load_and_assign(self: Arc<Self>, attempt: Attempt, device: DeviceId) {
        _ = self.store.flush().await;
        let payload = Payload::load(&self.store, &self.arrays, attempt.job).await;
        if payload.is_err() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        self.change(|state| {
            let cancelled = state.jobs.get(&attempt.job).is_none_or(|live| live.record.runs.cancelled);
            match payload {
                _ if cancelled => state.scheduler.on_finished(device.node, attempt, Ending::Cancelled),
                Ok(payload) => state.assign(attempt, device, payload),
                Err(error) => state.scheduler.on_finished(device.node, attempt, Ending::Interrupted(error.detail)),
            }
        });
    }

    fn requeue(&self, state: &mut State, job: JobId, runs: Runs, mut cause: String) {
        let Some(live) = state.jobs.get_mut(&job) else { return };
        let settle = live.run.take().and_then(|run| run.report).map(|report| (report.node, report.attempt));
        let record = &mut live.record;
        report::shorten(&mut cause, CAUSE_BYTES);
        _ = writeln!(record.history, "oclave: attempt {} came to nothing: {cause}", runs.attempts);
        record.runs = runs;
        (record.job.state, record.job.started_at, record.job.devices) = (JobState::Queued, None, Vec::new());
        drop(self.store.write(vec![record.update()]));
        if let Some((node, attempt)) = settle {
            state.send(node, ToAgent::Settled(attempt));
        }
    }

    fn end(self: &Arc<Self>, state: &mut State, id: JobId, verdict: Verdict) {
        let Some(live) = state.jobs.get_mut(&id) else { return };
        let mut record = live.record.clone();
        let mut outputs = Vec::new();
        if let Some(report) = live.run.as_mut().and_then(|run| run.report.as_mut()) {
            (record.job.timings, record.job.rounds) = (Some(report.timings), std::mem::take(&mut report.rounds));
            for (name, layout, staged) in report.outputs.drain(..) {
                record.job.outputs.insert(name, Output { layout: layout.clone(), array: staged.id, values: None });
                outputs.push(Stored::new(staged, layout, record.owner, Some(id)));
            }
        }
        conclude(&mut record.job, verdict);
        let rows = [record.update()].into_iter().chain(outputs.iter().map(Stored::insert));
        let statements: Vec<_> = rows.chain(record.insert_log(live.log())).collect();
        let first_try = self.store.write(statements.clone());
        let dispatcher = self.clone();
        tokio::spawn(async move {
            if first_try.await.is_ok() || dispatcher.insist(id, statements).await {
                dispatcher.retire(record, &outputs);
            }
        });
    }

    /// Tries a failed write again for as long as its job is wanted. The node keeps the outcome meanwhile.
    async fn insist(&self, job: JobId, statements: Vec<Statement>) -> bool {
        while self.stopping.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE)).await.is_some()
            && self.state().jobs.contains_key(&job)
        {
            if self.store.write(statements.clone()).await.is_ok() {
                return true;
            }
        }
        false
    }

    /// The job's end is on disk, so everybody may know it.
    fn retire(&self, Record { mut job, .. }: Record, outputs: &[Stored]) {
        let Some(mut live) = self.state().jobs.remove(&job.id) else { return };
        let mut watchers = std::mem::take(&mut live.watchers);
        let report = live.run.take().and_then(|run| run.report);
        // Whoever hears of the end may delete the job's inputs at once.
        drop(live);
        if let Some(report) = report {
            self.state().send(report.node, ToAgent::Settled(report.attempt));
        }
        self.announce();
        watchers.retain(|watcher| !watcher.is_closed());
        if let Some(last) = watchers.pop() {
            show_values(&mut job, outputs);
            watchers.into_iter().for_each(|watcher| _ = watcher.send(job.clone()));
            _ = last.send(job);
        }
    }
}

impl State {
    fn assign(&mut self, attempt: Attempt, device: DeviceId, Payload { plan, inputs, .. }: Payload) {
        if self.scheduler.is_current(device.node, attempt)
            && let Some(live) = self.jobs.get(&attempt.job)
        {
            let assignment = Assignment { attempt, user: live.record.owner, device: device.index, plan, inputs };
            self.send(device.node, ToAgent::Run(Box::new(assignment)));
        }
    }
}

fn conclude(job: &mut Job, verdict: Verdict) {
    (job.state, job.error) = match verdict {
        Verdict::Succeeded => (JobState::Succeeded, None),
        Verdict::Failed(error) => (JobState::Failed, Some(error)),
        Verdict::Cancelled => (JobState::Cancelled, None),
    };
    let now = store::now();
    let since_submission = |time| job.submitted_at.duration_until(time).as_secs_f64().max(0.0);
    let (queued, total) = (since_submission(job.started_at.unwrap_or(now)), since_submission(now));
    job.timings = Some(Timings { queued, total, ..job.timings.unwrap_or_default() });
    job.finished_at = Some(now);
}
