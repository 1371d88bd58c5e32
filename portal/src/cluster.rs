//! The inventory of nodes and devices.

mod enrolment;
mod record;

use std::sync::Arc;

use itertools::Itertools;
use oclave_protocol::api::{Device, DeviceInfo, DeviceLoad, DeviceType, Node, NodeChange, Page, Role};
use serde::Deserialize;
use tokio::sync::Mutex;
use utoipa::IntoParams;

pub(crate) use self::record::NodeRecord;
use crate::{
    Caller, Error, Paging, Result,
    dispatch::{Dispatcher, Member, State},
    scheduler::DeviceId,
    site::Site,
    store::Store,
};

pub struct Cluster {
    store: Store,
    site: Site,
    dispatcher: Arc<Dispatcher>,
    /// Held from reading a node's record until its change is both stored and live.
    changing: Mutex<()>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeviceFilter {
    #[serde(rename = "type")]
    pub kind: Option<DeviceType>,
    /// A node's name.
    pub node: Option<String>,
}

impl Cluster {
    pub(crate) fn new(store: Store, site: Site, dispatcher: Arc<Dispatcher>) -> Self {
        Self { store, site, dispatcher, changing: Mutex::new(()) }
    }

    /// By name.
    pub fn nodes(&self, caller: &Caller, paging: &Paging) -> Result<Page<Node>> {
        caller.require(Role::Viewer)?;
        let state = self.dispatcher.state();
        let members = by_name(&state).filter(|member| Some(&member.record.name) > paging.cursor.as_ref());
        paging.page(members.map(node), |node| node.name.clone())
    }

    pub fn node(&self, caller: &Caller, name: &str) -> Result<Node> {
        caller.require(Role::Viewer)?;
        named(&self.dispatcher.state(), name).map(node)
    }

    /// By node and index, without their properties.
    pub fn devices(&self, caller: &Caller, filter: &DeviceFilter, paging: &Paging) -> Result<Page<Device>> {
        caller.require(Role::Viewer)?;
        let after = paging.cursor.as_deref().map(|id| {
            let (node, index) = id.split_once('/').unwrap_or((id, ""));
            (node, index.parse().unwrap_or(usize::MAX))
        });
        let state = self.dispatcher.state();
        let devices = by_name(&state)
            .filter(|member| filter.node.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&member.record.name)))
            .flat_map(|member| member.record.devices.iter().enumerate().map(move |(index, info)| (member, index, info)))
            .filter(|&(member, index, _)| Some((member.record.name.as_str(), index)) > after)
            .filter(|(_, _, info)| filter.kind.is_none_or(|kind| kind == info.kind))
            .map(|(member, index, info)| device(&state, caller, member, index, info.clone()));
        paging.page(devices, |device| device.id.clone())
    }

    pub fn device(&self, caller: &Caller, node: &str, index: usize) -> Result<Device> {
        caller.require(Role::Viewer)?;
        let state = self.dispatcher.state();
        let member = named(&state, node)?;
        let info = member.record.described(index);
        let info =
            info.ok_or_else(|| Error::not_found(format!("node {} has no device {index}", member.record.name)))?;
        Ok(device(&state, caller, member, index, info))
    }

    pub async fn change_node(&self, caller: &Caller, name: &str, change: NodeChange) -> Result<Node> {
        caller.require(Role::Admin)?;
        let _changing = self.changing.lock().await;
        let mut record = named(&self.dispatcher.state(), name)?.record.clone();
        record.allow_unconfined = change.allow_unconfined.unwrap_or(record.allow_unconfined);
        self.store.write(vec![record.upsert()]).await?;
        self.dispatcher.change(|state| state.put_node(record));
        self.node(caller, name)
    }

    /// Its key stops working, and its running jobs run again elsewhere.
    pub async fn remove_node(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        let _changing = self.changing.lock().await;
        let id = named(&self.dispatcher.state(), name)?.record.id;
        self.store.write(vec![NodeRecord::delete(id)]).await?;
        self.dispatcher.change(|state| state.remove_node(id, enrolment::unknown_key().into()));
        Ok(())
    }
}

fn by_name(state: &State) -> impl Iterator<Item = &Member> {
    state.nodes.values().sorted_by_key(|member| &member.record.name)
}

fn named<'a>(state: &'a State, name: &str) -> Result<&'a Member> {
    let member = state.nodes.values().find(|member| member.record.name.eq_ignore_ascii_case(name));
    member.ok_or_else(|| Error::not_found(format!("there is no node {name:?}")))
}

fn node(Member { record, session }: &Member) -> Node {
    Node {
        id: record.id,
        name: record.name.clone(),
        online: session.is_some(),
        info: record.info.clone(),
        allow_unconfined: record.allow_unconfined,
        devices: record.devices.len() as u32,
        load: session.as_ref().and_then(|session| session.host),
        seen_at: record.seen_at,
    }
}

fn device(
    state: &State,
    caller: &Caller,
    Member { record, session }: &Member,
    index: usize,
    info: DeviceInfo,
) -> Device {
    let id = DeviceId { node: record.id, index };
    let tenants = state.scheduler.tenants(id);
    let programs = state.scheduler.programs(id);
    let reserved = tenants.iter().map(|tenant| tenant.memory).chain(programs.clone().map(|(_, claim)| claim.memory));
    let memory_reserved = reserved.fold(0, u64::saturating_add);
    let held = programs.filter_map(|(slice, _)| state.slices.live.get(&slice));
    let load = session.as_ref().and_then(|session| session.devices.get(index));
    let mut jobs = tenants.iter().map(|tenant| tenant.job);
    Device {
        id: state.scheduler.device_name(id),
        node: record.name.clone(),
        online: session.is_some(),
        info,
        load: load.map(|&load| DeviceLoad { memory_reserved, ..load }),
        in_use: !tenants.is_empty() || held.clone().next().is_some(),
        programs: held.filter(|held| caller.sees(held.owner)).map(|held| held.shown.program.clone()).collect(),
        job: jobs.find(|&job| caller.may(Role::User) && state.sees_job(caller, job)),
    }
}
