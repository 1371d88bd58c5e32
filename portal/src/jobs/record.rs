use bytes::Bytes;
use oclave_protocol::{
    ArrayId, Digest, JobId, Layout, UserId,
    api::{Job, JobState},
    limits,
    plan::{Keep, Plan},
    spec::JobSpec,
};
use serde::{Deserialize, Serialize};

use crate::{
    Caller, Result,
    arrays::Stored,
    scheduler::{Demand, Runs},
    store::{self, Statement, Store, Value, sql},
};

/// A job's row: enough to show it and to schedule it without reading its description.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub job: Job,
    pub owner: UserId,
    /// Of the description as it was sent.
    pub digest: Digest,
    pub demand: Demand,
    pub runs: Runs,
    pub inputs: Vec<ArrayId>,
    pub expected: Vec<Expected>,
    /// A line for each attempt that came to nothing; the log begins with them.
    pub history: String,
}

/// An output that the plan has.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Expected {
    pub name: String,
    /// Of the buffer.
    pub layout: Layout,
    pub keep: Keep,
}

impl Record {
    pub fn new(caller: &Caller, spec: &JobSpec, plan: &Plan, digest: Digest, inputs: Vec<ArrayId>) -> Self {
        let kernel = || plan.launches().next().map_or("job", |launch| &launch.kernel).to_owned();
        let job = Job {
            id: JobId(store::new_id()),
            name: spec.name.clone().unwrap_or_else(kernel),
            user: caller.user.name.clone(),
            state: JobState::Queued,
            reason: None,
            error: None,
            progress: None,
            devices: Vec::new(),
            priority: spec.priority,
            attempts: 0,
            submitted_at: store::now(),
            started_at: None,
            finished_at: None,
            timings: None,
            rounds: Default::default(),
            outputs: Default::default(),
        };
        let kept = plan.buffers.iter().filter(|buffer| buffer.keep != Keep::Nothing);
        let expected =
            kept.map(|b| Expected { name: b.name.clone(), layout: b.layout.clone(), keep: b.keep }).collect();
        let demand = Demand::new(spec, plan, caller.is_admin());
        Self { job, owner: caller.user.id, digest, demand, runs: Runs::default(), inputs, expected, history: "".into() }
    }

    pub async fn select(store: &Store, filter: Statement) -> Result<Vec<Self>> {
        let rows: Vec<(String,)> = store.all(sql!("SELECT record FROM jobs WHERE").then(filter)).await?;
        rows.iter().map(|(record,)| store::from_json(record)).collect()
    }

    pub fn insert(&self, key: Option<&str>, description: Bytes) -> Vec<Statement> {
        let Job { id, ref name, state, .. } = self.job;
        let insert = "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)";
        let inputs = self.inputs.iter().map(|&array| sql!("INSERT INTO inputs VALUES (?, ?)", id, array));
        let rows = [
            sql!(insert, id, self.owner, &name.to_lowercase(), state, key, Value::json(self)),
            sql!("INSERT INTO descriptions VALUES (?, ?)", id, description),
        ];
        rows.into_iter().chain(inputs).collect()
    }

    pub fn update(&self) -> Statement {
        sql!("UPDATE jobs SET state = ?, record = ? WHERE id = ?", self.job.state, Value::json(self), self.job.id)
    }

    pub fn insert_log(&self, log: String) -> Option<Statement> {
        let insert = "INSERT INTO logs VALUES (?, ?) ON CONFLICT DO NOTHING";
        (!log.is_empty()).then(|| sql!(insert, self.job.id, Bytes::from(log)))
    }
}

pub(crate) fn is_shown(layout: &Layout) -> bool {
    layout.elements() <= limits::SHOWN_ELEMENTS
}

/// Adds the values of small outputs, which the row does not repeat.
pub(crate) fn show_values(job: &mut Job, arrays: &[Stored]) {
    for output in job.outputs.values_mut().filter(|output| is_shown(&output.layout)) {
        let data = arrays.iter().find(|stored| stored.array.id == output.array).and_then(|stored| stored.data.as_ref());
        output.values = data.map(|data| output.layout.element.decode(data).collect());
    }
}
