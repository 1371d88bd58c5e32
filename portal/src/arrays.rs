//! Stored arrays: small ones in the database, large ones in files.

mod download;
mod files;
mod pins;
mod rows;
mod upload;

use std::sync::Arc;

use axum::http::StatusCode;
use oclave_protocol::{
    ArrayId,
    api::{Array, Page, Role},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::{download::Download, upload::Life};
pub(crate) use self::{
    files::{Files, Staged},
    pins::{Pin, Pins},
    rows::Stored,
};
use crate::{
    Caller, Error, Paging, Result, limits,
    store::{Statement, Store, sql},
};

/// Uploads and conversions at once. Each holds a thread and a few MiB.
const TRANSFERS: usize = 64;

#[derive(Clone)]
pub struct Arrays {
    store: Store,
    files: Files,
    pub(crate) pins: Pins,
    transfers: Arc<Semaphore>,
}

impl Arrays {
    pub(crate) async fn open(store: Store, files: Files) -> Result<Self> {
        let arrays = Self { store, files, pins: Pins::default(), transfers: Arc::new(Semaphore::new(TRANSFERS)) };
        let large = arrays.ids(sql!("SELECT id FROM arrays WHERE data IS NULL")).await?;
        arrays.files.keep_only(&large.into_iter().collect())?;
        Ok(arrays)
    }

    /// The newest first.
    pub async fn list(&self, caller: &Caller, paging: &Paging) -> Result<Page<Array>> {
        caller.require(Role::User)?;
        let filter = sql!("TRUE").and("user_id = ?", caller.scope()).and("id < ?", paging.cursor::<ArrayId>()?);
        let stored = self.select(false, filter.then(sql!("ORDER BY id DESC LIMIT ?", paging.fetch()?))).await?;
        paging.page(stored.into_iter().map(|stored| stored.array), |array| array.id)
    }

    pub async fn get(&self, caller: &Caller, id: ArrayId) -> Result<Array> {
        Ok(self.visible(caller, id).await?.array)
    }

    pub async fn delete(&self, caller: &Caller, id: ArrayId) -> Result<()> {
        if let Some(job) = self.get(caller, id).await?.job {
            return Err(Error::conflict(format!("array {id} is an output of job {job}; delete that job instead")));
        }
        self.remove(vec![id], sql!("DELETE FROM arrays WHERE id = ?", id)).await
    }

    /// Deletes those of a deleted job's `inputs` that were uploaded for a job, and that no other job reads.
    pub(crate) async fn release(&self, inputs: Vec<ArrayId>) -> Result<()> {
        let unread = "SELECT array_id FROM job_uploads u
            WHERE array_id = ? AND NOT EXISTS (SELECT 1 FROM inputs WHERE inputs.array_id = u.array_id)";
        for input in inputs {
            if let Some(id) = self.ids(sql!(unread, input)).await?.pop() {
                match self.remove(vec![id], sql!("DELETE FROM arrays WHERE id = ?", id)).await {
                    // A job that is being submitted reads it.
                    Err(error) if error.status == StatusCode::CONFLICT => {}
                    removed => removed?,
                }
            }
        }
        Ok(())
    }

    /// Runs `delete`, which takes away the rows of `ids`, unless a job needs one of them.
    pub(crate) async fn remove(&self, ids: Vec<ArrayId>, delete: Statement) -> Result<()> {
        let needed = |id| format!("a queued or running job reads array {id}; wait for that job, or cancel it");
        let _doomed = self.pins.doom(&ids).map_err(|id| Error::conflict(needed(id)))?;
        self.store.write(vec![delete]).await?;
        let files = self.files.clone();
        Ok(tokio::task::spawn_blocking(move || ids.into_iter().for_each(|id| files.remove(id))).await?)
    }

    async fn visible(&self, caller: &Caller, id: ArrayId) -> Result<Stored> {
        caller.require(Role::User)?;
        self.find(&[id]).await?.pop().filter(|stored| caller.sees(stored.owner)).ok_or_else(|| missing(id))
    }

    async fn transfer(&self) -> Result<OwnedSemaphorePermit> {
        let crowded = |_| Error::new(StatusCode::TOO_MANY_REQUESTS, "too many arrays are on their way; try again soon");
        let turn = tokio::time::timeout(limits::STALL_TIME, self.transfers.clone().acquire_owned());
        turn.await.map_err(crowded)?.map_err(Error::internal)
    }
}

fn missing(id: ArrayId) -> Error {
    Error::not_found(format!("you have no array {id}"))
}

impl From<oclave_arrays::Error> for Error {
    fn from(error: oclave_arrays::Error) -> Self {
        match error {
            oclave_arrays::Error::Invalid(detail) => Self::invalid("", detail),
            oclave_arrays::Error::TooLarge(detail) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail),
            oclave_arrays::Error::Io(error) => error.into(),
        }
    }
}
