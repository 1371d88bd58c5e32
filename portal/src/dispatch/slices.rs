//! Programs' slices. They are not stored: after a restart, each node tells of those that it holds.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use oclave_protocol::{
    NodeId, Secret, Size, SliceId, UserId,
    api::{Slice, SliceState, Traffic, User},
    control::{SliceLoad, SliceOrder, ToAgent},
    spec::Requirements,
};

use super::{State, report::shorten};
use crate::{
    limits,
    scheduler::{Claim, Demand, DeviceId, Turn},
    store,
};

pub(crate) const BARRED: &str = "its user may no longer run programs";
const REASON_BYTES: usize = 1000;
/// A slice is given up after so long without the session of its node, or, while it waits, a question from its owner.
const ABSENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Ledger {
    pub live: BTreeMap<SliceId, Held>,
    /// The latest last.
    pub ended: VecDeque<Held>,
    /// When each waiting request was last asked about.
    pub asked: BTreeMap<Turn, Instant>,
}

pub(crate) struct Held {
    /// Without its access, and without the reason of a wait.
    pub shown: Slice,
    pub owner: UserId,
    pub demand: Demand,
    pub timeout: Option<Duration>,
    pub pass: Secret,
    pub device: Option<DeviceId>,
    /// Known once its node has opened it.
    pub certificate: Option<Bytes>,
    /// Of the request that it waits in.
    pub turn: Option<Turn>,
    /// Since when its node has been away. If it has ended for that, its node may yet say otherwise.
    pub unheard: Option<Instant>,
    /// Each relayed connection has a clone.
    pub relays: Arc<()>,
}

impl Held {
    pub fn new(id: SliceId, user: &User, program: String, devices: Requirements, timeout: Option<Duration>) -> Self {
        let shown = Slice {
            id,
            user: user.name.clone(),
            program,
            device: None,
            state: SliceState::Standby,
            reason: None,
            worker_failures: 0,
            worker_failure: None,
            exclusive: devices.exclusive,
            memory_limit: devices.memory.map(|size| size.0),
            memory_used: 0,
            traffic: Traffic::default(),
            created_at: store::now(),
            started_at: None,
            ended_at: None,
            access: None,
        };
        let (owner, demand, pass) = (user.id, Demand::of_program(devices, user), Secret::random());
        let relays = Arc::default();
        Self { shown, owner, demand, timeout, pass, device: None, certificate: None, turn: None, unheard: None, relays }
    }

    pub fn is_on(&self, node: NodeId) -> bool {
        self.device.is_some_and(|device| device.node == node)
    }

    fn claim(&self) -> Claim {
        Claim { memory: self.shown.memory_limit.unwrap_or(self.shown.memory_used), exclusive: self.shown.exclusive }
    }
}

impl Ledger {
    pub fn find(&self, id: SliceId) -> Option<&Held> {
        self.live.get(&id).or_else(|| self.ended.iter().rfind(|held| held.shown.id == id))
    }

    pub fn ids(&self, wanted: impl Fn(&Held) -> bool) -> Vec<SliceId> {
        self.live.values().filter(|held| wanted(held)).map(|held| held.shown.id).collect()
    }

    fn on(&mut self, node: NodeId, id: SliceId) -> Option<&mut Held> {
        self.live.get_mut(&id).filter(|held| held.is_on(node))
    }

    pub(super) fn on_opened(&mut self, node: NodeId, id: SliceId, certificate: Bytes) {
        if let Some(held) = self.on(node, id) {
            held.certificate = Some(certificate);
        }
    }

    pub(super) fn on_worker_failed(&mut self, node: NodeId, id: SliceId, reason: &str) {
        if let Some(Held { shown, .. }) = self.on(node, id) {
            shown.worker_failures = shown.worker_failures.saturating_add(1);
            shown.worker_failure = Some(one_line(reason));
        }
    }
}

impl State {
    /// Has a node open a slice, on standby or running.
    pub fn open_slice(&mut self, id: SliceId, device: DeviceId) {
        let Some(held) = self.slices.live.get_mut(&id) else { return };
        (held.device, held.shown.device) = (Some(device), Some(self.scheduler.device_name(device)));
        let order = SliceOrder {
            id,
            user: held.owner,
            program: held.shown.program.clone(),
            device: device.index,
            pass: held.pass.clone(),
            memory: held.shown.memory_limit,
            exclusive: held.shown.exclusive,
            timeout: held.timeout,
            started: held.shown.state == SliceState::Running,
            created_at: held.shown.created_at,
        };
        self.send(device.node, ToAgent::Open(order));
    }

    pub(super) fn grant(&mut self, id: SliceId, device: DeviceId) {
        let Some(held) = self.slices.live.get_mut(&id) else { return };
        (held.shown.state, held.shown.started_at) = (SliceState::Running, Some(store::now()));
        held.turn.take().and_then(|turn| self.slices.asked.remove(&turn));
        match held.device {
            Some(_) => self.send(device.node, ToAgent::Start(id)),
            None => self.open_slice(id, device),
        }
    }

    /// Also ends those that wait to start together with it.
    pub fn end_slice(&mut self, id: SliceId, reason: &str) {
        if let Some(held) = self.slices.live.get_mut(&id) {
            held.unheard = None;
            if let Some(device) = held.device {
                self.send(device.node, ToAgent::End { slice: id, reason: reason.to_owned() });
            }
        }
        self.close_slice(id, reason);
    }

