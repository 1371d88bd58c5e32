//! The portal's own limits, beside those on a job in [`oclave_protocol::limits`]. `docs/rest.md` states them.

use std::time::Duration;

/// A JSON body other than a job's description.
pub const BODY_BYTES: usize = 64 << 10;
pub const DEFAULT_PAGE: u32 = 100;
pub const PAGE: u32 = 1000;
/// How long `wait` holds an answer.
pub const WAIT: Duration = Duration::from_hours(1);
/// Queued and running jobs, of all users together.
pub const LIVE_JOBS: usize = 1_000_000;
/// Slices in any state but ended, of one user.
pub const SLICES_PER_USER: usize = 1024;
pub const RELAYS_PER_SLICE: usize = 256;
/// How many ended slices are remembered, of all users together.
pub const ENDED_SLICES: usize = 1000;
/// How often a job runs again after a node lost or interrupted it.
pub const LOST_RUNS: u32 = 5;
/// Names of users and nodes.
pub const NAME_BYTES: usize = 64;
/// Names of tokens, and idempotency keys.
pub const LABEL_BYTES: usize = 200;
pub const TOKEN_LIFE: Duration = Duration::from_hours(10 * 365 * 24);
pub const DEVICES_PER_NODE: usize = 256;
/// All that a node says of itself and its devices, as JSON.
pub const INVENTORY_BYTES: usize = 4 << 20;
/// For a connection's first request, and for the headers of each later one.
pub const HEADER_TIME: Duration = Duration::from_secs(30);
/// For the next piece of a body.
pub const STALL_TIME: Duration = Duration::from_secs(60);
