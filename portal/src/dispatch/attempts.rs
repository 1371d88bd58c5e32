//! What a node may say and ask about the attempts that it holds.

use oclave_protocol::{
    ArrayId, NodeId,
    api::Progress,
    control::{Attempt, Outcome, ToAgent},
    limits::{ARRAY_BYTES, LOG_BYTES},
    plan::Keep,
};

use super::{
    Dispatcher, State,
    jobs::Run,
    report::{self, Report},
};
use crate::{Error, Result, arrays::Staged, jobs::Record};

impl State {
    pub(super) fn on_progress(&mut self, node: NodeId, attempt: Attempt, progress: Progress, log: &str) {
        let Ok((_, run)) = self.attempt(node, attempt) else { return };
        run.progress = Progress { fraction: report::within(progress.fraction.into(), 1.0) as f32, ..progress };
        run.log += log;
        report::shorten(&mut run.log, LOG_BYTES);
    }

    pub(super) fn on_finished(&mut self, node: NodeId, attempt: Attempt, outcome: Outcome) {
        if let Ok((record, run)) = self.attempt(node, attempt) {
            let ending = Report::file(node, attempt, outcome, &record.expected, run);
            return self.scheduler.on_finished(node, attempt, ending);
        }
        let report = self.jobs.get(&attempt.job).and_then(|live| live.run.as_ref()?.report.as_ref());
        let being_stored = report.is_some_and(|report| (report.node, report.attempt) == (node, attempt));
        if !being_stored {
            self.send(node, ToAgent::Settled(attempt));
        }
        // The scheduler may know of a job that could not be stored.
        self.scheduler.on_finished(node, attempt, outcome.ending);
    }

    fn attempt(&mut self, node: NodeId, attempt: Attempt) -> Result<(&Record, &mut Run)> {
        let live = self.jobs.get_mut(&attempt.job).filter(|_| self.scheduler.is_current(node, attempt));
        let Attempt { job, number } = attempt;
        live.and_then(|live| Some((&live.record, &mut **live.run.as_mut()?)))
            .ok_or_else(|| Error::not_found(format!("this node does not hold attempt {number} of job {job}")))
    }
}

impl Dispatcher {
    pub fn check_input(&self, node: NodeId, attempt: Attempt, array: ArrayId) -> Result<()> {
        let is_input = self.state().attempt(node, attempt)?.0.inputs.contains(&array);
        is_input.then_some(()).ok_or_else(|| Error::not_found(format!("the job does not read array {array}")))
    }

    /// The most bytes that an output can have.
    pub fn output_limit(&self, node: NodeId, attempt: Attempt, name: &str) -> Result<u64> {
        let mut state = self.state();
        let expected = state.attempt(node, attempt)?.0.expected.iter().find(|expected| expected.name == name);
        let expected = expected.ok_or_else(|| Error::not_found(format!("the job has no output {name:?}")))?;
        Ok(if expected.keep == Keep::Frames { ARRAY_BYTES } else { expected.layout.bytes() })
    }

    pub fn add_upload(&self, node: NodeId, attempt: Attempt, name: String, staged: Staged) -> Result<()> {
        let replaced = self.state().attempt(node, attempt)?.1.uploads.insert(name, staged);
        drop(replaced);
        Ok(())
    }
}
