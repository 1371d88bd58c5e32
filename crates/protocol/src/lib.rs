//! What Oclave's parts say to each other: the job description and its validation, the REST types
//! and the gRPC definitions. Nothing here does I/O.

pub mod api;
#[cfg(feature = "grpc")]
pub mod control;
pub mod limits;
pub mod plan;
pub mod spec;

mod element;
mod expr;
mod id;
mod invalid;
mod invitation;
mod layout;
mod number;
mod text;
mod units;

pub use element::{ConversionError, DoesNotFit, ElementType};
pub use expr::{Expr, ExprError};
pub use id::{ArrayId, Digest, JobId, NodeId, SliceId, TokenId, UserId};
pub use invalid::{Invalid, deserialize, from_json};
pub use invitation::{Invitation, Secret};
pub use layout::Layout;
pub use number::Number;
pub use text::quoted;
pub use units::{Size, Span};
