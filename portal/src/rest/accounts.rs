use axum::{Json, extract::State, http::StatusCode};
use oclave_protocol::{
    TokenId,
    api::{IssuedToken, NewToken, NewUser, Page, SignIn, SignInLink, Token, User, UserChange},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::extract::{Given, Path, Query};
use crate::{Caller, Paging, Portal, Result};

pub(super) fn router() -> OpenApiRouter<Portal> {
    OpenApiRouter::new()
        .routes(routes!(me))
        .routes(routes!(list_users, add_user))
        .routes(routes!(change_user))
        .routes(routes!(make_link))
        .routes(routes!(sign_in))
        .routes(routes!(list_tokens, add_token))
        .routes(routes!(revoke_token))
}

/// Whose token this is.
#[utoipa::path(get, path = "/me", tag = "accounts", responses((status = OK, body = User)))]
async fn me(caller: Caller) -> Json<User> {
    Json(caller.user)
}

/// Lists the users. For admins.
#[utoipa::path(get, path = "/users", tag = "accounts", params(Paging), responses((status = OK, body = Page<User>)))]
async fn list_users(State(portal): State<Portal>, caller: Caller, paging: Query<Paging>) -> Result<Json<Page<User>>> {
    portal.accounts.users(&caller, &paging.0).await.map(Json)
}

/// Adds a user, who has no password until a sign-in link sets one. For admins.
#[utoipa::path(post, path = "/users", tag = "accounts", request_body = NewUser,
    responses((status = CREATED, body = User)))]
async fn add_user(
    State(portal): State<Portal>,
    caller: Caller,
    new: Given<NewUser>,
) -> Result<(StatusCode, Json<User>)> {
    Ok((StatusCode::CREATED, Json(portal.accounts.add_user(&caller, new.0).await?)))
}

/// Changes a user's role, or disables the user. For admins.
#[utoipa::path(patch, path = "/users/{name}", tag = "accounts", request_body = UserChange,
    responses((status = OK, body = User)))]
async fn change_user(
    State(portal): State<Portal>,
    caller: Caller,
    Path(name): Path<String>,
    Given(change): Given<UserChange>,
) -> Result<Json<User>> {
    portal.accounts.change_user(&caller, &name, change).await.map(Json)
}

/// Makes a sign-in link for a user. For admins.
#[utoipa::path(post, path = "/users/{name}/link", tag = "accounts", responses((status = CREATED, body = SignInLink)))]
async fn make_link(
    State(portal): State<Portal>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<(StatusCode, Json<SignInLink>)> {
    Ok((StatusCode::CREATED, Json(portal.accounts.link(&caller, &name).await?)))
}

/// Trades a sign-in link for a token.
#[utoipa::path(post, path = "/sign-in", tag = "accounts", security(()), request_body = SignIn,
    responses((status = CREATED, body = IssuedToken)))]
async fn sign_in(State(portal): State<Portal>, given: Given<SignIn>) -> Result<(StatusCode, Json<IssuedToken>)> {
    Ok((StatusCode::CREATED, Json(portal.accounts.token_by_link(given.0).await?)))
}

/// Lists your tokens; for an admin, everyone's.
#[utoipa::path(get, path = "/tokens", tag = "accounts", params(Paging), responses((status = OK, body = Page<Token>)))]
async fn list_tokens(State(portal): State<Portal>, caller: Caller, paging: Query<Paging>) -> Result<Json<Page<Token>>> {
    portal.accounts.tokens(&caller, &paging.0).await.map(Json)
}

/// Makes a token for yourself.
#[utoipa::path(post, path = "/tokens", tag = "accounts", request_body = NewToken,
    responses((status = CREATED, body = IssuedToken)))]
async fn add_token(
    State(portal): State<Portal>,
    caller: Caller,
    Given(new): Given<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    Ok((StatusCode::CREATED, Json(portal.accounts.add_token(&caller, new).await?)))
}

/// Revokes a token, at once.
#[utoipa::path(delete, path = "/tokens/{id}", tag = "accounts", responses((status = NO_CONTENT)))]
async fn revoke_token(State(portal): State<Portal>, caller: Caller, Path(id): Path<TokenId>) -> Result<StatusCode> {
    portal.accounts.revoke_token(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}
