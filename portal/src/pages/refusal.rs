//! Errors as people see them.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    body::to_bytes,
    http::{
        StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use oclave_protocol::api::Problem;
use tower_http::csrf::ProtectionError;

use super::filters;
use crate::{Error, limits};

#[derive(Template, WebTemplate)]
#[template(path = "error.html")]
struct ErrorPage {
    error: Error,
}

/// Turns the error of a handler, an extractor or a layer into a page, unless it is one already.
pub async fn as_page(response: Response) -> Response {
    let status = response.status();
    let is_page = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if is_page || status < StatusCode::BAD_REQUEST {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let body = to_bytes(body, limits::BODY_BYTES).await.unwrap_or_default();
    let detail = match serde_json::from_slice::<Problem>(&body) {
        Ok(problem) => problem.detail,
        Err(_) if head.extensions.get::<ProtectionError>().is_some() => {
            "another site sent this form, so nothing was done; use the portal's own page".to_owned()
        }
        Err(_) if body.is_empty() => "this address shows no page; go on from one of the portal's pages".to_owned(),
        Err(_) => format!("{}; check the address, or go back and try again", String::from_utf8_lossy(&body)),
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_TYPE);
    (head, ErrorPage { error: Error::new(status, detail) }).into_response()
}

pub async fn no_such_page() -> Error {
    Error::not_found("there is no page at this address; check it for a slip")
}

/// The status of a page that shows a form, perhaps with the reason why it was refused.
pub fn status(refusal: Option<&Error>) -> StatusCode {
    refusal.map_or(StatusCode::OK, |error| error.status)
}

impl From<askama::Error> for Error {
    fn from(error: askama::Error) -> Self {
        Self::internal(error)
    }
}
