//! The routes by which large arrays reach and leave the node that holds an attempt, and its end of a relay.

use std::ops::Range;

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, put},
};
use oclave_protocol::{ArrayId, JobId, control::Attempt};

use super::node;
use crate::{
    Error, Portal, Result,
    rest::{Path, pieces},
    slices::Upgrade,
};

pub(crate) fn router() -> Router<Portal> {
    Router::new()
        .route("/agent/v1/jobs/{job}/attempts/{number}/inputs/{array}", get(input))
        .route("/agent/v1/jobs/{job}/attempts/{number}/outputs/{name}", put(output))
        .route("/agent/v1/relays/{ticket}", get(relay))
}

async fn input(
    State(portal): State<Portal>,
    Path((job, number, id)): Path<(JobId, u32, ArrayId)>,
    headers: HeaderMap,
) -> Result<Response> {
    portal.dispatcher.check_input(node(&portal, &headers)?, Attempt { job, number }, id)?;
    let stored = portal.arrays.find(&[id]).await?.pop().ok_or_else(|| Error::not_found(format!("{id} is gone")))?;
    let bytes = stored.array.bytes;
    let Some(asked) = headers.get(header::RANGE) else {
        return Ok(portal.arrays.raw(stored, 0..bytes).await?.into_response());
    };
    let Some(range) = asked.to_str().ok().and_then(|asked| range(asked, bytes)) else {
        let error = Error::new(StatusCode::RANGE_NOT_SATISFIABLE, format!("expected one range within {bytes} bytes"));
        return Ok(([(header::CONTENT_RANGE, format!("bytes */{bytes}"))], error).into_response());
    };
    let part = [(header::CONTENT_RANGE, format!("bytes {}-{}/{bytes}", range.start, range.end - 1))];
    Ok((StatusCode::PARTIAL_CONTENT, part, portal.arrays.raw(stored, range).await?).into_response())
}

async fn output(
    State(portal): State<Portal>,
    Path((job, number, name)): Path<(JobId, u32, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode> {
    let (node, attempt) = (node(&portal, &headers)?, Attempt { job, number });
    let limit = portal.dispatcher.output_limit(node, attempt, &name)?;
    let staged = portal.arrays.stage(pieces(body), limit).await?;
    portal.dispatcher.add_upload(node, attempt, name, staged)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn relay(
    State(portal): State<Portal>,
    Path(ticket): Path<u64>,
    headers: HeaderMap,
    upgrade: Result<Upgrade>,
) -> Result<Response> {
    portal.slices.answer_relay(node(&portal, &headers)?, ticket, upgrade?)
}

fn range(header: &str, bytes: u64) -> Option<Range<u64>> {
    let range = match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", tail) => bytes.saturating_sub(tail.parse().ok()?)..bytes,
        (first, "") => first.parse().ok()?..bytes,
        (first, last) => first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(bytes),
    };
    (!range.is_empty()).then_some(range)
}
