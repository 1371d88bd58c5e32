use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, NodeId, Span, TokenId};

/// A machine that runs an agent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub online: bool,
    #[serde(flatten)]
    pub info: NodeInfo,
    /// An admin lets everyone use it although it cannot confine workers.
    pub allow_unconfined: bool,
    pub devices: u32,
    /// Null while it is offline.
    pub load: Option<HostLoad>,
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
}

/// What an agent says of its machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeInfo {
    pub labels: BTreeMap<String, String>,
    /// The agent's version.
    pub version: String,
    pub system: String,
    pub cores: u32,
    /// In bytes.
    pub memory: u64,
    /// Why it cannot confine workers. Such a node serves only admins unless `allow_unconfined` is set.
    pub unconfined: Option<String>,
    /// Drivers and devices that do not work, each with its reason.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostLoad {
    /// The share of the last second that the processors worked, from 0 to 1.
    pub cpu: f32,
    /// In bytes.
    pub memory_used: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeChange {
    pub allow_unconfined: Option<bool>,
}

/// A physical OpenCL device of a node.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Device {
    /// The node's name and the device's index there, such as `gpu-03/0`.
    pub id: String,
    pub node: String,
    pub online: bool,
    #[serde(flatten)]
    pub info: DeviceInfo,
    /// Null while it is offline.
    pub load: Option<DeviceLoad>,
    /// Whether anyone's job or program holds it.
    pub in_use: bool,
    /// That job, if the caller may see it.
    pub job: Option<JobId>,
    /// The programs that run on it, of those that the caller may see.
    pub programs: Vec<String>,
}

/// What an agent says of a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeviceInfo {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: DeviceType,
    pub vendor: String,
    pub platform: String,
    pub driver_version: String,
    pub opencl_version: String,
    pub compute_units: u32,
    /// In bytes.
    pub memory: u64,
    /// The largest single buffer, in bytes.
    pub largest_buffer: u64,
    pub extensions: Vec<String>,
    pub speed: Speed,
    /// Every property that the driver answers, by OpenCL's name. Listings leave it out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, serde_json::Value>,
}

super::words! {
    pub enum DeviceType {
        #[serde(alias = "GPU")]
        Gpu,
        #[serde(alias = "CPU")]
        Cpu,
        Accelerator,
        Custom,
    }
}

/// Measured when the agent first meets the device and its driver.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Speed {
    /// Single-precision operations a second.
    pub flops: f64,
    /// Bytes a second from the host to the device.
    pub upload: f64,
    /// Bytes a second from the device to the host.
    pub download: f64,
}

/// The last second of a device. What its driver does not tell is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeviceLoad {
    /// The share of the time that Oclave's kernels kept it busy, from 0 to 1.
    pub busy: f32,
    /// Bytes granted to Oclave's jobs and programs.
    pub memory_reserved: u64,
    /// Bytes in use by anyone.
    pub memory_used: Option<u64>,
    /// The share of the time that anyone kept it busy, from 0 to 1.
    pub utilisation: Option<f32>,
    /// In °C.
    pub temperature: Option<f32>,
    /// In watts.
    pub power: Option<f32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJoinToken {
    /// How many nodes may join with it; 1 by default.
    pub uses: Option<u32>,
    /// One hour by default.
    pub expires_in: Option<Span>,
}

/// A new join token with its text, which is shown only this once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JoinToken {
    pub id: TokenId,
    pub token: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// A join token that is neither used up nor expired.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OpenJoinToken {
    pub id: TokenId,
    /// The admin who made it.
    pub user: String,
    /// How many more nodes may join with it.
    pub uses: u32,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}
