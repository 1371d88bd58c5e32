use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
};
use oclave_arrays::{Decimal, ReadOptions, Separator};
use oclave_protocol::{
    ArrayId, ElementType,
    api::{Array, Format, Page},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::extract::{Path, Query, pieces};
use crate::{
    Caller, Error, Paging, Portal, Result,
    arrays::{Download, Life},
};

pub(super) fn router() -> OpenApiRouter<Portal> {
    OpenApiRouter::new().routes(routes!(list_arrays, upload_array)).routes(routes!(download_array, delete_array))
}

/// [`ReadOptions`] as a query can spell them. A misspelt one would change the numbers silently, so it is refused.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Reading {
    /// `npy` by default.
    format: Option<Format>,
    /// Converts the elements to this type; for raw bytes, says which type they are.
    #[serde(rename = "type")]
    element: Option<ElementType>,
    /// Gives the elements a shape, such as `2,3`.
    shape: Option<String>,
    /// CSV: what stands between columns.
    separator: Option<Separator>,
    /// CSV: what stands before a number's fraction.
    decimal: Option<Decimal>,
    /// CSV: how many lines to ignore at the top.
    skip_rows: Option<u64>,
    /// CSV: how many columns to ignore at the left.
    skip_columns: Option<usize>,
    /// `true` has the array deleted with the last job that reads it.
    for_job: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Writing {
    /// `npy` by default.
    pub format: Option<Format>,
}

/// A file's bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(super) struct File(#[expect(dead_code, reason = "it only describes bodies")] Vec<u8>);

/// Lists your arrays, the newest first; for an admin, everyone's.
#[utoipa::path(get, path = "/arrays", tag = "arrays", params(Paging), responses((status = OK, body = Page<Array>)))]
async fn list_arrays(State(portal): State<Portal>, caller: Caller, paging: Query<Paging>) -> Result<Json<Page<Array>>> {
    portal.arrays.list(&caller, &paging.0).await.map(Json)
}

/// Stores a file as an array.
#[utoipa::path(post, path = "/arrays", tag = "arrays", params(Reading),
    request_body(content = File, content_type = "application/octet-stream"),
    responses((status = CREATED, body = Array)))]
async fn upload_array(
    State(portal): State<Portal>,
    caller: Caller,
    Query(reading): Query<Reading>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Array>)> {
    let Reading { format, element, shape, separator, decimal, skip_rows, skip_columns, for_job } = reading;
    let shape = shape.map(|shape| shape.split_terminator(',').map(|length| length.trim().parse()).collect());
    let shape = shape.transpose().map_err(|_| Error::invalid("shape", "expected whole numbers, such as 2,3"))?;
    let format = format.unwrap_or_default();
    let options = ReadOptions { format, element, shape, separator, decimal, skip_rows, skip_columns };
    let life = if for_job == Some(true) { Life::OfItsJobs } else { Life::Unlimited };
    let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    Ok((StatusCode::CREATED, Json(portal.arrays.upload(&caller, options, life, length, pieces(body)).await?)))
}

/// Gives an array as a file.
#[utoipa::path(get, path = "/arrays/{id}", tag = "arrays", params(Writing),
    responses((status = OK, body = File, content_type = "application/octet-stream")))]
async fn download_array(
    State(portal): State<Portal>,
    caller: Caller,
    Path(id): Path<ArrayId>,
    Query(writing): Query<Writing>,
) -> Result<Download> {
    portal.arrays.download(&caller, id, writing.format.unwrap_or_default()).await
}

/// Deletes an array, unless it is a job's output or a queued or running job reads it.
#[utoipa::path(delete, path = "/arrays/{id}", tag = "arrays", responses((status = NO_CONTENT)))]
async fn delete_array(State(portal): State<Portal>, caller: Caller, Path(id): Path<ArrayId>) -> Result<StatusCode> {
    portal.arrays.delete(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}
