//! Extractors that refuse with a problem document, naming the field at fault.

use std::io;

use axum::{
    body::Body,
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use oclave_protocol::{Secret, Size};
use serde::de::DeserializeOwned;

use crate::{Caller, Error, Portal, Result, limits};

/// Only a token counts here, never a cookie, so no other site can make a browser call the API.
impl FromRequestParts<Portal> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, portal: &Portal) -> Result<Self> {
        portal.accounts.by_token(&bearer(&parts.headers)?).await
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Result<Secret> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim().into());
    token.ok_or_else(|| Error::unauthorized("the request has no token; send it as `Authorization: Bearer TOKEN`"))
}

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<Portal> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, portal: &Portal) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, portal).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Error::new(rejection.status(), rejection.body_text()))
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Portal> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Portal) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self(oclave_protocol::deserialize(serde_urlencoded::Deserializer::new(pairs))?))
    }
}

/// A JSON body, whatever its content type claims. An empty one stands for `{}`.
pub(super) struct Given<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Portal> for Given<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Portal) -> Result<Self> {
        let json = collect(request.into_body(), limits::BODY_BYTES).await?;
        if json.len() > limits::BODY_BYTES {
            let detail = format!("the body is larger than the limit of {}", Size(limits::BODY_BYTES as u64));
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        Ok(Self(oclave_protocol::from_json(if json.is_empty() { b"{}" } else { &json })?))
    }
}

/// Reads a body to its end, or until it is past `limit`.
pub(super) async fn collect(body: Body, limit: usize) -> Result<Bytes> {
    let (mut pieces, mut all) = (body.into_data_stream(), Vec::new());
    let broken = |error| Error::bad_request(format!("the body broke off ({error}); send it again"));
    while all.len() <= limit
        && let Some(piece) = pieces.try_next().await.map_err(broken)?
    {
        all.extend_from_slice(&piece);
    }
    Ok(all.into())
}

pub(crate) fn pieces(body: Body) -> impl Stream<Item = io::Result<Bytes>> {
    body.into_data_stream().map_err(io::Error::other)
}
