mod preview;

use std::time::Duration;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, Query, State},
    response::{IntoResponse, Redirect, Response},
};
use jiff::Timestamp;
use oclave_protocol::{
    JobId,
    api::{Format, Job, JobState, Phase, Timings, User},
};
use serde::Deserialize;
use strum::VariantArray;

use self::preview::Preview;
use super::{
    Section,
    description::Draft,
    filters,
    live::{Fragment, Live},
    session::Visitor,
};
use crate::{Caller, Portal, Result, arrays::Download};

/// A live page is sent its log again with every change.
const SHOWN_LOG_BYTES: usize = 64 << 10;

#[derive(Template, WebTemplate)]
#[template(path = "jobs/one.html")]
struct JobPage {
    user: User,
    status: Status,
    draft: Draft,
}

impl JobPage {
    const SECTION: Section = Section::Jobs;
}

/// The part of the page that changes.
#[derive(Template)]
#[template(path = "jobs/status.html")]
struct Status {
    job: Job,
    /// One for each output.
    previews: Vec<Preview>,
    log: String,
    log_is_cut: bool,
}

impl Status {
    async fn load(portal: &Portal, caller: &Caller, id: JobId) -> Result<Self> {
        let job = portal.jobs.get(caller, id, Duration::ZERO).await?;
        let mut previews = Vec::new();
        for output in job.outputs.values() {
            previews.push(Preview::load(portal, caller, output).await?);
        }
        let mut log = portal.jobs.log(caller, id).await?;
        let cut = log.ceil_char_boundary(log.len().saturating_sub(SHOWN_LOG_BYTES));
        Ok(Self { job, previews, log: log.split_off(cut), log_is_cut: cut > 0 })
    }
}

pub async fn show(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path(id): Path<JobId>,
) -> Result<impl IntoResponse> {
    let draft = Draft::of_job(&portal, &caller, id).await?;
    Ok(JobPage { status: Status::load(&portal, &caller, id).await?, draft, user: caller.user })
}

pub async fn live(live: Live, Path(id): Path<JobId>) -> Response {
    live.stream(move |portal, caller| async move {
        let status = Status::load(&portal, &caller, id).await?;
        Ok(Fragment { html: status.render()?, last: status.job.state.has_ended() })
    })
}

pub async fn log(State(portal): State<Portal>, Visitor(caller): Visitor, Path(id): Path<JobId>) -> Result<String> {
    portal.jobs.log(&caller, id).await
}

#[derive(Deserialize)]
pub struct Wanted {
    format: Format,
}

pub async fn output(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path((id, name)): Path<(JobId, String)>,
    Query(Wanted { format }): Query<Wanted>,
) -> Result<Download> {
    portal.arrays.download(&caller, portal.jobs.output(&caller, id, &name).await?, format).await
}

pub async fn cancel(State(portal): State<Portal>, Visitor(caller): Visitor, Path(id): Path<JobId>) -> Result<Redirect> {
    portal.jobs.cancel(&caller, id).await?;
    Ok(page_of(id))
}

pub async fn delete(State(portal): State<Portal>, Visitor(caller): Visitor, Path(id): Path<JobId>) -> Result<Redirect> {
    portal.jobs.delete(&caller, id).await?;
    Ok(Redirect::to("/jobs"))
}

pub fn page_of(id: JobId) -> Redirect {
    Redirect::to(&format!("/jobs/{id}"))
}

/// In seconds.
pub fn running_time(job: &Job) -> Option<f64> {
    let end = job.finished_at.or((job.state == JobState::Running).then(Timestamp::now))?;
    Some(job.started_at?.duration_until(end).as_secs_f64())
}

/// A part of a job's time, placed on a line from 0 to 1.
struct Stretch {
    name: &'static str,
    seconds: f64,
    start: f32,
    share: f32,
}

fn timeline(timings: &Timings) -> Vec<Stretch> {
    let phases = Phase::VARIANTS.iter().map(|&phase| (phase.into(), *timings.clone().of(phase)));
    let mut parts: Vec<_> = [("queued", timings.queued)].into_iter().chain(phases).collect();
    let known: f64 = parts.iter().map(|(_, seconds)| seconds).sum();
    let whole = timings.total.max(known);
    parts.push(("other", whole - known));
    let mut end = 0.0;
    let place = |(name, seconds)| {
        let (start, share) = (end, (seconds / whole) as f32);
        end += share;
        Stretch { name, seconds, start, share }
    };
    parts.into_iter().map(place).collect()
}
