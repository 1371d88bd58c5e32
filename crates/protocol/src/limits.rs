//! The limits on a job and its data. `docs/jobs.md` states them.

use std::time::Duration;

/// A job description, as JSON.
pub const JOB_BYTES: usize = 8 << 20;
pub const ARRAY_BYTES: u64 = 64 << 30;
pub const AXES: usize = 16;
pub const BUFFERS: usize = 256;
pub const HEADERS: usize = 256;
pub const PARAMS: usize = 1024;
/// Steps as written, however often loops run them.
pub const STEPS: usize = 10_000;
pub const ARGUMENTS: usize = 256;
pub const LOOP_DEPTH: usize = 16;
pub const EXPRESSION_BYTES: usize = 1000;
pub const EXPRESSION_DEPTH: usize = 32;
pub const OPTIONS_BYTES: usize = 16 << 10;
/// Names of params, buffers and loop indices.
pub const IDENTIFIER_BYTES: usize = 64;
/// Names of jobs, kernels and files.
pub const NAME_BYTES: usize = 200;
/// Labels, and extensions, that a job asks of a device.
pub const REQUIREMENTS: usize = 64;
/// Devices that a program asks for by number.
pub const DEVICES: usize = 1024;
pub const PRIORITY: i32 = 100;
pub const RETRIES: u32 = 10;
pub const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
pub const TIMEOUT: Duration = Duration::from_hours(30 * 24);
/// A longer log keeps its beginning and its end.
pub const LOG_BYTES: usize = 1 << 20;
/// Arrays up to this size travel inside messages and live in the database.
pub const SMALL_ARRAY_BYTES: u64 = 64 << 10;
/// Outputs of up to this many elements come with their values.
pub const SHOWN_ELEMENTS: u64 = 4096;