    pub(super) fn on_slice_ended(&mut self, node: NodeId, id: SliceId, reason: &str) {
        if self.slices.on(node, id).is_some() {
            self.close_slice(id, &one_line(reason));
        }
    }

    pub(super) fn on_slice_load(&mut self, node: NodeId, load: SliceLoad) {
        let Some(held) = self.slices.on(node, load.id) else { return };
        held.shown.memory_used = load.memory;
        held.shown.traffic = Traffic { to_device: load.received, from_device: load.sent };
        if let (SliceState::Running, Some(device)) = (held.shown.state, held.device) {
            self.scheduler.on_claim(load.id, device, held.claim());
        }
    }

    /// Takes a node's word for which slices it holds. `users` has those of their owners who may still run programs.
    pub fn adopt_slices(&mut self, node: NodeId, told: Vec<(SliceOrder, Bytes)>, users: &HashMap<UserId, User>) {
        let gone = |held: &Held| held.is_on(node) && told.iter().all(|(order, _)| order.id != held.shown.id);
        for id in self.slices.ids(gone) {
            self.close_slice(id, "its node came back without it");
        }
        for (order, certificate) in told {
            let id = order.id;
            let owner = users.get(&order.user);
            let refusal = match (self.slices.find(id), owner) {
                (Some(held), _) if !held.is_on(node) => Some("it belongs to another node".to_owned()),
                (Some(Held { shown: Slice { reason: Some(reason), .. }, unheard: None, .. }), _) => {
                    Some(reason.clone())
                }
                (_, None) => Some(BARRED.to_owned()),
                (_, Some(owner)) => self.adopt(node, order, certificate, owner).err(),
            };
            if let Some(reason) = refusal {
                self.on_slice_ended(node, id, &reason);
                self.send(node, ToAgent::End { slice: id, reason });
            }
        }
    }

    fn adopt(&mut self, node: NodeId, order: SliceOrder, certificate: Bytes, owner: &User) -> Result<(), String> {
        let SliceOrder { id, program, pass, memory, exclusive, timeout, started, created_at, .. } = order;
        let device = DeviceId { node, index: order.device };
        if self.nodes.get(&node).is_none_or(|member| device.index >= member.record.devices.len()) {
            return Err("its device is gone".to_owned());
        }
        self.slices.ended.retain(|held| held.shown.id != id);
        let held = self.slices.live.entry(id).or_insert_with(|| {
            let devices = Requirements { memory: memory.map(Size), exclusive, ..Requirements::default() };
            let mut held = Held { pass, ..Held::new(id, owner, one_line(&program), devices, timeout) };
            held.shown.created_at = created_at;
            if started {
                (held.shown.state, held.shown.started_at) = (SliceState::Running, Some(created_at));
            }
            held
        });
        (held.device, held.shown.device) = (Some(device), Some(self.scheduler.device_name(device)));
        (held.certificate, held.unheard) = (Some(certificate), None);
        if held.shown.state == SliceState::Running {
            self.scheduler.on_claim(id, device, held.claim());
            if !started {
                self.send(node, ToAgent::Start(id));
            }
        }
        Ok(())
    }

    /// Gives up the slices whose node is away, and the waits that nobody asks about.
    pub(super) fn sweep_slices(&mut self, now: Instant) {
        for held in self.slices.live.values_mut() {
            let online = |device: DeviceId| self.nodes.get(&device.node).is_some_and(|node| node.session.is_some());
            if !held.device.is_none_or(online) {
                held.unheard.get_or_insert(now);
            }
        }
        for id in self.slices.ids(|held| held.unheard.is_some_and(|since| now - since >= ABSENCE)) {
            self.close_slice(id, "its node stopped answering");
        }
        let forsaken: Vec<_> = self.slices.asked.extract_if(.., |_, asked| now - *asked >= ABSENCE).collect();
        for id in forsaken.into_iter().filter_map(|(turn, _)| self.scheduler.on_withdrawn(turn)).flat_map(|r| r.slices)
        {
            match self.slices.live.get_mut(&id) {
                Some(held) if held.device.is_some() => (held.shown.state, held.turn) = (SliceState::Standby, None),
                _ => drop(self.slices.live.remove(&id)),
            }
        }
    }

    pub fn end_slices(&mut self, which: impl Fn(&Held) -> bool, reason: &str) {
        self.slices.ids(which).into_iter().for_each(|id| self.end_slice(id, reason));
    }

    fn close_slice(&mut self, id: SliceId, reason: &str) {
        let Some(mut held) = self.slices.live.remove(&id) else { return };
        if let Some(device) = held.device {
            self.scheduler.on_released(id, device);
        }
        if let Some(request) = held.turn.take().and_then(|turn| self.scheduler.on_withdrawn(turn)) {
            self.slices.asked.remove(&request.turn);
            request.slices.into_iter().for_each(|other| self.close_slice(other, reason));
        }
        let shown = &mut held.shown;
        (shown.state, shown.reason, shown.ended_at) = (SliceState::Ended, Some(reason.to_owned()), Some(store::now()));
        (shown.memory_used, held.certificate) = (0, None);
        if self.slices.ended.len() == limits::ENDED_SLICES {
            self.slices.ended.pop_front();
        }
        self.slices.ended.push_back(held);
    }
}

/// A node's words end up on people's terminals.
fn one_line(text: &str) -> String {
    let mut text = text.to_owned();
    shorten(&mut text, REASON_BYTES);
    text.replace(char::is_control, " ")
}
