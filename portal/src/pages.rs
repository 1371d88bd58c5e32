//! The browser's interface. A page is a struct beside its handler, and a file in `templates/`.

mod account;
mod assets;
mod description;
mod devices;
mod filters;
mod job;
mod jobs;
mod live;
mod refusal;
mod session;
mod sign_in;
mod slices;
mod submit;
mod users;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderName, HeaderValue, header},
    middleware::map_response,
    response::Response,
    routing::{get, post},
};
use oclave_protocol::api::{Page, Role, User};
use strum::VariantArray;
use tower_http::csrf::CsrfLayer;

use crate::{Paging, Portal, Result, limits};

pub fn router() -> Router<Portal> {
    Router::new()
        .route("/", get(devices::list).post(devices::add_node))
        .route("/devices/{node}/{index}", get(devices::one))
        .route("/nodes/{name}/remove", post(devices::remove_node))
        .route("/nodes/{name}/unconfined/{allowed}", post(devices::allow_unconfined))
        .route("/jobs", get(jobs::list))
        .route("/jobs/new", get(submit::form).post(submit::submit).layer(DefaultBodyLimit::disable()))
        .route("/jobs/{id}", get(job::show))
        .route("/jobs/{id}/log", get(job::log))
        .route("/jobs/{id}/outputs/{name}", get(job::output))
        .route("/jobs/{id}/cancel", post(job::cancel))
        .route("/jobs/{id}/delete", post(job::delete))
        .route("/slices", get(slices::list))
        .route("/slices/{id}/end", post(slices::end))
        .route("/live/slices", get(slices::live_list))
        .route("/live/devices", get(devices::live_list))
        .route("/live/devices/{node}/{index}", get(devices::live_one))
        .route("/live/jobs", get(jobs::live_list))
        .route("/live/jobs/{id}", get(job::live))
        .route("/account", get(account::show).post(account::add_token))
        .route("/account/password", post(account::change_password))
        .route("/account/tokens/{id}/revoke", post(account::revoke_token))
        .route("/users", get(users::list).post(users::add))
        .route("/users/{name}", post(users::change))
        .route("/users/{name}/link", post(users::link))
        .route("/sign-in", get(sign_in::password_form).post(sign_in::by_password))
        .route("/sign-in/{secret}", get(sign_in::link_form).post(sign_in::by_link))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/static/{version}/{name}", get(assets::serve))
        .fallback(refusal::no_such_page)
        .layer(DefaultBodyLimit::max(limits::BODY_BYTES))
        .layer(CsrfLayer::new())
        .layer(map_response(refusal::as_page))
        .layer(map_response(protect))
}

const PROTECTIONS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // No path, since a sign-in link's is a secret. `no-referrer` would also blank the `Origin` that the CSRF check reads.
    (header::REFERRER_POLICY, "strict-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

async fn protect(mut response: Response) -> Response {
    for (name, value) in PROTECTIONS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A tab of the navigation bar.
#[derive(Clone, Copy, PartialEq, strum::Display, VariantArray)]
enum Section {
    Devices,
    Jobs,
    Slices,
    Users,
    Account,
}

impl Section {
    fn open_to(user: &User) -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|section| match section {
            Self::Devices | Self::Account => true,
            Self::Jobs | Self::Slices => user.role >= Role::User,
            Self::Users => user.role >= Role::Admin,
        })
    }

    fn path(self) -> &'static str {
        match self {
            Self::Devices => "/",
            Self::Jobs => "/jobs",
            Self::Slices => "/slices",
            Self::Users => "/users",
            Self::Account => "/account",
        }
    }
}

/// The items of every page of a listing.
async fn every<T, F: Future<Output = Result<Page<T>>>>(list: impl Fn(Paging) -> F) -> Result<Vec<T>> {
    let (mut items, mut cursor) = (Vec::new(), None);
    loop {
        let page = list(Paging { limit: Some(limits::PAGE), cursor }).await?;
        items.extend(page.items);
        cursor = page.next;
        if cursor.is_none() {
            return Ok(items);
        }
    }
}
