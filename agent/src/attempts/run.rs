//! One attempt, from fetching its inputs to sending its outputs.

use std::{
    collections::BTreeMap,
    fs::File,
    os::{fd::AsFd, unix::fs::FileExt},
    time::Instant,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use itertools::Itertools;
use oclave_protocol::{
    Span,
    api::{ErrorCode, JobError, Phase},
    control::{Assignment, Data, Ending, FromAgent, Outcome, Produced},
    limits,
    plan::{Keep, Plan},
};

use super::{arrays, log::Log, stopper::Stopper};
use crate::{
    channel::{Order, Report, Snapshot},
    node::Node,
    worker::is_spooled,
    workers::{Death, Process},
};

pub fn run(node: &Node, assignment: &Assignment, stopper: &Stopper) -> Outcome {
    let mut run = Run { node, assignment, stopper, trace: Trace::default() };
    let started = Instant::now();
    let ending = run.execute(started);
    let executed = Instant::now();
    let (ending, outputs) = match ending.and_then(|ending| Ok((run.collect(&ending)?, ending))) {
        Ok((outputs, ending)) => (ending, outputs),
        Err(_) if stopper.is_cancelled() => (Ending::Cancelled, Vec::new()),
        Err(error) => (Ending::Interrupted(format!("{error:#}")), Vec::new()),
    };
    let Trace { snapshot: Snapshot { mut timings, rounds, .. }, log, fetch, .. } = run.trace;
    timings.fetch = fetch;
    timings.download += executed.elapsed().as_secs_f64();
    Outcome { ending, log: log.into_text(), timings, rounds, outputs }
}

struct Run<'a> {
    node: &'a Node,
    assignment: &'a Assignment,
    stopper: &'a Stopper,
    trace: Trace,
}

/// What one worker has made of the job.
#[derive(Default)]
struct Trace {
    /// Seconds until the worker had the job.
    fetch: f64,
    snapshot: Snapshot,
    log: Log,
    /// The outputs, by buffer.
    spools: BTreeMap<usize, File>,
    small: BTreeMap<usize, Bytes>,
}

