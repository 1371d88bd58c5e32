//! The one table of routes.

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use tower_http::{set_header::SetResponseHeaderLayer, timeout::RequestBodyTimeoutLayer};

use crate::{Error, Portal, agents, limits, pages, rest, server::drain_unread};

pub(crate) fn router(portal: Portal) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/ca.pem", get(ca))
        .merge(rest::router())
        .merge(agents::transfers())
        .route("/api/{*path}", any(no_such_call))
        .method_not_allowed_fallback(wrong_method)
        .merge(pages::router())
        .layer(RequestBodyTimeoutLayer::new(limits::STALL_TIME))
        .layer(middleware::map_request(drain_unread))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .merge(agents::control(&portal))
        .layer(middleware::from_fn(see_through))
        .with_state(portal)
}

async fn ca(State(portal): State<Portal>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/x-pem-file")], portal.site.ca_pem.clone())
}

async fn no_such_call(uri: Uri) -> Error {
    Error::not_found(format!("there is nothing at {}; see /api/docs", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> Error {
    Error::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}; see /api/docs", uri.path()))
}

/// Runs a change to its end even if the client hangs up, so that none is stored but not yet in effect.
async fn see_through(request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    tokio::spawn(next.run(request)).await.unwrap_or_else(|panic| Error::from(panic).into_response())
}
