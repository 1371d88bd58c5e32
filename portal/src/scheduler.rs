//! Decides which job or program runs where, and what becomes of each attempt. Events and the time go in and [`Action`]s
//! come out; nothing here waits, reads a clock or does I/O.

mod demand;
mod events;
mod fit;
mod hindrance;
mod programs;
mod queue;
#[cfg(test)]
mod tests;
mod wait;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Instant,
};

use oclave_protocol::{
    JobId, NodeId, SliceId,
    api::{DeviceInfo, JobError},
    control::Attempt,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    demand::Demand,
    programs::{Claim, Obstacle, Request, Turn},
};
use self::{
    programs::Programs,
    queue::{Lane, Queue, Rank},
};

#[derive(Default)]
pub(crate) struct Scheduler {
    nodes: BTreeMap<NodeId, Node>,
    jobs: HashMap<JobId, Job>,
    queue: Queue,
    programs: Programs,
    /// The online devices that have room for a job.
    open: BTreeSet<DeviceId>,
    last_tick: Option<Instant>,
    actions: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// `runs` names the new attempt and its device.
    Start {
        job: JobId,
        runs: Runs,
    },
    Stop {
        attempt: Attempt,
        node: NodeId,
    },
    /// The last attempt came to nothing, and the job waits again.
    Requeue {
        job: JobId,
        runs: Runs,
        cause: String,
    },
    End {
        job: JobId,
        verdict: Verdict,
    },
    /// A program's slice starts.
    Grant {
        slice: SliceId,
        device: DeviceId,
    },
    /// The node has been silent for too long.
    Disconnect(NodeId),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Succeeded,
    Failed(JobError),
    Cancelled,
}

/// A job's attempts so far: what must outlive a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub attempts: u32,
    /// Attempts that failed by the job's own fault.
    pub failures: u32,
    /// Attempts that a node lost or interrupted.
    pub losses: u32,
    /// The last node to do so, which is now the last choice.
    pub lost_by: Option<NodeId>,
    /// Where the current attempt runs.
    pub device: Option<DeviceId>,
    pub cancelled: bool,
    /// The portal was asked to stop during the current attempt, so losing that one does not count.
    #[serde(default)]
    pub excused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct DeviceId {
    pub node: NodeId,
    pub index: usize,
}

/// What placement needs to know of a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Profile {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub admins_only: bool,
    pub devices: Vec<DeviceInfo>,
}

/// What holds a part of a device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tenant {
    pub job: JobId,
    /// The bytes reserved for it.
    pub memory: u64,
}

struct Node {
    profile: Profile,
    /// By device. A device without any has no entry.
    tenants: BTreeMap<usize, Vec<Tenant>>,
    online: bool,
    heard: Instant,
}

struct Job {
    demand: Demand,
    runs: Runs,
    /// Where it waits, unless it runs.
    lane: Option<Lane>,
}

impl Scheduler {
    /// Places what can be placed, and returns all that has been decided since the last call.
    pub fn decide(&mut self) -> Vec<Action> {
        self.place_programs();
        while let Some((job, lane)) = self.queue.first_for(&self.open, |job, device| self.admits(job, device)) {
            let device = self.quickest(job, &lane);
            self.dequeue(job);
            self.occupy(job, device);
            let runs = &mut self.job(job).runs;
            runs.attempts += 1;
            let runs = *runs;
            self.actions.push(Action::Start { job, runs });
        }
        // A job that has started elsewhere is no longer ahead of anyone.
        self.place_programs();
        std::mem::take(&mut self.actions)
    }

    pub fn is_live(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    /// Whether `node` may report on `attempt`.
    pub fn is_current(&self, node: NodeId, attempt: Attempt) -> bool {
        self.jobs.get(&attempt.job).is_some_and(|Job { runs, .. }| {
            runs.attempts == attempt.number && runs.device.is_some_and(|device| device.node == node)
        })
    }

    pub fn tenants(&self, device: DeviceId) -> &[Tenant] {
        self.nodes.get(&device.node).and_then(|node| node.tenants.get(&device.index)).map_or(&[], Vec::as_slice)
    }

    /// Such as `gpu-03/0`.
    pub fn device_name(&self, device: DeviceId) -> String {
        format!("{}/{}", self.nodes[&device.node].profile.name, device.index)
    }

    /// The open device of the lane that would finish the job first.
    fn quickest(&self, id: JobId, lane: &Lane) -> DeviceId {
        let job = &self.jobs[&id];
        let choices = lane.intersection(&self.open).filter(|&&device| self.admits(id, device)).map(|&device| {
            let speed = self.nodes[&device.node].profile.devices[device.index].speed;
            (job.runs.lost_by == Some(device.node), job.demand.seconds(speed), device)
        });
        let best = choices.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        best.expect("the queue offers only lanes with an open device").2
    }

    fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("queued jobs and tenants are known")
    }

    /// Puts a job in the lane of the devices that could run it, or fails it if they all lack the memory.
    fn enqueue(&mut self, id: JobId) {
        match self.fit(&self.jobs[&id].demand) {
            Ok(devices) => {
                let lane = self.queue.insert(devices, Rank::new(id, self.jobs[&id].demand.priority));
                self.job(id).lane = Some(lane);
            }
            Err(error) => self.end(id, Verdict::Failed(error)),
        }
    }

    fn dequeue(&mut self, id: JobId) {
        let job = self.job(id);
        let rank = Rank::new(id, job.demand.priority);
        if let Some(lane) = job.lane.take() {
            self.queue.remove(&lane, rank);
        }
    }

    fn occupy(&mut self, id: JobId, device: DeviceId) {
        let job = self.job(id);
        job.runs.device = Some(device);
        let tenant = Tenant { job: id, memory: job.demand.reserved() };
        if let Some(node) = self.nodes.get_mut(&device.node) {
            node.tenants.entry(device.index).or_default().push(tenant);
        }
        self.review(device);
    }

    fn vacate(&mut self, id: JobId) {
        self.job(id).runs.excused = false;
        let Some(device) = self.job(id).runs.device.take() else { return };
        if let Some(node) = self.nodes.get_mut(&device.node) {
            node.tenants.retain(|_, tenants| {
                tenants.retain(|tenant| tenant.job != id);
                !tenants.is_empty()
            });
        }
        self.review(device);
    }

    /// Keeps `open` true to a device's state. A device runs one job at a time.
    fn review(&mut self, device: DeviceId) {
        let node = self.nodes.get(&device.node);
        let present = node.is_some_and(|node| node.online && device.index < node.profile.devices.len());
        if present && self.tenants(device).is_empty() {
            self.open.insert(device);
        } else {
            self.open.remove(&device);
        }
    }

    fn end(&mut self, job: JobId, verdict: Verdict) {
        self.dequeue(job);
        self.vacate(job);
        self.jobs.remove(&job);
        self.actions.push(Action::End { job, verdict });
    }
}
