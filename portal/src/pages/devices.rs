use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use itertools::Itertools;
use oclave_protocol::api::{Device, JoinToken, NewJoinToken, Node, NodeChange, Role, User};

use super::{Section, every, filters, live::Live, session::Visitor};
use crate::{Caller, Portal, Result, cluster::DeviceFilter};

#[derive(Template, WebTemplate)]
#[template(path = "devices/list.html", blocks = ["live"])]
struct DeviceList {
    user: User,
    nodes: Vec<(Node, Vec<Device>)>,
    join: Option<Join>,
}

struct Join {
    token: JoinToken,
    /// Only the portal's own machine can reach it.
    on_loopback: bool,
}

/// Of what is online.
#[derive(Default)]
struct Totals {
    nodes: usize,
    devices: usize,
    free: usize,
    memory: u64,
    reserved: u64,
    flops: f64,
}

impl DeviceList {
    const SECTION: Section = Section::Devices;

    async fn load(portal: &Portal, caller: &Caller) -> Result<Self> {
        let nodes = every(|paging| async move { portal.cluster.nodes(caller, &paging) }).await?;
        let devices = every(|paging| async move { portal.cluster.devices(caller, &DeviceFilter::default(), &paging) });
        let mut devices = devices.await?.into_iter().into_group_map_by(|device| device.node.clone());
        let with_devices = |node: Node| {
            let devices = devices.remove(&node.name).unwrap_or_default();
            (node, devices)
        };
        Ok(Self { user: caller.user.clone(), nodes: nodes.into_iter().map(with_devices).collect(), join: None })
    }

    fn totals(&self) -> Totals {
        let online = self.nodes.iter().filter(|(node, _)| node.online);
        let mut totals = Totals { nodes: online.clone().count(), ..Totals::default() };
        for device in online.flat_map(|(_, devices)| devices) {
            totals.devices += 1;
            totals.free += usize::from(!device.in_use);
            totals.memory = totals.memory.saturating_add(device.info.memory);
            totals.reserved = totals.reserved.saturating_add(device.load.unwrap_or_default().memory_reserved);
            totals.flops += device.info.speed.flops;
        }
        totals
    }
}

pub async fn list(State(portal): State<Portal>, Visitor(caller): Visitor) -> Result<impl IntoResponse> {
    DeviceList::load(&portal, &caller).await
}

pub async fn live_list(live: Live) -> Response {
    live.stream(
        |portal, caller| async move { Ok(DeviceList::load(&portal, &caller).await?.as_live().render()?.into()) },
    )
}

pub async fn add_node(State(portal): State<Portal>, Visitor(caller): Visitor) -> Result<impl IntoResponse> {
    let token = portal.cluster.join_token(&caller, NewJoinToken::default()).await?;
    let on_loopback = matches!(portal.site.url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"));
    Ok(DeviceList { join: Some(Join { token, on_loopback }), ..DeviceList::load(&portal, &caller).await? })
}

pub async fn allow_unconfined(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path((node, allowed)): Path<(String, bool)>,
) -> Result<Redirect> {
    portal.cluster.change_node(&caller, &node, NodeChange { allow_unconfined: Some(allowed) }).await?;
    Ok(Redirect::to("/"))
}

pub async fn remove_node(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path(node): Path<String>,
) -> Result<Redirect> {
    portal.cluster.remove_node(&caller, &node).await?;
    Ok(Redirect::to("/"))
}

#[derive(Template, WebTemplate)]
#[template(path = "devices/one.html", blocks = ["live"])]
struct DevicePage {
    user: User,
    device: Device,
}

impl DevicePage {
    const SECTION: Section = Section::Devices;

    fn load(portal: &Portal, caller: Caller, (node, index): &(String, usize)) -> Result<Self> {
        Ok(Self { device: portal.cluster.device(&caller, node, *index)?, user: caller.user })
    }
}

pub async fn one(
    State(portal): State<Portal>,
    Visitor(caller): Visitor,
    Path(id): Path<(String, usize)>,
) -> Result<impl IntoResponse> {
    DevicePage::load(&portal, caller, &id)
}

pub async fn live_one(live: Live, Path(id): Path<(String, usize)>) -> Response {
    live.stream(move |portal, caller| {
        let page = DevicePage::load(&portal, caller, &id);
        async { Ok(page?.as_live().render()?.into()) }
    })
}
