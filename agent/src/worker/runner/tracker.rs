use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use oclave_protocol::{
    api::Phase,
    plan::{Action, Plan},
};

use crate::{channel::Snapshot, lock};

/// How far the running job has got, for the thread that reports it.
#[derive(Clone, Default)]
pub struct Tracker(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    snapshot: Snapshot,
    /// When the snapshot's timings were last brought up to date; `None` between jobs.
    since: Option<Instant>,
    total: f64,
}

impl Tracker {
    pub fn begin(&self, plan: &Plan) {
        let loops = plan.all_steps().filter(|step| matches!(step.action, Action::Loop { .. }));
        let snapshot = Snapshot { rounds: loops.map(|step| (step.field.clone(), 0)).collect(), ..Snapshot::default() };
        let units = plan.steps.iter().map(|step| match &step.action {
            Action::Loop { repeat, .. } => 1.0 + repeat.count(&[]).unwrap_or(0) as f64,
            _ => 1.0,
        });
        *lock(&self.0) = State { snapshot, since: Some(Instant::now()), total: units.sum() };
    }

    /// The job's outermost steps and rounds, which are the units of its progress.
    pub fn total(&self) -> f64 {
        lock(&self.0).total
    }

    pub fn enter(&self, phase: Phase) {
        lock(&self.0).current().progress.phase = phase;
    }

    pub fn reach(&self, fraction: f32) {
        lock(&self.0).snapshot.progress.fraction = fraction;
    }

    pub fn count_round(&self, field: &str) {
        lock(&self.0).snapshot.rounds.get_mut(field).into_iter().for_each(|rounds| *rounds += 1);
    }

    /// The job cannot end during `report`, so a snapshot is never sent after its job's last.
    pub fn while_running(&self, report: impl FnOnce(Snapshot)) {
        let mut state = lock(&self.0);
        if state.since.is_some() {
            report(state.current().clone());
        }
    }

    pub fn end(&self) -> Snapshot {
        std::mem::take(std::mem::take(&mut *lock(&self.0)).current())
    }
}

impl State {
    fn current(&mut self) -> &mut Snapshot {
        if let Some(since) = &mut self.since {
            let now = Instant::now();
            *self.snapshot.timings.of(self.snapshot.progress.phase) +=
                (now - std::mem::replace(since, now)).as_secs_f64();
        }
        &mut self.snapshot
    }
}
