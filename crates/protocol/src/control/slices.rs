//! Programs' slices. The agent is their source of truth: it keeps them through a lost session, and names them all
//! in its next hello.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Secret, SliceId, UserId};

/// The agent ends a slice whose first tether has not come this long after its order.
pub const TETHER_TIME: Duration = Duration::from_secs(20);

/// `GET` here, with `Upgrade`, gives the node's end of a relayed connection.
pub fn relay_path(ticket: u64) -> String {
    format!("/agent/v1/relays/{ticket}")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SliceOrder {
    pub id: SliceId,
    pub user: UserId,
    pub program: String,
    /// An index into [`Hello::devices`](super::Hello::devices).
    pub device: usize,
    /// Knocks prove it, and links show it, as the bytes of its text.
    pub pass: Secret,
    /// The most that its workers may hold together, in bytes.
    pub memory: Option<u64>,
    pub exclusive: bool,
    /// Counted by the agent, from the start.
    pub timeout: Option<Duration>,
    /// Until it has started, its workers only build. Other commands wait, since a program may hear of the start
    /// before its node does.
    pub started: bool,
    /// Kept for the portal.
    pub created_at: Timestamp,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SliceLoad {
    pub id: SliceId,
    /// What its workers hold now.
    pub memory: u64,
    /// From the node to the program, in all.
    pub sent: u64,
    /// From the program to the node, in all.
    pub received: u64,
}
