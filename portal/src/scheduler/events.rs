//! The scheduler's transitions, one for each event.

use std::time::{Duration, Instant};

use oclave_protocol::{
    JobId, NodeId,
    api::{ErrorCode, JobError},
    control::{Attempt, Ending, SILENCE},
};

use super::{Action, Demand, DeviceId, Job, Node, Profile, Runs, Scheduler, Verdict};
use crate::limits::LOST_RUNS;

/// A longer gap between ticks means that the portal itself stood still, and heard nobody.
const PAUSE: Duration = Duration::from_secs(3);

impl Scheduler {
    /// A new job, or one from before a restart, which may be running.
    pub fn on_job(&mut self, id: JobId, demand: Demand, runs: Runs) {
        self.jobs.insert(id, Job { demand, runs, lane: None });
        match runs.device {
            Some(device) if self.nodes.contains_key(&device.node) => self.occupy(id, device),
            Some(_) => self.lose(id, "its node was removed".to_owned()),
            None => self.enqueue(id),
        }
    }

    /// A running job ends when its node reports, or is lost. Returns its runs, to be stored.
    pub fn on_cancel(&mut self, id: JobId) -> Option<Runs> {
        let runs = &mut self.jobs.get_mut(&id)?.runs;
        runs.cancelled = true;
        let runs = *runs;
        match runs.device {
            Some(DeviceId { node, .. }) => {
                self.actions.push(Action::Stop { attempt: Attempt { job: id, number: runs.attempts }, node });
            }
            None => self.end(id, Verdict::Cancelled),
        }
        Some(runs)
    }

    /// A job's owner has become an admin, or is one no longer.
    pub fn on_trust(&mut self, id: JobId, trusted: bool) {
        let job = self.job(id);
        job.demand.trusted = trusted;
        if job.lane.is_some() {
            self.dequeue(id);
            self.enqueue(id);
        }
    }

    pub fn on_finished(&mut self, node: NodeId, attempt: Attempt, ending: Ending) {
        if !self.is_current(node, attempt) {
            return;
        }
        let id = attempt.job;
        let name = &self.nodes[&node].profile.name;
        match ending {
            Ending::Succeeded => self.end(id, Verdict::Succeeded),
            Ending::Cancelled => self.lose(id, format!("node {name} stopped it")),
            Ending::Interrupted(cause) => self.lose(id, format!("node {name} could not run it: {cause}")),
            Ending::Failed(error) => {
                let Job { demand, runs, .. } = self.job(id);
                runs.failures += 1;
                if runs.cancelled || runs.failures > demand.retries {
                    self.end(id, Verdict::Failed(error));
                } else {
                    self.requeue(id, error.message);
                }
            }
        }
    }

    /// A node is new, or may have changed. Only a real change sorts the waiting jobs again.
    pub fn on_profile(&mut self, id: NodeId, profile: Profile, now: Instant) {
        match self.nodes.get_mut(&id) {
            Some(node) if node.profile == profile => return,
            Some(node) => node.profile = profile,
            None => _ = self.nodes.insert(id, Node { profile, tenants: Default::default(), online: false, heard: now }),
        }
        self.review_node(id);
        self.sort_queue();
    }

    /// A node begins a session, and still holds the attempts in `held`.
    pub fn on_hello(&mut self, node: NodeId, held: &[Attempt], now: Instant) {
        self.on_heard(node, now);
        self.set_online(node, true);
        for &attempt in held {
            if !self.is_current(node, attempt) || self.jobs[&attempt.job].runs.cancelled {
                self.actions.push(Action::Stop { attempt, node });
            }
            // A start is sent before it is stored, so after a crash a node can be one attempt ahead of us.
            if let Some(Job { runs: Runs { attempts, device: None, .. }, .. }) = self.jobs.get_mut(&attempt.job)
                && attempt.number == *attempts + 1
            {
                *attempts += 1;
            }
        }
        self.lose_attempts(node, held, "came back without it");
    }

    pub fn on_heard(&mut self, node: NodeId, now: Instant) {
        self.nodes.entry(node).and_modify(|node| node.heard = now);
    }

    /// The node keeps its attempts for a while, since it may only be reconnecting.
    pub fn on_disconnect(&mut self, node: NodeId) {
        self.set_online(node, false);
    }

    pub fn on_removed(&mut self, node: NodeId) {
        self.set_online(node, false);
        self.lose_attempts(node, &[], "was removed");
        self.nodes.remove(&node);
        self.sort_queue();
    }

    /// To be called about once a second.
    pub fn on_tick(&mut self, now: Instant) {
        if self.last_tick.replace(now).is_none_or(|last| now - last > PAUSE) {
            self.nodes.values_mut().for_each(|node| node.heard = now);
        }
        let silent = |node: &Node| (node.online || !node.tenants.is_empty()) && now - node.heard >= SILENCE;
        let silent: Vec<_> = self.nodes.iter().filter(|(_, node)| silent(node)).map(|(&id, _)| id).collect();
        for node in silent {
            self.set_online(node, false);
            self.actions.push(Action::Disconnect(node));
            self.lose_attempts(node, &[], "stopped answering");
        }
    }

    fn set_online(&mut self, id: NodeId, online: bool) {
        self.nodes.entry(id).and_modify(|node| node.online = online);
        self.review_node(id);
    }

    fn review_node(&mut self, node: NodeId) {
        let all = DeviceId { node, index: 0 }..=DeviceId { node, index: usize::MAX };
        self.open.extract_if(all, |_| true).for_each(drop);
        let devices = self.nodes.get(&node).map_or(0, |node| node.profile.devices.len());
        (0..devices).for_each(|index| self.review(DeviceId { node, index }));
    }

    fn sort_queue(&mut self) {
        for job in std::mem::take(&mut self.queue).into_jobs() {
            self.job(job).lane = None;
            self.enqueue(job);
        }
    }

    /// Loses all of a node's attempts but those in `kept`.
    fn lose_attempts(&mut self, node: NodeId, kept: &[Attempt], how: &str) {
        let Some(node) = self.nodes.get(&node) else { return };
        let cause = format!("node {} {how}", node.profile.name);
        let jobs = node.tenants.values().flatten().map(|tenant| tenant.job);
        let lost = jobs.filter(|&job| !kept.contains(&Attempt { job, number: self.jobs[&job].runs.attempts }));
        for job in lost.collect::<Vec<_>>() {
            self.lose(job, cause.clone());
        }
    }

    fn lose(&mut self, id: JobId, cause: String) {
        let runs = &mut self.job(id).runs;
        runs.losses += u32::from(!runs.excused);
        runs.lost_by = runs.device.map(|device| device.node);
        if runs.cancelled {
            self.end(id, Verdict::Cancelled);
        } else if runs.losses > LOST_RUNS {
            let message = format!("{} runs of the job were lost, the last because {cause}", runs.losses);
            self.end(id, Verdict::Failed(JobError::new(ErrorCode::NodeFailed, message)));
        } else {
            self.requeue(id, cause);
        }
    }

    fn requeue(&mut self, job: JobId, cause: String) {
        self.vacate(job);
        self.actions.push(Action::Requeue { job, runs: self.jobs[&job].runs, cause });
        self.enqueue(job);
    }
}
