//! Runs a job's plan on the runtime.

mod arguments;
mod buffers;
mod programs;
mod ranges;
mod tracker;

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use bytes::Bytes;
use oclave_link::Watch;
use oclave_protocol::{
    ArrayId, Expr,
    api::{ErrorCode, JobError, Phase},
    plan::{Action, Keep, Launch, Plan, Step},
};
use oclave_runtime::{Device, Failure, Order, Progress, Queue, Work};
use opencl3::error_codes::*;

use self::{
    arguments::Binding,
    buffers::{Buffers, Files},
    programs::{Built, Programs},
};
pub use self::{buffers::is_spooled, tracker::Tracker};
use super::{Agent, cl, server::Limits};
use crate::channel::Report;

/// How often, at most, the device is asked how far the steps have got.
const PROGRESS_MARKS: f64 = 100.0;

pub struct Runner {
    device: Device,
    limits: Limits,
    programs: Programs,
}

impl Runner {
    pub fn new(device: Device, limits: Limits) -> Self {
        Self { programs: Programs::new(device.clone()), device, limits }
    }

    /// An error is the worker's own; the job's are in the report.
    pub(super) fn run(&mut self, plan: &Plan, inputs: Vec<(ArrayId, Option<Bytes>)>, agent: &Agent) -> Result<Report> {
        let files = Files::receive(plan, inputs, &agent.channel)?;
        agent.job.begin(plan);
        let queue = Queue::new(self.device.clone(), Order::Sequential);
        let (small, result) = match self.execute(plan, &files, &queue, agent) {
            Ok(small) => (small, Ok(())),
            Err(error) => (BTreeMap::new(), Err(error)),
        };
        // A job that failed midway must not leave its kernels to run into the next.
        let _ = queue.finish();
        Ok(Report::Finished { snapshot: agent.job.end(), result, small })
    }

    fn execute(
        &mut self,
        plan: &Plan,
        files: &Files,
        queue: &Queue,
        agent: &Agent,
    ) -> Result<BTreeMap<usize, Bytes>, JobError> {
        agent.job.enter(Phase::Build);
        agent.tell(&Report::Entered(Phase::Build));
        let built = self.programs.get(plan, |log| agent.print(format!("{log}\n").as_bytes()))?;
        let mut bindings = HashMap::new();
        for step in plan.all_steps() {
            if let Action::Launch(launch) = &step.action {
                bindings.insert(step.field.as_str(), Binding::new(&step.field, launch, plan, built)?);
            }
        }

        agent.job.enter(Phase::Upload);
        let buffers = Buffers::upload(plan, files, queue)?;

        agent.job.enter(Phase::Kernels);
        agent.tell(&Report::Entered(Phase::Kernels));
        let limits = &self.limits;
        let mut job =
            Job { plan, built, bindings, limits, buffers, queue, tracker: &agent.job, rounds: Vec::new(), done: 0.0 };
        job.steps(&plan.steps)?;
        queue.finish().map_err(failed)?;

        agent.job.enter(Phase::Download);
        let mut small = BTreeMap::new();
        for index in (0..plan.buffers.len()).filter(|&index| plan.buffers[index].keep == Keep::Final) {
            small.extend(job.buffers.keep(index)?.map(|bytes| (index, bytes)));
        }
        Ok(small)
    }
}

struct Job<'a> {
    plan: &'a Plan,
    built: &'a Built,
    /// By the launch's field.
    bindings: HashMap<&'a str, Binding<'a>>,
    limits: &'a Limits,
    buffers: Buffers<'a>,
    queue: &'a Queue,
    tracker: &'a Tracker,
    /// The round of each loop around the current step.
    rounds: Vec<u64>,
    /// The outermost steps and rounds that have been enqueued.
    done: f64,
}

impl Job<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<(), JobError> {
        for Step { field, action } in steps {
            match action {
                Action::Launch(launch) => self.launch(field, launch)?,
                Action::Loop { repeat, condition, steps } => self.repeat(field, repeat, *condition, steps)?,
                Action::Swap(one, other) => self.buffers.swap(*one, *other),
                Action::Fill { buffer, value } => {
                    let element = self.plan.buffers[*buffer].layout.element;
                    let pattern = arguments::encode(value, element, &self.rounds);
                    self.buffers.fill(*buffer, pattern.map_err(|error| bad_value(&format!("{field}.value"), error))?);
                }
                Action::Save(buffer) => drop(self.buffers.keep(*buffer)?),
            }
            if self.rounds.is_empty() {
                self.advance();
            }
        }
        Ok(())
    }

    fn launch(&mut self, field: &str, launch: &Launch) -> Result<(), JobError> {
        let binding = &self.bindings[field];
        let Some(range) = ranges::range(field, launch, binding.info, self.plan, self.limits, &self.rounds)? else {
            return Ok(());
        };
        let arguments = binding.arguments(&self.buffers, self.limits, &self.rounds)?;
        let program = self.built.program.clone();
        // Otherwise a later kernel's crash could take this one's text with it, just when it is most wanted.
        let prints = program.info().prints;
        self.queue.enqueue(Work::Launch { program, kernel: binding.kernel, range, arguments }, &[], Watch::Nothing);
        if prints { self.queue.finish() } else { self.queue.take_failure() }.map_err(failed)
    }

    fn repeat(&mut self, field: &str, repeat: &Expr, condition: Option<usize>, steps: &[Step]) -> Result<(), JobError> {
        let count = repeat.count(&self.rounds).map_err(|error| bad_value(&format!("{field}.repeat"), error))?;
        for round in 0..count {
            self.rounds.push(round);
            self.steps(steps)?;
            self.rounds.pop();
            self.tracker.count_round(field);
            if self.rounds.is_empty() {
                self.advance();
            }
            if condition.map(|buffer| self.buffers.starts_with_zero(buffer)).transpose()? == Some(true) {
                break;
            }
        }
        Ok(())
    }

    /// Steps are enqueued far ahead of the device, so progress moves only when the device gets here.
    fn advance(&mut self) {
        let total = self.tracker.total();
        let mark = |done: f64| (done / total * PROGRESS_MARKS).floor();
        self.done += 1.0;
        if mark(self.done) > mark(self.done - 1.0) && self.done < total {
            let (tracker, fraction) = (self.tracker.clone(), (self.done / total) as f32);
            self.queue.marker(&[], Watch::End).when(Progress::Ended, move |_| tracker.reach(fraction));
        }
    }
}

fn bad_value(field: &str, error: impl std::fmt::Display) -> JobError {
    JobError::new(ErrorCode::BadValue, format!("{field}: {error}"))
}

/// What the checks before a launch cannot foresee.
fn failed(failure: Failure) -> JobError {
    let Failure::Status(status) = failure else { return JobError::new(ErrorCode::Crashed, failure) };
    let (code, message) = match status {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => (
            ErrorCode::OutOfMemory,
            "the device has too little free memory for the buffers; is something else using it?",
        ),
        CL_INVALID_WORK_GROUP_SIZE
        | CL_INVALID_WORK_ITEM_SIZE
        | CL_INVALID_GLOBAL_WORK_SIZE
        | CL_INVALID_GLOBAL_OFFSET => (ErrorCode::BadWorkSize, "the device refused a launch's global, local or offset"),
        CL_OUT_OF_RESOURCES => (
            ErrorCode::OutOfMemory,
            "a kernel needs more registers, or more private, local or constant memory, than the device has; try a smaller local",
        ),
        _ => (ErrorCode::BadArgument, "the device refused a step"),
    };
    JobError::new(code, format!("{message} ({})", cl::describe(status)))
}
