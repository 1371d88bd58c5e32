//! The cookie by which a browser is known.

use std::convert::Infallible;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::SET_COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use jiff::Timestamp;
use oclave_protocol::Secret;
use url::form_urlencoded;

use crate::{Caller, Error, Portal, Result, accounts::Session};

/// A signed-in user. Anyone else is sent to sign in, and then back.
pub struct Visitor(pub Caller);

/// What the cookie holds, valid or not.
pub struct Ticket(Secret);

impl FromRequestParts<Portal> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, portal: &Portal) -> Result<Self, Response> {
        let Ok(ticket) = Ticket::from_request_parts(request, portal).await;
        ticket.holder(portal).await.map(Self).map_err(|error| {
            if error.status != StatusCode::UNAUTHORIZED || !request.method.is_safe() {
                return error.into_response();
            }
            match request.uri.path_and_query().map(|wanted| wanted.as_str()).filter(|&wanted| wanted != "/") {
                Some(wanted) => {
                    let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", wanted).finish();
                    Redirect::to(&format!("/sign-in?{query}")).into_response()
                }
                None => Redirect::to("/sign-in").into_response(),
            }
        })
    }
}

impl FromRequestParts<Portal> for Ticket {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, portal: &Portal) -> Result<Self, Infallible> {
        let jar = CookieJar::from_headers(&request.headers);
        Ok(Self(jar.get(cookie_name(portal)).map_or("", Cookie::value).into()))
    }
}

impl Ticket {
    pub async fn holder(&self, portal: &Portal) -> Result<Caller> {
        portal.accounts.by_session(&self.0).await.map_err(|error| match error.status {
            StatusCode::UNAUTHORIZED => {
                Error::unauthorized("you are signed out; sign in in another tab, then try again")
            }
            _ => error,
        })
    }
}

/// Gives the browser its session and sends it on to `path`.
pub fn begin(portal: &Portal, session: &Session, path: &str) -> Response {
    let life = Timestamp::now().duration_until(session.expires_at);
    redirect_with_cookie(portal, session.secret.reveal(), life.as_secs(), path)
}

pub fn end(portal: &Portal) -> Response {
    redirect_with_cookie(portal, "", 0, "/sign-in")
}

fn redirect_with_cookie(portal: &Portal, value: &str, seconds: i64, path: &str) -> Response {
    let cookie = Cookie::build((cookie_name(portal), value)).path("/").http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.secure(portal.site.is_https());
    ([(SET_COOKIE, format!("{cookie}; Max-Age={seconds}"))], Redirect::to(path)).into_response()
}

/// Browsers let no other host, and no plain HTTP page, set a cookie whose name has this prefix.
fn cookie_name(portal: &Portal) -> &'static str {
    if portal.site.is_https() { "__Host-oclave" } else { "oclave" }
}
