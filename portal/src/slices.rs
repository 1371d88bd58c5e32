//! Programs' slices, as their users and admins see them.

mod relay;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use itertools::Itertools;
use oclave_protocol::{
    SliceId,
    api::{Access, Base64, NewSlices, Offer, Page, Role, Slice, SliceState, User},
    spec::{Count, Requirements},
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use utoipa::IntoParams;

use self::relay::Tickets;
pub(crate) use self::relay::Upgrade;
use crate::{
    Caller, Error, Paging, Result,
    dispatch::{Dispatcher, Held, State},
    limits,
    scheduler::{Demand, DeviceId, Obstacle, Request, Turn},
    store,
};

/// For a node to open a slice, or to come to a relay.
const NODE_TIME: Duration = Duration::from_secs(10);

pub struct Slices {
    dispatcher: Arc<Dispatcher>,
    tickets: Tickets,
    stopping: CancellationToken,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SliceFilter {
    /// By default, those that wait or run.
    pub state: Option<SliceState>,
    /// A user's name.
    pub user: Option<String>,
    /// Such as `gpu-03/0`.
    pub device: Option<String>,
}

impl Slices {
    pub(crate) fn new(dispatcher: Arc<Dispatcher>, stopping: CancellationToken) -> Self {
        Self { dispatcher, tickets: Tickets::default(), stopping }
    }

    /// The online devices that suit, the best free one first. If there is none, the error says why.
    pub fn offers(&self, caller: &Caller, devices: Requirements) -> Result<Vec<Offer>> {
        caller.require(Role::User)?;
        devices.check()?;
        let (memory_limit, request) = (devices.memory.map(|size| size.0), request(&caller.user, devices));
        let state = self.dispatcher.state();
        let offer = |(device, _): (DeviceId, _)| {
            let description = state.nodes[&device.node].session.as_ref()?.descriptions.get(device.index)?;
            Some(Offer {
                id: state.scheduler.device_name(device),
                memory_limit,
                description: Base64(description.clone()),
            })
        };
        let offers: Vec<_> = state.scheduler.ranked(&request).into_iter().filter_map(offer).collect();
        if offers.is_empty() {
            state.scheduler.hindrance(&request).map_err(unmeetable)?;
            return Err(Error::conflict("every device that suits is offline; `oclave nodes` shows which nodes are"));
        }
        Ok(offers)
    }

    /// Answers once those that need not wait can be reached.
    pub async fn create(&self, caller: &Caller, new: NewSlices) -> Result<Vec<Slice>> {
        caller.require(Role::User)?;
        let count = new.check()?;
        let mut slices = Vec::new();
        for id in self.dispatcher.change(|state| create(state, &caller.user, new, count))? {
            let settled = |held: &Held| held.device.is_none() || held.certificate.is_some();
            slices.push(self.hold(caller, id, NODE_TIME, settled).await?);
        }
        Ok(slices)
    }

    /// Starts a slice that is on standby. Without a `wait`, it is refused unless its device has room now.
    pub async fn start(&self, caller: &Caller, id: SliceId, wait: Option<Duration>) -> Result<Slice> {
        self.dispatcher.change(|state| {
            let held = owned(state, caller, id)?;
            if held.shown.state != SliceState::Standby {
                return Ok(());
            }
            let (turn, demand) = (Turn(store::new_id()), held.demand.clone());
            let request = Request { turn, slices: vec![id], demand, device: held.device };
            match state.scheduler.hindrance(&request).map_err(unmeetable)? {
                Some(why) if why.obstacle == Obstacle::Offline => return Err(unavailable(why)),
                Some(why) if wait.is_none() => {
                    return Err(Error::conflict(format!(
                        "{why}; a program that holds a device does not wait for another, \
                         so ask for all at once with `oclave run --devices N`"
                    )));
                }
                _ => line_up(state, request),
            }
            Ok(())
        })?;
        self.hold(caller, id, wait.unwrap_or_default(), |held| held.shown.state != SliceState::Waiting).await
    }

    /// Holds the answer for up to `wait`, until the slice can be reached.
    pub async fn get(&self, caller: &Caller, id: SliceId, wait: Duration) -> Result<Slice> {
        self.hold(caller, id, wait, |held| held.certificate.is_some() && held.turn.is_none()).await
    }

    /// The caller's, or for an admin everyone's; the newest first.
    pub fn list(&self, caller: &Caller, filter: &SliceFilter, paging: &Paging) -> Result<Page<Slice>> {
        caller.require(Role::User)?;
        let (state, before) = (self.dispatcher.state(), paging.cursor::<SliceId>()?);
        let usual = [SliceState::Waiting, SliceState::Running];
        let wanted = |Held { shown, owner, .. }: &&Held| {
            caller.sees(*owner)
                && before.is_none_or(|before| shown.id < before)
                && filter.state.as_ref().map_or(&usual[..], std::slice::from_ref).contains(&shown.state)
                && filter.user.as_ref().is_none_or(|user| user.eq_ignore_ascii_case(&shown.user))
                && (filter.device.is_none() || filter.device == shown.device)
        };
        let all = state.slices.live.values().chain(&state.slices.ended).filter(wanted);
        paging.page(all.sorted_by_key(|held| held.shown.id).rev().map(|held| show(&state, held)), |slice| slice.id)
    }

    /// For its owner or an admin.
    pub fn end(&self, caller: &Caller, id: SliceId) -> Result<()> {
        self.dispatcher.change(|state| {
            seen(state, caller, id)?;
            state.end_slice(id, &format!("{} ended the slice", caller.user.name));
            Ok(())
        })
    }

    async fn hold(&self, caller: &Caller, id: SliceId, wait: Duration, done: impl Fn(&Held) -> bool) -> Result<Slice> {
        let (mut changes, deadline) = (self.dispatcher.changes(), tokio::time::Instant::now() + wait);
        loop {
            {
                let mut state = self.dispatcher.state();
                let held = seen(&state, caller, id)?;
                let (own, turn) = (held.owner == caller.user.id, held.turn);
                let over = tokio::time::Instant::now() >= deadline || self.stopping.is_cancelled();
                let answer = (over || done(held) || held.shown.state == SliceState::Ended)
                    .then(|| Slice { access: access(&state, held).filter(|_| own), ..show(&state, held) });
                state.slices.asked.extend(turn.filter(|_| own).map(|turn| (turn, Instant::now())));
                if let Some(slice) = answer {
                    return Ok(slice);
                }
            }
            // There is a change at least every second.
            self.stopping.run_until_cancelled(tokio::time::timeout_at(deadline, changes.changed())).await;
        }
    }
}

fn request(user: &User, devices: Requirements) -> Request {
    let (turn, slices) = (Turn(store::new_id()), vec![SliceId(store::new_id())]);
    Request { turn, slices, demand: Demand::of_program(devices, user), device: None }
}

fn create(state: &mut State, user: &User, new: NewSlices, count: Count) -> Result<Vec<SliceId>> {
    let mut request = request(user, new.devices.clone());
    let ranked = state.scheduler.ranked(&request);
    let count = match (&new.device, count) {
        (Some(name), _) => {
            let named = ranked.iter().find(|&&(device, _)| state.scheduler.device_name(device) == *name);
            let unknown = || Error::invalid("device", format!("you may use no device {name:?} that suits"));
            match *named.ok_or_else(unknown)? {
                (_, Some(Obstacle::Offline)) => return Err(unavailable(format!("{name} is offline"))),
                (device, _) => request.device = Some(device),
            }
            1
        }
        (None, Count::Exactly(count)) => count,
        (None, Count::All) => ranked.iter().filter(|(_, obstacle)| obstacle.is_none()).count().max(1),
    };
    if state.slices.ids(|held| held.owner == user.id).len() + count > limits::SLICES_PER_USER {
        let detail = format!("a user may hold {} slices; end some with `oclave slices end`", limits::SLICES_PER_USER);
        return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, detail));
    }
    request.slices.resize_with(count, || SliceId(store::new_id()));
    state.scheduler.hindrance(&request).map_err(unmeetable)?;
    let ids = request.slices.clone();
    for &id in &ids {
        let held = Held::new(id, user, new.program.clone(), new.devices.clone(), new.timeout.map(|span| span.0));
        state.slices.live.insert(id, held);
    }
    match request.device {
        Some(device) => state.open_slice(ids[0], device),
        None => line_up(state, request),
    }
    Ok(ids)
}

