use std::{fmt, net::SocketAddr, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Secret, SliceId, Span, spec::Requirements, text::as_text};

/// The `Upgrade` header of a request for a relay.
pub const RELAY_PROTOCOL: &str = "oclave-link";

/// A device that a program may use.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    /// Such as `gpu-03/0`.
    pub id: String,
    /// The bytes that a slice of it may hold, if less than the whole was asked for.
    pub memory_limit: Option<u64>,
    /// The device as its own driver describes it, for Oclave's driver.
    pub description: Base64,
}

impl Offer {
    pub fn description(&self) -> &[u8] {
        &self.description.0
    }
}

/// Asks for the slices of one program.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSlices {
    /// What listings call the program.
    pub program: String,
    /// An offer's id, for one slice on standby there. Without it, `devices.count` slices wait to start together.
    pub device: Option<String>,
    #[serde(default)]
    pub devices: Requirements,
    /// The limit on running time; none by default.
    pub timeout: Option<Span>,
}

/// A program's part of one device.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Slice {
    pub id: SliceId,
    pub user: String,
    pub program: String,
    /// Such as `gpu-03/0`; null while it waits for any that suits.
    pub device: Option<String>,
    pub state: SliceState,
    /// Why it waits, or why it ended.
    pub reason: Option<String>,
    /// How many of its workers have died. The slice outlives them.
    pub worker_failures: u32,
    /// Why the last of them did.
    pub worker_failure: Option<String>,
    pub exclusive: bool,
    /// In bytes.
    pub memory_limit: Option<u64>,
    /// In bytes.
    pub memory_used: u64,
    pub traffic: Traffic,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// For its owner alone, from when its node is ready until it ends. Listings leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
}

super::words! {
    pub enum SliceState {
        /// Its workers may build programs. It occupies nothing.
        Standby,
        Waiting,
        Running,
        Ended,
    }
}

/// The bytes of buffers that have crossed a slice's links; commands and programs do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Traffic {
    pub to_device: u64,
    pub from_device: u64,
}

/// How to reach a slice's workers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Access {
    /// Where its node listens.
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<SocketAddr>,
    /// The workers' certificate, in DER.
    pub certificate: Base64,
    pub pass: Secret,
}

/// Bytes that travel as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Base64(pub Bytes);

impl fmt::Display for Base64 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&BASE64.encode(&self.0))
    }
}

impl FromStr for Base64 {
    type Err = base64::DecodeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        BASE64.decode(text).map(|bytes| Self(bytes.into()))
    }
}

as_text!(Base64, "bytes in base64", "T2NsYXZl");
