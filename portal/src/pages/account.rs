use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Form,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use oclave_protocol::{
    TokenId,
    api::{IssuedToken, NewToken, Token, User},
};
use serde::Deserialize;

use super::{Section, every, filters, refusal, session::Visitor, sign_in::NewPassword};
use crate::{Caller, Error, Portal, Result};

#[derive(Template, WebTemplate)]
#[template(path = "account.html")]
struct Account<'a> {
    user: &'a User,
    tokens: Vec<Token>,
    outcome: Outcome,
}

/// What became of the form that was sent, if any.
#[derive(Default)]
struct Outcome {
    refusal: Option<Error>,
    token_name: String,
    issued: Option<IssuedToken>,
    password_changed: bool,
}

impl Account<'_> {
    const SECTION: Section = Section::Account;
}

pub async fn show(State(portal): State<Portal>, Visitor(caller): Visitor) -> Result<Response> {
    page(&portal, &caller, Outcome::default()).await
}

pub async fn add_token(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Form(new): Form<NewToken>,
) -> Result<Response> {
    let outcome = match portal.accounts.add_token(&caller, new.clone()).await {
        Ok(issued) => Outcome { issued: Some(issued), ..Outcome::default() },
        Err(error) => Outcome { refusal: Some(error), token_name: new.name, ..Outcome::default() },
    };
    page(&portal, &caller, outcome).await
}

pub async fn revoke_token(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path(id): Path<TokenId>,
) -> Result<Redirect> {
    portal.accounts.revoke_token(&caller, id).await?;
    Ok(Redirect::to("/account"))
}

#[derive(Deserialize)]
pub struct PasswordChange {
    current: String,
    #[serde(flatten)]
    new: NewPassword,
}

pub async fn change_password(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Form(PasswordChange { current, new }): Form<PasswordChange>,
) -> Result<Response> {
    let refusal = async { portal.accounts.change_password(&caller, &current, new.confirmed()?).await }.await.err();
    page(&portal, &caller, Outcome { password_changed: refusal.is_none(), refusal, ..Outcome::default() }).await
}

async fn page(portal: &Portal, caller: &Caller, outcome: Outcome) -> Result<Response> {
    let mut tokens = every(|paging| async move { portal.accounts.tokens(caller, &paging).await }).await?;
    // An admin is given everyone's.
    tokens.retain(|token| token.user == caller.user.name);
    Ok((refusal::status(outcome.refusal.as_ref()), Account { user: &caller.user, tokens, outcome }).into_response())
}
