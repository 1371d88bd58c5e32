use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use axum::http::StatusCode;
use bytes::Bytes;
use oclave_protocol::{
    Digest, JobId, Size,
    api::{Job, Role},
    limits::JOB_BYTES,
};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    Jobs, Payload, Record,
    payload::{self, LONG_BYTES},
};
use crate::{Caller, Error, Result, dispatch::Watch, limits, store::sql};

/// Where submissions wait for each other.
pub(super) struct Gates {
    /// Two with one idempotency key must not both find it unused. Keys share these locks by their hash.
    keys: Vec<Mutex<()>>,
    hasher: RandomState,
    /// A long description takes many times its size while it is read.
    long: Mutex<()>,
}

impl Default for Gates {
    fn default() -> Self {
        Self { keys: (0..1024).map(|_| Mutex::new(())).collect(), hasher: RandomState::new(), long: Mutex::new(()) }
    }
}

impl Gates {
    async fn key(&self, key: &str) -> MutexGuard<'_, ()> {
        self.keys[self.hasher.hash_one(key) as usize % self.keys.len()].lock().await
    }
}

impl Jobs {
    /// Stores the job that `json` describes, and answers when it has ended or after `wait`.
    /// The same `key` and description give the same job again.
    pub async fn submit(&self, caller: &Caller, json: Bytes, key: Option<&str>, wait: Duration) -> Result<Job> {
        caller.require(Role::User)?;
        if json.len() > JOB_BYTES {
            let limit = Size(JOB_BYTES as u64);
            let detail = format!("the description is larger than the limit of {limit}; upload large values as arrays");
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        let digest = Digest::of(&json);
        let (id, watch) = match key {
            None => self.create(caller, json, digest, None).await?,
            Some(key) => {
                let _alone = self.gates.key(key).await;
                match self.by_key(caller, key, digest).await? {
                    Some(id) => (id, self.dispatcher.watch(caller, id)),
                    None => self.create(caller, json, digest, Some(key)).await?,
                }
            }
        };
        self.follow(caller, id, watch, wait).await
    }

    pub(crate) async fn with_key(&self, caller: &Caller, key: &str) -> Result<Option<Record>> {
        Ok(Record::select(&self.store, sql!("user_id = ? AND idempotency_key = ?", caller.user.id, key)).await?.pop())
    }

    async fn by_key(&self, caller: &Caller, key: &str, digest: Digest) -> Result<Option<JobId>> {
        let refuse = |detail| Err(Error::invalid("Idempotency-Key", detail));
        if !(1..=limits::LABEL_BYTES).contains(&key.len()) {
            return refuse(format!("an idempotency key has from 1 to {} bytes", limits::LABEL_BYTES));
        }
        match self.with_key(caller, key).await? {
            Some(other) if other.digest != digest => {
                refuse(format!("job {} has this key and another description; use a new key", other.job.id))
            }
            same => Ok(same.map(|record| record.job.id)),
        }
    }

    async fn create(
        &self,
        caller: &Caller,
        json: Bytes,
        digest: Digest,
        key: Option<&str>,
    ) -> Result<(JobId, Option<Watch>)> {
        let bytes = json.len();
        let turn = if bytes > LONG_BYTES { Some(self.gates.long.lock().await) } else { None };
        let spec = payload::parse(json.clone()).await?;
        let inputs = payload::inputs(&spec);
        let pin = self.arrays.pins.read(&inputs);
        let mut arrays = self.arrays.find(&inputs).await?;
        arrays.retain(|stored| caller.sees(stored.owner));
        let owner = caller.clone();
        let plan = move || {
            let payload = Payload::new(&spec, arrays, bytes)?;
            Ok((Record::new(&owner, &spec, &payload.plan, digest, inputs), payload))
        };
        let (record, payload) = payload::in_proportion(bytes, plan).await?;
        let pin = pin.map_err(|id| Error::conflict(format!("array {id} is being deleted; upload it again")))?;
        drop(turn);

        let (id, insert) = (record.job.id, record.insert(key, json));
        Ok((id, Some(self.dispatcher.submit(record, insert, payload, pin).await?)))
    }
}
