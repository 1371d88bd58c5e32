//! A link is a connection to a worker. Its client sends [`Request`]s, which the worker runs in order on
//! one device; the worker sends [`Notice`]s, but only those that the client needs.
//!
//! Requests are numbered from 1 in the order sent, and the client chooses all ids, so creating,
//! using and releasing an object never waits for the other end.

mod command;
mod description;
mod frame;
mod knock;
mod lane;
mod notice;
mod place;
mod program;
mod socket;
mod tls;

pub use command::*;
pub use description::{Description, ImageFormats};
pub use frame::{Link, Receiver, Sender};
pub use knock::{BadKnock, Knock, Lane, Purpose, tune};
pub use lane::MOST_LANES;
pub use notice::Notice;
pub use place::{PIECE_BYTES, Place};
pub use program::*;
pub use socket::{Socket, Spinner, WeakSocket};
pub use tls::Identity;

/// Changes whenever a message does: both ends of a link must have the same.
pub const VERSION: u32 = 1;

/// An OpenCL error code.
pub type Status = i32;
