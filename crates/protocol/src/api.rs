//! The bodies of the REST API.

mod accounts;
mod arrays;
mod cluster;
mod jobs;
mod slices;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{accounts::*, arrays::*, cluster::*, jobs::*, slices::*};

/// One page of a listing.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page; null on the last.
    pub next: Option<String>,
}

/// An RFC 9457 problem document.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub status: u16,
    /// The status's usual name.
    pub title: String,
    /// What happened, to what, and what to do.
    pub detail: String,
    /// The field at fault, such as `steps[0].args[2]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// Declares an enum whose variants are snake-case words in JSON, SQL, URLs and on the command line.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident { $($variants:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name { $($variants)* }
    };
}
use words;