fn line_up(state: &mut State, request: Request) {
    for id in &request.slices {
        let wait = |held: &mut Held| (held.shown.state, held.turn) = (SliceState::Waiting, Some(request.turn));
        state.slices.live.entry(*id).and_modify(wait);
    }
    state.slices.asked.insert(request.turn, Instant::now());
    state.scheduler.on_request(request);
}

fn seen<'a>(state: &'a State, caller: &Caller, id: SliceId) -> Result<&'a Held> {
    caller.require(Role::User)?;
    let held = state.slices.find(id).filter(|held| caller.sees(held.owner));
    held.ok_or_else(|| Error::not_found(format!("there is no slice {id}")))
}

fn owned<'a>(state: &'a State, caller: &Caller, id: SliceId) -> Result<&'a Held> {
    let held = Some(seen(state, caller, id)?).filter(|held| held.owner == caller.user.id);
    held.ok_or_else(|| Error::new(StatusCode::FORBIDDEN, format!("only its owner may use slice {id}")))
}

fn show(state: &State, held: &Held) -> Slice {
    let Some(request) = held.turn.and_then(|turn| state.scheduler.request(turn)) else { return held.shown.clone() };
    let reason = state.scheduler.hindrance(request).map_or_else(Some, |why| why.map(|why| why.to_string()));
    Slice { reason, ..held.shown.clone() }
}

fn access(state: &State, held: &Held) -> Option<Access> {
    let addresses = state.nodes.get(&held.device?.node)?.session.as_ref()?.addresses.clone();
    Some(Access { addresses, certificate: Base64(held.certificate.clone()?), pass: held.pass.clone() })
}

fn unmeetable(why: String) -> Error {
    Error::invalid("", why)
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; try again when its agent is back"))
}
