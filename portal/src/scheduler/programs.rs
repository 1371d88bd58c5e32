//! Programs share a device with each other and with its one job, within its memory, unless one of them is exclusive.
//! Jobs and programs that stand in each other's way take turns.

use std::{cmp::Reverse, collections::BTreeMap};

use oclave_protocol::{JobId, SliceId};

use super::{Action, Demand, DeviceId, Scheduler};

#[derive(Default)]
pub(super) struct Programs {
    /// A device without any has no entry.
    claims: BTreeMap<DeviceId, BTreeMap<SliceId, Claim>>,
    waiting: BTreeMap<Turn, Request>,
    /// Devices that take nobody later than the request that waits for them, so that it cannot starve.
    kept: BTreeMap<DeviceId, Turn>,
}

/// A place in line. It is drawn like a job's id, which is that job's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn(pub i64);

/// Slices that start all at once, each on a device of its own.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub turn: Turn,
    pub slices: Vec<SliceId>,
    pub demand: Demand,
    /// Where the one slice is on standby.
    pub device: Option<DeviceId>,
}

/// What a slice or a job holds of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Claim {
    /// Its limit; for a program without one, what it uses now.
    pub memory: u64,
    pub exclusive: bool,
}

/// Why a device cannot take a claim now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    Offline,
    /// Someone has it to themselves.
    Taken,
    /// The claim is exclusive.
    InUse,
    Memory {
        free: u64,
    },
    Turn,
}

impl Scheduler {
    pub fn on_request(&mut self, request: Request) {
        self.programs.waiting.insert(request.turn, request);
    }

    pub fn on_withdrawn(&mut self, turn: Turn) -> Option<Request> {
        self.programs.waiting.remove(&turn)
    }

    /// A slice turns out to be running, or its use of memory has changed.
    pub fn on_claim(&mut self, slice: SliceId, device: DeviceId, claim: Claim) {
        self.programs.claims.entry(device).or_default().insert(slice, claim);
    }

    pub fn on_released(&mut self, slice: SliceId, device: DeviceId) {
        if self.programs.claims.get_mut(&device).is_some_and(|all| all.remove(&slice).is_some() && all.is_empty()) {
            self.programs.claims.remove(&device);
        }
    }

    pub fn request(&self, turn: Turn) -> Option<&Request> {
        self.programs.waiting.get(&turn)
    }

    /// The slices that run on a device.
    pub fn programs(&self, device: DeviceId) -> impl Iterator<Item = (SliceId, Claim)> + Clone {
        self.programs.claims.get(&device).into_iter().flatten().map(|(&slice, &claim)| (slice, claim))
    }

    /// The devices that suit a request, the best first: those with room, then the least crowded, then the fastest.
    pub fn ranked(&self, request: &Request) -> Vec<(DeviceId, Option<Obstacle>)> {
        let mut suitable = self.fit(&request.demand).unwrap_or_default();
        suitable.retain(|&device| request.device.is_none_or(|only| only == device));
        let mut ranked: Vec<_> = suitable.into_iter().map(|device| (device, self.obstacle(request, device))).collect();
        ranked.sort_by_cached_key(|&(device, obstacle)| {
            let flops = self.nodes[&device.node].profile.devices[device.index].speed.flops as u64;
            (obstacle == Some(Obstacle::Offline), obstacle.is_some(), self.claims(device).count(), Reverse(flops))
        });
        ranked
    }

    pub(super) fn place_programs(&mut self) {
        self.programs.kept.clear();
        for (turn, request) in std::mem::take(&mut self.programs.waiting) {
            let mut best = self.ranked(&request);
            best.retain(|&(_, obstacle)| obstacle != Some(Obstacle::Offline));
            // With too few devices online, keeping some idle would help nobody.
            let best = best.get(..request.slices.len()).unwrap_or_default();
            if !best.is_empty() && best.iter().all(|(_, obstacle)| obstacle.is_none()) {
                for (&slice, &(device, _)) in request.slices.iter().zip(best) {
                    self.on_claim(slice, device, request.demand.claim());
                    self.actions.push(Action::Grant { slice, device });
                }
            } else {
                for &(device, _) in best {
                    self.programs.kept.entry(device).or_insert(turn);
                }
                self.programs.waiting.insert(turn, request);
            }
        }
    }

    /// Whether the programs on a device, and those that wait for it, leave room for a job.
    pub(super) fn admits(&self, job: JobId, device: DeviceId) -> bool {
        let programs = self.programs(device).map(|(_, claim)| claim);
        !self.is_kept(device, Turn(job.0)) && self.clash(device, programs, self.jobs[&job].demand.claim()).is_none()
    }

    fn obstacle(&self, request: &Request, device: DeviceId) -> Option<Obstacle> {
        if !self.nodes[&device.node].online {
            return Some(Obstacle::Offline);
        }
        let claim = request.demand.claim();
        let with_it = self.programs(device).map(|(_, claim)| claim).chain([claim]);
        let hinders = |job: JobId| {
            Turn(job.0) < request.turn && self.clash(device, with_it.clone(), self.jobs[&job].demand.claim()).is_some()
        };
        self.clash(device, self.claims(device), claim).or_else(|| {
            (self.is_kept(device, request.turn) || self.queue.heads_for(device).any(hinders)).then_some(Obstacle::Turn)
        })
    }

    fn is_kept(&self, device: DeviceId, from: Turn) -> bool {
        self.programs.kept.get(&device).is_some_and(|&turn| turn < from)
    }

    pub(super) fn claims(&self, device: DeviceId) -> impl Iterator<Item = Claim> {
        let jobs = self.tenants(device).iter().map(|tenant| self.jobs[&tenant.job].demand.claim());
        jobs.chain(self.programs(device).map(|(_, claim)| claim))
    }

    fn clash(&self, device: DeviceId, held: impl Iterator<Item = Claim>, new: Claim) -> Option<Obstacle> {
        let held = held.reduce(|a, b| Claim {
            memory: a.memory.saturating_add(b.memory),
            exclusive: a.exclusive || b.exclusive,
        })?;
        let free = self.nodes[&device.node].profile.devices[device.index].memory.saturating_sub(held.memory);
        match (held.exclusive, new.exclusive) {
            (true, _) => Some(Obstacle::Taken),
            (_, true) => Some(Obstacle::InUse),
            _ => (free == 0 || new.memory > free).then_some(Obstacle::Memory { free }),
        }
    }
}
