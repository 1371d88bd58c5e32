use axum::{Json, extract::State, http::StatusCode};
use oclave_protocol::{
    TokenId,
    api::{Device, JoinToken, NewJoinToken, Node, NodeChange, OpenJoinToken, Page},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::extract::{Given, Path, Query};
use crate::{Caller, Paging, Portal, Result, cluster::DeviceFilter};

pub(super) fn router() -> OpenApiRouter<Portal> {
    OpenApiRouter::new()
        .routes(routes!(list_nodes))
        .routes(routes!(get_node, change_node, remove_node))
        .routes(routes!(list_join_tokens, make_join_token))
        .routes(routes!(revoke_join_token))
        .routes(routes!(list_devices))
        .routes(routes!(get_device))
}

/// Lists the nodes.
#[utoipa::path(get, path = "/nodes", tag = "cluster", params(Paging), responses((status = OK, body = Page<Node>)))]
async fn list_nodes(State(portal): State<Portal>, caller: Caller, paging: Query<Paging>) -> Result<Json<Page<Node>>> {
    portal.cluster.nodes(&caller, &paging.0).map(Json)
}

/// Reads a node.
#[utoipa::path(get, path = "/nodes/{name}", tag = "cluster", responses((status = OK, body = Node)))]
async fn get_node(State(portal): State<Portal>, caller: Caller, Path(name): Path<String>) -> Result<Json<Node>> {
    portal.cluster.node(&caller, &name).map(Json)
}

/// Changes a node. For admins.
#[utoipa::path(patch, path = "/nodes/{name}", tag = "cluster", request_body = NodeChange,
    responses((status = OK, body = Node)))]
async fn change_node(
    State(portal): State<Portal>,
    caller: Caller,
    Path(name): Path<String>,
    Given(change): Given<NodeChange>,
) -> Result<Json<Node>> {
    portal.cluster.change_node(&caller, &name, change).await.map(Json)
}

/// Removes a node; its running jobs run again elsewhere. For admins.
#[utoipa::path(delete, path = "/nodes/{name}", tag = "cluster", responses((status = NO_CONTENT)))]
async fn remove_node(State(portal): State<Portal>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    portal.cluster.remove_node(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Makes a token with which an agent can join. For admins.
#[utoipa::path(post, path = "/join-tokens", tag = "cluster", request_body = NewJoinToken,
    responses((status = CREATED, body = JoinToken)))]
async fn make_join_token(
    State(portal): State<Portal>,
    caller: Caller,
    Given(new): Given<NewJoinToken>,
) -> Result<(StatusCode, Json<JoinToken>)> {
    Ok((StatusCode::CREATED, Json(portal.cluster.join_token(&caller, new).await?)))
}

/// Lists the join tokens that are neither used up nor expired. For admins.
#[utoipa::path(get, path = "/join-tokens", tag = "cluster", params(Paging),
    responses((status = OK, body = Page<OpenJoinToken>)))]
async fn list_join_tokens(
    State(portal): State<Portal>,
    caller: Caller,
    paging: Query<Paging>,
) -> Result<Json<Page<OpenJoinToken>>> {
    portal.cluster.join_tokens(&caller, &paging.0).await.map(Json)
}

/// Revokes a join token; nodes that have joined with it stay. For admins.
#[utoipa::path(delete, path = "/join-tokens/{id}", tag = "cluster", responses((status = NO_CONTENT)))]
async fn revoke_join_token(
    State(portal): State<Portal>,
    caller: Caller,
    Path(id): Path<TokenId>,
) -> Result<StatusCode> {
    portal.cluster.revoke_join_token(&caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists the devices, with their load.
#[utoipa::path(get, path = "/devices", tag = "cluster", params(DeviceFilter, Paging),
    responses((status = OK, body = Page<Device>)))]
async fn list_devices(
    State(portal): State<Portal>,
    caller: Caller,
    Query(filter): Query<DeviceFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Device>>> {
    portal.cluster.devices(&caller, &filter, &paging).map(Json)
}

/// Reads a device, with all its OpenCL properties.
#[utoipa::path(get, path = "/devices/{node}/{index}", tag = "cluster", responses((status = OK, body = Device)))]
async fn get_device(
    State(portal): State<Portal>,
    caller: Caller,
    Path((node, index)): Path<(String, usize)>,
) -> Result<Json<Device>> {
    portal.cluster.device(&caller, &node, index).map(Json)
}
