use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Form,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use oclave_protocol::api::{NewUser, Role, SignInLink, User, UserChange};
use strum::VariantArray;

use super::{Section, every, filters, refusal, session::Visitor};
use crate::{Caller, Error, Portal, Result};

#[derive(Template, WebTemplate)]
#[template(path = "users.html")]
struct Users<'a> {
    user: &'a User,
    users: Vec<User>,
    outcome: Outcome,
}

/// What became of the form that was sent, if any.
#[derive(Default)]
struct Outcome {
    refusal: Option<Error>,
    name: String,
    role: Role,
    invited: Option<(String, SignInLink)>,
}

impl Users<'_> {
    const SECTION: Section = Section::Users;
}

pub async fn list(State(portal): State<Portal>, Visitor(caller): Visitor) -> Result<Response> {
    page(&portal, &caller, Outcome::default()).await
}

pub async fn add(State(portal): State<Portal>, Visitor(caller): Visitor, Form(new): Form<NewUser>) -> Result<Response> {
    let NewUser { name, role } = new;
    match portal.accounts.add_user(&caller, NewUser { name: name.trim().to_owned(), role }).await {
        Ok(added) => link(State(portal), Visitor(caller), Path(added.name)).await,
        Err(error) => page(&portal, &caller, Outcome { refusal: Some(error), name, role, invited: None }).await,
    }
}

pub async fn link(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
) -> Result<Response> {
    let link = portal.accounts.link(&caller, &name).await?;
    page(&portal, &caller, Outcome { invited: Some((name, link)), ..Outcome::default() }).await
}

pub async fn change(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Form(change): Form<UserChange>,
) -> Result<Response> {
    match portal.accounts.change_user(&caller, &name, change).await {
        Ok(changed) if changed.id == caller.user.id && changed.role < Role::Admin => {
            Ok(Redirect::to("/").into_response())
        }
        Ok(_) => Ok(Redirect::to("/users").into_response()),
        Err(error) => page(&portal, &caller, Outcome { refusal: Some(error), ..Outcome::default() }).await,
    }
}

async fn page(portal: &Portal, caller: &Caller, outcome: Outcome) -> Result<Response> {
    let users = every(|paging| async move { portal.accounts.users(caller, &paging).await }).await?;
    Ok((refusal::status(outcome.refusal.as_ref()), Users { user: &caller.user, users, outcome }).into_response())
}
