use std::time::Duration;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use oclave_protocol::{
    JobId,
    api::{Job, Page},
    limits::JOB_BYTES,
    spec::JobSpec,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    arrays::{File, Writing},
    extract::{Path, Query, collect},
};
use crate::{Caller, Error, Paging, Portal, Result, arrays::Download, jobs::JobFilter, limits};

pub(super) fn router() -> OpenApiRouter<Portal> {
    OpenApiRouter::new()
        .routes(routes!(list_jobs, submit_job))
        .routes(routes!(get_job, delete_job))
        .routes(routes!(cancel_job))
        .routes(routes!(get_description))
        .routes(routes!(get_log))
        .routes(routes!(download_output))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Patience {
    /// Holds the answer until the job ends or the slice is ready, for so many seconds at most; up to 3,600.
    pub wait: Option<f64>,
}

impl Patience {
    pub fn duration(&self) -> Result<Duration> {
        let wait = Duration::try_from_secs_f64(self.wait.unwrap_or(0.0)).ok().filter(|&wait| wait <= limits::WAIT);
        wait.ok_or_else(|| Error::invalid("wait", format!("expected from 0 to {} seconds", limits::WAIT.as_secs())))
    }
}

/// Lists your jobs, the newest first; for an admin, everyone's.
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(JobFilter, Paging), responses((status = OK, body = Page<Job>)))]
async fn list_jobs(
    State(portal): State<Portal>,
    caller: Caller,
    Query(filter): Query<JobFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Job>>> {
    portal.jobs.list(&caller, &filter, &paging).await.map(Json)
}

/// Submits a job. It is on disk before the answer is sent.
#[utoipa::path(post, path = "/jobs", tag = "jobs", request_body = JobSpec,
    params(Patience, ("Idempotency-Key" = Option<String>, Header, description = "Makes it safe to send the job again.")),
    responses((status = CREATED, body = Job)))]
async fn submit_job(
    State(portal): State<Portal>,
    caller: Caller,
    Query(patience): Query<Patience>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Job>)> {
    let key = headers.get("idempotency-key").map(|key| key.to_str()).transpose();
    let key = key.map_err(|_| Error::invalid("Idempotency-Key", "expected ASCII text"))?;
    let job = portal.jobs.submit(&caller, collect(body, JOB_BYTES).await?, key, patience.duration()?).await?;
    Ok((StatusCode::CREATED, Json(job)))
}

/// Reads a job.
#[utoipa::path(get, path = "/jobs/{id}", tag = "jobs", params(Patience), responses((status = OK, body = Job)))]
async fn get_job(
    State(portal): State<Portal>,
    caller: Caller,
    Path(id): Path<JobId>,
    Query(patience): Query<Patience>,
) -> Result<Json<Job>> {
    portal.jobs.get(&caller, id, patience.duration()?).await.map(Json)
}

/// Deletes a job that has ended, with its outputs and the uploads that only it reads.
#[utoipa::path(delete, path = "/jobs/{id}", tag = "jobs", responses((status = NO_CONTENT)))]
async fn delete_job(State(portal): State<Portal>, caller: Caller, Path(id): Path<JobId>) -> Result<StatusCode> {
    portal.jobs.delete(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Cancels a job. A running one ends when its node has stopped it.
#[utoipa::path(post, path = "/jobs/{id}/cancel", tag = "jobs", responses((status = OK, body = Job)))]
async fn cancel_job(State(portal): State<Portal>, caller: Caller, Path(id): Path<JobId>) -> Result<Json<Job>> {
    portal.jobs.cancel(&caller, id).await.map(Json)
}

/// Gives a job's description, which can be submitted again.
#[utoipa::path(get, path = "/jobs/{id}/description", tag = "jobs", responses((status = OK, body = JobSpec)))]
async fn get_description(State(portal): State<Portal>, caller: Caller, Path(id): Path<JobId>) -> Result<Json<JobSpec>> {
    portal.jobs.description(&caller, id).await.map(Json)
}

/// Gives the build log and the `printf` text so far.
#[utoipa::path(get, path = "/jobs/{id}/log", tag = "jobs", responses((status = OK, body = String)))]
async fn get_log(State(portal): State<Portal>, caller: Caller, Path(id): Path<JobId>) -> Result<String> {
    portal.jobs.log(&caller, id).await
}

/// Gives an output as a file.
#[utoipa::path(get, path = "/jobs/{id}/outputs/{name}", tag = "jobs", params(Writing),
    responses((status = OK, body = File, content_type = "application/octet-stream")))]
async fn download_output(
    State(portal): State<Portal>,
    caller: Caller,
    Path((id, name)): Path<(JobId, String)>,
    Query(writing): Query<Writing>,
) -> Result<Download> {
    let array = portal.jobs.output(&caller, id, &name).await?;
    portal.arrays.download(&caller, array, writing.format.unwrap_or_default()).await
}
