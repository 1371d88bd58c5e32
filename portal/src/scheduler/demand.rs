use oclave_protocol::{
    Expr,
    api::{Role, Speed, User},
    plan::{Action, Buffer, Contents, Keep, Plan, Step},
    spec::{JobSpec, Requirements},
};
use serde::{Deserialize, Serialize};

use super::Claim;

/// A guess, since nothing is known of a kernel before it is built. It only weighs computing against copying.
const OPERATIONS_PER_WORK_ITEM: f64 = 100.0;

/// What a job or a program asks of a device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Demand {
    pub requirements: Requirements,
    /// Whether an admin submitted it.
    pub trusted: bool,
    pub priority: i32,
    pub retries: u32,
    /// The bytes of all its buffers.
    pub memory: u64,
    /// The name and bytes of the largest.
    pub largest_buffer: (String, u64),
    pub work_items: u64,
    pub upload: u64,
    pub download: u64,
}

impl Demand {
    pub fn new(spec: &JobSpec, plan: &Plan, trusted: bool) -> Self {
        let bytes = |moves: fn(&&Buffer) -> bool| plan.buffers.iter().filter(moves).map(|b| b.layout.bytes()).sum();
        let largest = plan.buffers.iter().max_by_key(|buffer| buffer.layout.bytes());
        Self {
            requirements: spec.devices.clone(),
            trusted,
            priority: spec.priority,
            retries: spec.retries,
            memory: plan.memory(),
            largest_buffer: largest.map(|buffer| (buffer.name.clone(), buffer.layout.bytes())).unwrap_or_default(),
            work_items: work_items(&plan.steps),
            upload: bytes(|buffer| buffer.contents != Contents::Zeros),
            download: bytes(|buffer| buffer.keep != Keep::Nothing),
        }
    }

    pub fn of_program(requirements: Requirements, user: &User) -> Self {
        Self { requirements, trusted: user.role == Role::Admin, ..Self::default() }
    }

    pub(super) fn claim(&self) -> Claim {
        Claim { memory: self.reserved(), exclusive: self.requirements.exclusive }
    }

    /// The bytes of device memory to set aside.
    pub(super) fn reserved(&self) -> u64 {
        self.requirements.memory.map_or(self.memory, |size| size.0)
    }

    /// An estimate of the time that a device would take.
    pub(super) fn seconds(&self, speed: Speed) -> f64 {
        let work = self.work_items as f64 * OPERATIONS_PER_WORK_ITEM;
        let parts = [(work, speed.flops), (self.upload as f64, speed.upload), (self.download as f64, speed.download)];
        parts.iter().map(|(amount, rate)| amount / rate.max(1.0)).sum()
    }
}

/// A size that depends on a loop's index counts as in the first round.
fn work_items(steps: &[Step]) -> u64 {
    let count = |expr: &Expr| expr.count(&[0; oclave_protocol::limits::LOOP_DEPTH]).unwrap_or(1);
    let each = steps.iter().map(|step| match &step.action {
        Action::Launch(launch) => launch.global.iter().map(count).fold(1, u64::saturating_mul),
        Action::Loop { repeat, steps, .. } => count(repeat).saturating_mul(work_items(steps)),
        Action::Swap(..) | Action::Fill { .. } | Action::Save(_) => 0,
    });
    each.fold(0, u64::saturating_add)
}
