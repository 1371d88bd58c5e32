use serde::{Deserialize, Serialize};

use crate::{BuildFailure, ProgramId, ProgramInfo, Status};

/// What a worker tells its client. All that concerns a request comes before the `Done` that covers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// Every request up to this one has ended.
    Done {
        through: u64,
    },
    Failed {
        request: u64,
        status: Status,
    },
    /// The frame's payload is the bytes that a read asked for.
    Data {
        request: u64,
    },
    /// In nanoseconds of the device's own clock.
    Timed {
        request: u64,
        start: u64,
        end: u64,
    },
    /// The frame's payload is text from `printf`.
    Printed,
    Built(ProgramId, Result<Box<ProgramInfo>, BuildFailure>),
    /// The vendor's binary.
    Binary(ProgramId, Result<Vec<u8>, Status>),
}
