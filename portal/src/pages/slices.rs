use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, Query, State},
    response::{IntoResponse, Redirect, Response},
};
use oclave_protocol::{
    SliceId,
    api::{Slice, SliceState, User},
};

use super::{Section, every, filters, live::Live, session::Visitor};
use crate::{Caller, Portal, Result, slices::SliceFilter};

#[derive(Template, WebTemplate)]
#[template(path = "slices.html", blocks = ["live"])]
struct SliceList {
    user: User,
    state: Option<SliceState>,
    slices: Vec<Slice>,
}

impl SliceList {
    const SECTION: Section = Section::Slices;

    async fn load(portal: Portal, caller: Caller, state: Option<SliceState>) -> Result<Self> {
        let filter = SliceFilter { state, ..SliceFilter::default() };
        let slices = every(|paging| std::future::ready(portal.slices.list(&caller, &filter, &paging))).await?;
        Ok(Self { slices, user: caller.user, state })
    }
}

pub async fn list(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Query(filter): Query<SliceFilter>,
) -> Result<impl IntoResponse> {
    SliceList::load(portal, caller, filter.state).await
}

pub async fn live_list(live: Live, Query(SliceFilter { state, .. }): Query<SliceFilter>) -> Response {
    live.stream(move |portal, caller| async move {
        Ok(SliceList::load(portal, caller, state).await?.as_live().render()?.into())
    })
}

pub async fn end(State(portal): State<Portal>, Visitor(caller): Visitor, Path(id): Path<SliceId>) -> Result<Redirect> {
    portal.slices.end(&caller, id).map(|()| Redirect::to("/slices"))
}
