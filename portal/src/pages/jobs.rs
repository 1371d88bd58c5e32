use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Query, State},
    response::{IntoResponse, Response},
};
use oclave_protocol::api::{Job, JobState, Page, Phase, Role, User};
use serde::Deserialize;
use strum::VariantArray;
use url::form_urlencoded;

use super::{Section, filters, job::running_time, live::Live, session::Visitor};
use crate::{Caller, Paging, Portal, Result, jobs::JobFilter};

const JOBS_PER_PAGE: u32 = 50;

#[derive(Template, WebTemplate)]
#[template(path = "jobs/list.html", blocks = ["live"])]
struct JobList {
    user: User,
    view: View,
    jobs: Page<Job>,
}

/// Which jobs are wanted.
#[derive(Clone, Deserialize)]
pub struct View {
    state: Option<JobState>,
    cursor: Option<String>,
}

impl JobList {
    const SECTION: Section = Section::Jobs;

    async fn load(portal: Portal, caller: Caller, view: View) -> Result<Self> {
        let filter = JobFilter { state: view.state, ..JobFilter::default() };
        let paging = Paging { limit: Some(JOBS_PER_PAGE), cursor: view.cursor.clone() };
        Ok(Self { jobs: portal.jobs.list(&caller, &filter, &paging).await?, user: caller.user, view })
    }
}

impl View {
    /// The query for the same state, from `cursor` on.
    fn query(&self, cursor: Option<&str>) -> String {
        let pairs = [("state", self.state.map(<&str>::from)), ("cursor", cursor)];
        let given = pairs.into_iter().filter_map(|(key, value)| Some((key, value?)));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }
}

pub async fn list(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Query(view): Query<View>,
) -> Result<impl IntoResponse> {
    JobList::load(portal, caller, view).await
}

pub async fn live_list(live: Live, Query(view): Query<View>) -> Response {
    live.stream(move |portal, caller| {
        let list = JobList::load(portal, caller, view.clone());
        async { Ok(list.await?.as_live().render()?.into()) }
    })
}
