use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ArrayId, JobId, Layout, Number};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    /// As given, or else the name of its first kernel.
    pub name: String,
    pub user: String,
    pub state: JobState,
    /// Why it waits.
    pub reason: Option<String>,
    /// Why it failed.
    pub error: Option<JobError>,
    /// How far it is, while it runs.
    pub progress: Option<Progress>,
    /// Where it runs or ran, such as `gpu-03/0`.
    pub devices: Vec<String>,
    pub priority: i32,
    /// How many runs have started.
    pub attempts: u32,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Known once it has ended.
    pub timings: Option<Timings>,
    /// The rounds that each loop ran in all, by its field, such as `steps[0]`.
    pub rounds: BTreeMap<String, u64>,
    pub outputs: BTreeMap<String, Output>,
}

super::words! {
    pub enum JobState {
        Queued,
        Running,
        Succeeded,
        Failed,
        Cancelled,
    }
}

impl JobState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct JobError {
    pub code: ErrorCode,
    pub message: String,
}

impl JobError {
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string() }
    }
}

super::words! {
    pub enum ErrorCode {
        /// The compiler refused the source or its options.
        BuildFailed,
        /// The program has no such kernel, or an argument does not suit its parameter.
        BadArgument,
        /// The device cannot run that range or work-group.
        BadWorkSize,
        /// An expression has no value, or a value does not fit its type.
        BadValue,
        OutOfMemory,
        /// An output grew past the limit on arrays.
        OutputTooLarge,
        /// A kernel brought its worker or the device's context down.
        Crashed,
        TimedOut,
        /// The node could not run the job, or was lost each time it tried.
        NodeFailed,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub phase: Phase,
    /// Of the steps, from 0 to 1.
    pub fraction: f32,
}

super::words! {
    /// What a running job is doing.
    #[derive(Default)]
    pub enum Phase {
        /// The node fetches the inputs and readies a worker.
        #[default]
        Fetch,
        Build,
        /// The inputs go to the device.
        Upload,
        Kernels,
        /// The outputs go from the device to the portal.
        Download,
    }
}

/// Where a job's time went, in seconds. A node reports the phases; the portal adds `queued` and `total`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timings {
    pub queued: f64,
    pub fetch: f64,
    pub build: f64,
    pub upload: f64,
    pub kernels: f64,
    pub download: f64,
    /// From submission to the end.
    pub total: f64,
}

impl Timings {
    pub fn of(&mut self, phase: Phase) -> &mut f64 {
        match phase {
            Phase::Fetch => &mut self.fetch,
            Phase::Build => &mut self.build,
            Phase::Upload => &mut self.upload,
            Phase::Kernels => &mut self.kernels,
            Phase::Download => &mut self.download,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Output {
    #[serde(flatten)]
    pub layout: Layout,
    pub array: ArrayId,
    /// Flat, with two numbers for a complex element. Outputs of more than 4,096 elements and listings omit it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<Number>>,
}