impl Run<'_> {
    /// An error is the node's, not the job's.
    fn execute(&mut self, started: Instant) -> Result<Ending> {
        let &Assignment { attempt, user, device, ref plan, ref inputs } = self.assignment;
        let Node { client, attempts, workers, .. } = self.node;
        let large = inputs.iter().filter(|input| input.data.is_none());
        let files: Vec<_> =
            large.map(|input| attempts.arrays.open(client, attempt, user, input, self.stopper)).try_collect()?;

        let mut worker = workers.take(device, user).context("no worker starts")?;
        let (deadline, mut was_killed) = (Instant::now() + plan.timeout, false);
        loop {
            self.trace = Trace { fetch: started.elapsed().as_secs_f64(), ..Trace::default() };
            for index in plan.buffers.iter().positions(is_spooled) {
                self.trace.spools.insert(index, tempfile::tempfile_in(&attempts.spool)?);
            }
            let channel = worker.process.channel.clone();
            return match self.stopper.guard(channel, || self.supervise(&mut worker.process, &files, deadline)) {
                (_, true) => Ok(Ending::Cancelled),
                (Ok(result), _) => {
                    workers.put_back(device, user, worker);
                    Ok(match result {
                        Ok(()) => Ending::Succeeded,
                        Err(error) if error.code == ErrorCode::NodeFailed => Ending::Interrupted(error.message),
                        Err(error) => Ending::Failed(error),
                    })
                }
                // An earlier job may have left it damaged, or taken the node's memory: this one must not fail for that.
                (Err(death), _) if (worker.is_used && death.is_crash()) || (death == Death::Killed && !was_killed) => {
                    was_killed |= death == Death::Killed;
                    drop(worker);
                    worker = workers.fresh(device, user).context("no worker starts")?;
                    continue;
                }
                (Err(death), _) => Ok(explain(&death, plan, self.trace.snapshot.progress.phase)),
            };
        }
    }

    fn supervise(
        &mut self,
        worker: &mut Process,
        inputs: &[File],
        deadline: Instant,
    ) -> Result<Result<(), JobError>, Death> {
        let Assignment { attempt, plan, .. } = self.assignment;
        let Trace { snapshot, log, spools, small, .. } = &mut self.trace;
        let named = self.assignment.inputs.iter().map(|input| (input.array, input.data.clone())).collect();
        let files: Vec<_> = inputs.iter().chain(spools.values()).map(File::as_fd).collect();
        // If it has died, the wait for its reports says how.
        let _ = worker.channel.send_with_files(&Order::Run { plan: Box::new(plan.clone()), inputs: named }, &files);
        let mut told = None;
        loop {
            match worker.next(Some(deadline))? {
                Report::Printed(text) => log.add(&text),
                Report::Running(latest) => {
                    let (progress, log) = (latest.progress, log.news());
                    *snapshot = latest;
                    if told.replace(progress) != Some(progress) || !log.is_empty() {
                        self.node.tell(FromAgent::Progress { attempt: *attempt, progress, log });
                    }
                }
                Report::Entered(phase) => snapshot.progress.phase = phase,
                Report::Finished { snapshot: last, result, small: outputs } => {
                    (*snapshot, *small) = (last, outputs);
                    return Ok(result);
                }
                _ => return Err(worker.stop()),
            }
        }
    }

    /// After a success all outputs; after a failure or a cancel, the frames that were saved whole.
    fn collect(&mut self, ending: &Ending) -> Result<Vec<Produced>> {
        let Assignment { attempt, plan, .. } = self.assignment;
        let mut outputs = Vec::new();
        for (index, buffer) in plan.buffers.iter().enumerate() {
            let spool = self.trace.spools.get(&index);
            let layout = match (buffer.keep, ending, spool) {
                (Keep::Final, Ending::Succeeded, _) => buffer.layout.clone(),
                (Keep::Frames, Ending::Succeeded | Ending::Failed(_) | Ending::Cancelled, Some(spool)) => {
                    buffer.layout.stacked(spool.metadata()?.len() / buffer.layout.bytes())
                }
                _ => continue,
            };
            let data = match spool {
                None => Data::Small(self.trace.small.remove(&index).context("the worker lost an output")?),
                Some(spool) if layout.bytes() <= limits::SMALL_ARRAY_BYTES => {
                    let mut bytes = vec![0; layout.bytes() as usize];
                    spool.read_exact_at(&mut bytes, 0)?;
                    Data::Small(bytes.into())
                }
                Some(spool) => {
                    spool.set_len(layout.bytes())?;
                    arrays::send(&self.node.client, &attempt.output_path(&buffer.name), spool, self.stopper)
                        .with_context(|| format!("cannot send the output \"{}\"", buffer.name))?;
                    Data::Uploaded
                }
            };
            outputs.push(Produced { name: buffer.name.clone(), layout, data });
        }
        Ok(outputs)
    }
}

fn explain(death: &Death, plan: &Plan, phase: Phase) -> Ending {
    let kernels = plan.launches().map(|launch| &launch.kernel).unique().take(5).join(" or ");
    let (code, message) = match (death, phase) {
        (Death::Overdue, _) => (
            ErrorCode::TimedOut,
            format!("the job ran past its time limit of {}; raise timeout if it needs more", Span(plan.timeout)),
        ),
        (Death::Crashed(cause), Phase::Build) => (ErrorCode::BuildFailed, format!("the compiler crashed: {cause}")),
        (Death::Crashed(cause), Phase::Kernels | Phase::Download) => {
            (ErrorCode::Crashed, format!("the kernel {kernels} crashed: {cause}; look for an index outside a buffer"))
        }
        (Death::Killed, _) => (
            ErrorCode::OutOfMemory,
            "its worker was killed twice, most likely because the node ran out of memory".to_owned(),
        ),
        _ => return Ending::Interrupted(format!("its worker stopped: {death}")),
    };
    Ending::Failed(JobError::new(code, message))
}
