//! Joins a program's connection to one that its node dials. What crosses is the link's own TLS, unread.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use hyper::upgrade::OnUpgrade;
use oclave_protocol::{NodeId, SliceId, api::RELAY_PROTOCOL, control::ToAgent};
use tokio::{io::copy_bidirectional_with_sizes, sync::oneshot, time::timeout};

use super::{NODE_TIME, Slices, owned, unavailable};
use crate::{Caller, Error, Portal, Result, limits, server::take_over};

const BATCH_BYTES: usize = 128 << 10;

/// The programs that wait for their node to dial.
pub(super) type Tickets = Mutex<HashMap<(NodeId, u64), oneshot::Sender<Upgrade>>>;

/// A request's connection, to be had once it is answered.
pub(crate) struct Upgrade(OnUpgrade);

impl FromRequestParts<Portal> for Upgrade {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Portal) -> Result<Self> {
        let ours = parts.headers.get(header::UPGRADE).is_some_and(|protocol| protocol == RELAY_PROTOCOL);
        parts.extensions.remove().filter(|_| ours).map(Self).ok_or_else(|| {
            let detail =
                format!("a relay needs HTTP/1.1 and `Upgrade: {RELAY_PROTOCOL}`, which any proxy must pass on");
            Error::new(StatusCode::UPGRADE_REQUIRED, detail)
        })
    }
}

impl Slices {
    /// The program's end.
    pub(crate) async fn relay(&self, caller: &Caller, id: SliceId, program: Result<Upgrade>) -> Result<Response> {
        let (ticket, (sender, arrival)) = (rand::random(), oneshot::channel());
        let (program, counted) = {
            let state = self.dispatcher.state();
            let held = owned(&state, caller, id)?;
            let program = program?;
            let device = held.device.filter(|_| held.certificate.is_some());
            let device = device.ok_or_else(|| Error::conflict(format!("slice {id} is {}", held.shown.state)))?;
            if Arc::strong_count(&held.relays) > limits::RELAYS_PER_SLICE {
                let detail = format!("a slice may have {} relayed connections", limits::RELAYS_PER_SLICE);
                return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, detail));
            }
            let mut tickets = self.tickets.lock().unwrap();
            tickets.retain(|_, program| !program.is_closed());
            tickets.insert((device.node, ticket), sender);
            state.send(device.node, ToAgent::Relay { ticket });
            (program, held.relays.clone())
        };
        let Some(Ok(Ok(node))) = self.stopping.run_until_cancelled(timeout(NODE_TIME, arrival)).await else {
            return Err(unavailable("the node did not come to the relay"));
        };
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            let _counted = counted;
            let (mut program, mut node) = (take_over(program.0).await?, take_over(node.0).await?);
            copy_bidirectional_with_sizes(&mut program, &mut node, BATCH_BYTES, BATCH_BYTES).await.ok()
        }));
        Ok(switching())
    }

    /// The node's end.
    pub(crate) fn answer_relay(&self, node: NodeId, ticket: u64, upgrade: Upgrade) -> Result<Response> {
        let program = self.tickets.lock().unwrap().remove(&(node, ticket));
        let joined = program.and_then(|program| program.send(upgrade).ok());
        joined.map(|()| switching()).ok_or_else(|| Error::not_found("no program waits at this relay"))
    }
}

fn switching() -> Response {
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, RELAY_PROTOCOL)];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}
