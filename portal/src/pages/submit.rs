//! The form that submits a job.

mod posted;

use std::time::Duration;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Query, Request, State},
    response::{IntoResponse, Response},
};
use oclave_protocol::{
    ArrayId, JobId,
    api::{Role, User},
    limits::BUFFERS,
};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use self::posted::Posted;
use super::{Section, description::Draft, filters, job::page_of, session::Visitor};
use crate::{Caller, Error, Portal, Result, arrays::Life};

#[derive(Template, WebTemplate)]
#[template(path = "jobs/new.html")]
struct NewJob {
    user: User,
    /// Tells one showing of the form from another.
    nonce: u64,
    draft: Draft,
    refusal: Option<Error>,
}

impl NewJob {
    const SECTION: Section = Section::Jobs;

    fn new(caller: Caller, draft: Draft, refusal: Option<Error>) -> Self {
        Self { user: caller.user, nonce: rand::random(), draft, refusal }
    }

    /// The name of the text box that the refusal is about.
    fn faulty_part(&self) -> Option<&str> {
        match self.refusal.as_ref()?.field.as_deref()? {
            "source" => Some("source"),
            field if field.ends_with(".file") => None,
            _ => Some("description"),
        }
    }
}

#[derive(Deserialize)]
pub struct Start {
    from: Option<JobId>,
}

pub async fn form(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Query(Start { from }): Query<Start>,
) -> Result<impl IntoResponse> {
    caller.require(Role::User)?;
    let draft = match from {
        Some(id) => Draft::of_job(&portal, &caller, id).await?,
        None => Draft::example(),
    };
    Ok(NewJob::new(caller, draft, None))
}

pub async fn submit(State(portal): State<Portal>, Visitor(caller): Visitor, request: Request) -> Result<Response> {
    caller.require(Role::User)?;
    let mut posted = Posted::new(request).await?;
    posted.text("nonce").await?;
    let draft = Draft { source: posted.text("source").await?, description: posted.text("description").await? };

    let mut uploads = Vec::new();
    let refusal = match run(&portal, &caller, draft.clone(), &mut posted, &mut uploads).await {
        Ok(id) => return Ok(page_of(id).into_response()),
        Err(refusal) => refusal,
    };
    for array in uploads {
        portal.arrays.delete(&caller, array).await?;
    }
    // Files that are sent twice become other arrays, so their job's key is taken by another description.
    if refusal.field.as_deref() == Some("Idempotency-Key")
        && let Some(first) = portal.jobs.with_key(&caller, &posted.digest()).await?
    {
        return Ok(page_of(first.job.id).into_response());
    }
    Ok((refusal.status, NewJob::new(caller, draft, Some(refusal))).into_response())
}

async fn run(
    portal: &Portal,
    caller: &Caller,
    draft: Draft,
    posted: &mut Posted,
    uploads: &mut Vec<ArrayId>,
) -> Result<JobId> {
    let mut description = spawn_blocking(|| draft.parse()).await??;
    while let Some(input) = posted.input().await? {
        if uploads.len() == BUFFERS {
            return Err(Error::invalid("buffers", format!("a job has at most {BUFFERS}; choose fewer files")));
        }
        let (buffer, name) = (input.buffer, input.file_name);
        let options = description.read_options(&buffer, &name)?;
        let upload = portal.arrays.upload(caller, options, Life::OfItsJobs, None, input.pieces);
        let array = upload.await.map_err(|error| Error {
            field: Some(format!("buffers.{buffer}.file")),
            detail: format!("{name}: {error}"),
            ..error
        })?;
        uploads.push(array.id);
        description.buffer(&buffer)?.insert("array".to_owned(), array.id.to_string().into());
    }
    Ok(portal.jobs.submit(caller, description.to_json()?.into(), Some(&posted.digest()), Duration::ZERO).await?.id)
}
