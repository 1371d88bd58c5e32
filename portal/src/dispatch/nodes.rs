//! Nodes and their sessions.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use bytes::Bytes;
use oclave_protocol::{
    NodeId,
    api::{DeviceLoad, HostLoad},
    control::{FromAgent, Hello, Joined, ToAgent},
};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Status;

use super::{Dispatcher, State};
use crate::{cluster::NodeRecord, store};

pub(crate) struct Member {
    pub record: NodeRecord,
    pub session: Option<Session>,
}

/// Dropping it ends its [`Connection`].
pub(crate) struct Session {
    pub instance: u64,
    pub host: Option<HostLoad>,
    pub devices: Vec<DeviceLoad>,
    pub descriptions: Vec<Bytes>,
    pub addresses: Vec<SocketAddr>,
    connection: Connection,
    _end: DropGuard,
}

/// The stream to one agent.
#[derive(Clone)]
pub(crate) struct Connection {
    pub node: NodeId,
    pub outbox: mpsc::Sender<Result<ToAgent, Status>>,
    pub ended: CancellationToken,
}

impl State {
    /// Adds a node, or replaces its record.
    pub fn put_node(&mut self, record: NodeRecord) {
        self.scheduler.on_profile(record.id, record.profile(), Instant::now());
        let session = self.nodes.remove(&record.id).and_then(|member| member.session);
        self.nodes.insert(record.id, Member { record, session });
    }

    pub fn remove_node(&mut self, id: NodeId, farewell: Status) {
        self.end_slices(|held| held.is_on(id), "an admin removed its node");
        if let Some(session) = self.nodes.remove(&id).and_then(|member| member.session) {
            _ = session.connection.outbox.try_send(Err(farewell));
        }
        self.scheduler.on_removed(id);
    }

    /// Begins a session, in place of any other.
    pub fn connect(&mut self, connection: Connection, hello: &Hello) {
        let node = connection.node;
        let Some(member) = self.nodes.get_mut(&node) else { return };
        let welcome = ToAgent::Welcome(Joined { node, name: member.record.name.clone() });
        let end = connection.ended.clone().drop_guard();
        let (instance, descriptions, addresses) = (hello.instance, hello.descriptions.clone(), hello.addresses.clone());
        member.session =
            Some(Session { instance, descriptions, addresses, host: None, devices: Vec::new(), connection, _end: end });
        tracing::info!("node {} is online", member.record.name);
        self.send(node, welcome);
        self.scheduler.on_hello(node, &hello.attempts, Instant::now());
    }

    /// What an offline node misses is made up for when it says hello.
    pub fn send(&self, node: NodeId, message: ToAgent) {
        let Some(session) = self.nodes.get(&node).and_then(|member| member.session.as_ref()) else { return };
        if session.connection.outbox.try_send(Ok(message)).is_err() {
            session.connection.ended.cancel();
        }
    }

    fn current(&mut self, connection: &Connection) -> Option<&mut Member> {
        let same = |session: &Session| session.connection.outbox.same_channel(&connection.outbox);
        self.nodes.get_mut(&connection.node).filter(|member| member.session.as_ref().is_some_and(same))
    }
}

impl Dispatcher {
    pub fn receive(self: &Arc<Self>, connection: &Connection, message: FromAgent) {
        let node = connection.node;
        self.change(|state| {
            let Some(Member { record, session: Some(session) }) = state.current(connection) else { return };
            record.seen_at = store::now();
            match message {
                FromAgent::Load { host, devices, slices } => {
                    session.host = Some(HostLoad { cpu: share(host.cpu), ..host });
                    let sound = |load: &DeviceLoad| DeviceLoad { busy: share(load.busy), ..*load };
                    session.devices = devices.iter().take(record.devices.len()).map(sound).collect();
                    slices.into_iter().for_each(|load| state.on_slice_load(node, load));
                }
                FromAgent::Progress { attempt, progress, log } => state.on_progress(node, attempt, progress, &log),
                FromAgent::Finished { attempt, outcome } => state.on_finished(node, attempt, *outcome),
                FromAgent::Opened { slice, certificate } => state.slices.on_opened(node, slice, certificate),
                FromAgent::Ended { slice, reason } => state.on_slice_ended(node, slice, &reason),
                FromAgent::WorkerFailed { slice, reason } => state.slices.on_worker_failed(node, slice, &reason),
                FromAgent::Hello(_) => connection.ended.cancel(),
            }
            state.scheduler.on_heard(node, Instant::now());
        });
    }

    pub fn disconnect(self: &Arc<Self>, connection: &Connection) {
        self.change(|state| {
            if state.current(connection).is_some() {
                state.scheduler.on_disconnect(connection.node);
                self.hang_up(state, connection.node);
            }
        });
    }

    pub(super) fn hang_up(&self, state: &mut State, node: NodeId) {
        if let Some(member) = state.nodes.get_mut(&node)
            && member.session.take().is_some()
        {
            tracing::info!("node {} is offline", member.record.name);
            drop(self.store.write(vec![member.record.update_seen()]));
        }
    }
}

fn share(number: f32) -> f32 {
    super::within(number.into(), 1.0) as f32
}
