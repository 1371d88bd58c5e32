//! What a node needs to run a job, made from its description.

use bytes::Bytes;
use itertools::Itertools;
use oclave_protocol::{
    ArrayId, JobId,
    control::Input,
    plan::{Contents, Plan},
    spec::JobSpec,
};

use crate::{
    Error, Result,
    arrays::{Arrays, Stored},
    store::{Store, sql},
};

/// A longer description takes long enough to read that it would hold up other requests.
pub(super) const LONG_BYTES: usize = 64 << 10;
/// Roughly the bytes that a plan takes in memory for each byte of its JSON.
const GROWTH: usize = 8;

pub(crate) struct Payload {
    pub plan: Plan,
    pub inputs: Vec<Input>,
    /// An estimate of the memory that it takes.
    pub bytes: usize,
}

impl Payload {
    /// Plans a stored job again.
    pub async fn load(store: &Store, arrays: &Arrays, id: JobId) -> Result<Self> {
        let spec = description(store, id).await?.ok_or_else(|| Error::internal(format_args!("job {id} is gone")))?;
        let inputs = arrays.find(&inputs(&spec)).await?;
        tokio::task::spawn_blocking(move || Self::new(&spec, inputs, 0)).await?
    }

    pub(super) fn new(spec: &JobSpec, arrays: Vec<Stored>, json_bytes: usize) -> Result<Self> {
        let layout = |id| arrays.iter().find(|stored| stored.array.id == id).map(|stored| stored.array.layout.clone());
        let plan = spec.plan(&layout)?;
        let input = |Stored { array, digest, data, .. }| Input { array: array.id, bytes: array.bytes, digest, data };
        let inputs: Vec<_> = arrays.into_iter().map(input).collect();
        let inline = plan.buffers.iter().filter_map(|buffer| match &buffer.contents {
            Contents::Bytes(bytes) => Some(bytes),
            _ => None,
        });
        let data: usize = inline.chain(inputs.iter().flat_map(|input| &input.data)).map(Bytes::len).sum();
        Ok(Self { plan, inputs, bytes: data + GROWTH * json_bytes })
    }
}

/// Each array that the job reads, once. Too many buffers are for the plan to refuse.
pub(super) fn inputs(spec: &JobSpec) -> Vec<ArrayId> {
    spec.arrays().unique().take(oclave_protocol::limits::BUFFERS).collect()
}

pub(super) async fn description(store: &Store, id: JobId) -> Result<Option<JobSpec>> {
    let row: Option<(Vec<u8>,)> = store.one(sql!("SELECT json FROM descriptions WHERE job_id = ?", id)).await?;
    let Some((json,)) = row else { return Ok(None) };
    parse(json.into()).await.map(Some)
}

pub(super) async fn parse(json: Bytes) -> Result<JobSpec> {
    in_proportion(json.len(), move || Ok(oclave_protocol::from_json(&json)?)).await
}

/// Does work on a description of so many bytes: here if it is short, else on a blocking thread.
pub(super) async fn in_proportion<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= LONG_BYTES { work() } else { tokio::task::spawn_blocking(work).await? }
}
