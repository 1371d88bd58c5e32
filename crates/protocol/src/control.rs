//! The control plane: what agents and the portal say over gRPC. Agents dial out and present their
//! key as `authorization: Bearer KEY`, here and on the two HTTP routes that move large arrays.

mod codec;
mod slices;

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::{
    service::{control_client::ControlClient, control_server::Control, control_server::ControlServer},
    slices::*,
};
use crate::{
    ArrayId, Digest, JobId, Layout, NodeId, Secret, SliceId, UserId,
    api::{DeviceInfo, DeviceLoad, HostLoad, JobError, NodeInfo, Progress, Timings},
    plan::Plan,
};

#[allow(clippy::pedantic, reason = "generated")]
mod service {
    include!(concat!(env!("OUT_DIR"), "/oclave.Control.rs"));
}

/// Room for a job's inline values at their widest, with its small arrays.
pub const MESSAGE_BYTES: usize = 96 << 20;
/// Both ends send something at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// An end that hears nothing for this long gives the session up.
pub const SILENCE: Duration = Duration::from_secs(10);

/// Asking again with the same key is harmless, so that a lost reply does not waste the token.
#[derive(Debug, Serialize, Deserialize)]
pub struct JoinRequest {
    pub token: Secret,
    /// Chosen by the agent: the node's identity from now on.
    pub key: Secret,
    /// The portal adds a number if another node has it.
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Joined {
    pub node: NodeId,
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromAgent {
    /// A session's first message.
    Hello(Box<Hello>),
    /// The agent's heartbeat. The devices are in the order of [`Hello::devices`].
    Load { host: HostLoad, devices: Vec<DeviceLoad>, slices: Vec<SliceLoad> },
    /// `log` is what the job has printed since the last such message.
    Progress { attempt: Attempt, progress: Progress, log: String },
    /// The device is free again. Repeated in each session until [`ToAgent::Settled`].
    Finished { attempt: Attempt, outcome: Box<Outcome> },
    /// The answer to [`ToAgent::Open`]: knocks are now answered. The certificate is its workers', in DER.
    Opened { slice: SliceId, certificate: Bytes },
    /// Its workers are gone. Also the answer to [`ToAgent::End`], and to an order that cannot be met.
    Ended { slice: SliceId, reason: String },
    /// One of its workers died with its link still open. The slice lives on.
    WorkerFailed { slice: SliceId, reason: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// The answer to [`FromAgent::Hello`], with the node's name.
    Welcome(Joined),
    Heartbeat,
    /// Ignored if the agent already holds the attempt.
    Run(Box<Assignment>),
    /// Stops an attempt, which still reports its log and the frames that it saved.
    Cancel(Attempt),
    /// The outcome is stored, or is not wanted: the agent may forget it.
    Settled(Attempt),
    /// Ignored if the agent already holds the slice.
    Open(SliceOrder),
    /// Sets [`SliceOrder::started`].
    Start(SliceId),
    End {
        slice: SliceId,
        reason: String,
    },
    /// The agent dials [`relay_path`], and treats the stream as a connection that it has accepted.
    Relay {
        ticket: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// New at each start of the agent. Two live ones under one key mean a cloned disk.
    pub instance: u64,
    /// A new name for the node, if one was asked for.
    pub name: Option<String>,
    pub info: NodeInfo,
    pub devices: Vec<DeviceInfo>,
    /// The attempts that are running or not yet settled. Any other that the portal gave this node is lost.
    pub attempts: Vec<Attempt>,
    /// One for each of `devices`, as `oclave_link::Description` writes it. Only offers carry them.
    pub descriptions: Vec<Bytes>,
    /// Where it listens for knocks.
    pub addresses: Vec<SocketAddr>,
    /// The slices that it holds, each with its certificate. Any other that the portal gave this node has ended.
    pub slices: Vec<(SliceOrder, Bytes)>,
}

/// One run of a job, numbered from 1. Only the current one may report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    pub job: JobId,
    pub number: u32,
}

impl Attempt {
    /// `GET` here, with or without a `Range`, gives the raw bytes of one of the attempt's inputs.
    pub fn input_path(self, array: ArrayId) -> String {
        format!("/agent/v1/jobs/{}/attempts/{}/inputs/{array}", self.job, self.number)
    }

    /// `PUT` here stores the raw bytes of a large output, before the outcome names it as [`Data::Uploaded`].
    pub fn output_path(self, name: &str) -> String {
        format!("/agent/v1/jobs/{}/attempts/{}/outputs/{name}", self.job, self.number)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: Attempt,
    pub user: UserId,
    /// An index into [`Hello::devices`].
    pub device: usize,
    pub plan: Plan,
    /// Each array that the plan names, once.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub array: ArrayId,
    pub bytes: u64,
    pub digest: Digest,
    /// A small array comes along.
    pub data: Option<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// All of it, in place of what [`FromAgent::Progress`] has brought.
    pub log: String,
    pub timings: Timings,
    pub rounds: BTreeMap<String, u64>,
    /// After a failure or a cancel, the frames saved until then.
    pub outputs: Vec<Produced>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Succeeded,
    Failed(JobError),
    Cancelled,
    /// The node's fault, not the job's: it may run again.
    Interrupted(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Produced {
    pub name: String,
    pub layout: Layout,
    pub data: Data,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Data {
    Small(Bytes),
    /// Sent to [`Attempt::output_path`]. If the portal no longer has it, the attempt counts as interrupted.
    Uploaded,
}
