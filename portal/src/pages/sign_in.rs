use std::net::SocketAddr;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Form,
    extract::{ConnectInfo, Path, Query, State},
    response::{IntoResponse, Redirect, Response},
};
use oclave_protocol::Secret;
use serde::Deserialize;

use super::{
    filters,
    session::{self, Ticket},
};
use crate::{Error, Portal, Result};

#[derive(Default, Template, WebTemplate)]
#[template(path = "sign_in.html")]
struct SignIn {
    name: String,
    refusal: Option<Error>,
}

#[derive(Deserialize)]
pub struct Credentials {
    name: String,
    password: String,
}

pub async fn password_form(State(portal): State<Portal>, ticket: Ticket, Query(wanted): Query<Wanted>) -> Response {
    match ticket.holder(&portal).await {
        Ok(_) => Redirect::to(wanted.path()).into_response(),
        Err(_) => SignIn::default().into_response(),
    }
}

pub async fn by_password(
    State(portal): State<Portal>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(wanted): Query<Wanted>,
    Form(Credentials { name, password }): Form<Credentials>,
) -> Response {
    match portal.accounts.sign_in(&name, &password, peer.ip()).await {
        Ok(session) => session::begin(&portal, &session, wanted.path()),
        Err(error) => (error.status, SignIn { name, refusal: Some(error) }).into_response(),
    }
}

#[derive(Template, WebTemplate)]
#[template(path = "welcome.html")]
struct Welcome {
    name: String,
    refusal: Option<Error>,
}

pub async fn link_form(State(portal): State<Portal>, Path(link): Path<Secret>) -> Result<impl IntoResponse> {
    Ok(Welcome { name: portal.accounts.peek_link(&link).await?.name, refusal: None })
}

pub async fn by_link(
    State(portal): State<Portal>,
    Path(link): Path<Secret>,
    Form(new): Form<NewPassword>,
) -> Result<Response> {
    let name = portal.accounts.peek_link(&link).await?.name;
    Ok(match async { portal.accounts.set_password_by_link(&link, new.confirmed()?).await }.await {
        Ok(session) => session::begin(&portal, &session, "/"),
        Err(error) => (error.status, Welcome { name, refusal: Some(error) }).into_response(),
    })
}

pub async fn sign_out(State(portal): State<Portal>, ticket: Ticket) -> Result<Response> {
    match ticket.holder(&portal).await {
        Ok(caller) => portal.accounts.sign_out(&caller).await?,
        Err(error) if error.status.is_server_error() => return Err(error),
        Err(_) => {}
    }
    Ok(session::end(&portal))
}

#[derive(Deserialize)]
pub struct NewPassword {
    password: String,
    again: String,
}

impl NewPassword {
    pub fn confirmed(&self) -> Result<&str> {
        let differ = || Error::invalid("again", "the two passwords differ; type the same one in both fields");
        (self.password == self.again).then_some(self.password.as_str()).ok_or_else(differ)
    }
}

/// The page that asked for the sign-in.
#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    next: String,
}

impl Wanted {
    /// Never another site. Browsers read `\` as `/` and drop tabs and line breaks, and `//` starts a host.
    fn path(&self) -> &str {
        let local = self.next.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']));
        if local && self.next.bytes().all(|byte| byte.is_ascii_graphic()) { &self.next } else { "/" }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use url::Url;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn the_wanted_page_is_on_this_site(next in r"(https?:)?[/\\.\t\n @a:?#]{0,6}") {
            let here = Url::parse("https://portal.test/sign-in").unwrap();
            prop_assert_eq!(here.join(Wanted { next }.path()).unwrap().origin(), here.origin());
        }
    }
}
