use axum::{Json, extract::State, http::StatusCode, response::Response};
use oclave_protocol::{
    SliceId,
    api::{NewSlices, Offer, Page, Slice},
    spec::Requirements,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    extract::{Given, Path, Query},
    jobs::Patience,
};
use crate::{
    Caller, Paging, Portal, Result,
    slices::{SliceFilter, Upgrade},
};

pub(super) fn router() -> OpenApiRouter<Portal> {
    OpenApiRouter::new()
        .routes(routes!(find_offers))
        .routes(routes!(list_slices, create_slices))
        .routes(routes!(get_slice, end_slice))
        .routes(routes!(start_slice))
        .routes(routes!(relay_slice))
}

/// Finds the devices that your program may use, the best free one first. This occupies nothing.
#[utoipa::path(post, path = "/offers", tag = "programs", request_body = Requirements,
    responses((status = OK, body = Page<Offer>)))]
async fn find_offers(
    State(portal): State<Portal>,
    caller: Caller,
    Given(devices): Given<Requirements>,
) -> Result<Json<Page<Offer>>> {
    Ok(Json(Page { items: portal.slices.offers(&caller, devices)?, next: None }))
}

/// Lists your programs' slices, the newest first; for an admin, everyone's.
#[utoipa::path(get, path = "/slices", tag = "programs", params(SliceFilter, Paging),
    responses((status = OK, body = Page<Slice>)))]
async fn list_slices(
    State(portal): State<Portal>,
    caller: Caller,
    Query(filter): Query<SliceFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Slice>>> {
    portal.slices.list(&caller, &filter, &paging).map(Json)
}

/// Opens one slice on standby, or asks for several that start at once.
#[utoipa::path(post, path = "/slices", tag = "programs", request_body = NewSlices,
    responses((status = CREATED, body = Page<Slice>)))]
async fn create_slices(
    State(portal): State<Portal>,
    caller: Caller,
    Given(new): Given<NewSlices>,
) -> Result<(StatusCode, Json<Page<Slice>>)> {
    Ok((StatusCode::CREATED, Json(Page { items: portal.slices.create(&caller, new).await?, next: None })))
}

/// Reads a slice. One that waits loses its turn if its owner does not ask about it for five seconds.
#[utoipa::path(get, path = "/slices/{id}", tag = "programs", params(Patience), responses((status = OK, body = Slice)))]
async fn get_slice(
    State(portal): State<Portal>,
    caller: Caller,
    Path(id): Path<SliceId>,
    Query(patience): Query<Patience>,
) -> Result<Json<Slice>> {
    portal.slices.get(&caller, id, patience.duration()?).await.map(Json)
}

/// Starts a slice that is on standby. Without `wait`, it is refused unless its device has room now.
#[utoipa::path(post, path = "/slices/{id}/start", tag = "programs", params(Patience),
    responses((status = OK, body = Slice)))]
async fn start_slice(
    State(portal): State<Portal>,
    caller: Caller,
    Path(id): Path<SliceId>,
    Query(patience): Query<Patience>,
) -> Result<Json<Slice>> {
    portal.slices.start(&caller, id, patience.wait.and(Some(patience.duration()?))).await.map(Json)
}

/// Ends a slice and its workers. For its owner or an admin.
#[utoipa::path(delete, path = "/slices/{id}", tag = "programs", responses((status = NO_CONTENT)))]
async fn end_slice(State(portal): State<Portal>, caller: Caller, Path(id): Path<SliceId>) -> Result<StatusCode> {
    portal.slices.end(&caller, id).map(|()| StatusCode::NO_CONTENT)
}

/// With `Upgrade: oclave-link`, becomes a connection to the slice's node.
#[utoipa::path(get, path = "/slices/{id}/relay", tag = "programs", responses((status = SWITCHING_PROTOCOLS)))]
async fn relay_slice(
    State(portal): State<Portal>,
    caller: Caller,
    Path(id): Path<SliceId>,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    portal.slices.relay(&caller, id, upgrade).await
}
