use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ArrayId, JobId, Layout};

/// Typed, shaped, immutable data that the portal stores.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Array {
    pub id: ArrayId,
    #[serde(flatten)]
    pub layout: Layout,
    pub bytes: u64,
    /// The job whose output it is.
    pub job: Option<JobId>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

super::words! {
    /// How an array is written as a file; also that file's extension.
    #[derive(Default)]
    pub enum Format {
        #[default]
        Npy,
        Csv,
        Png,
        Raw,
        Json,
    }
}
