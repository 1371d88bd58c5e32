//! Waiting jobs, in lanes. Jobs share a lane when the same devices could run them, so the number of lanes follows
//! the variety of the cluster and not the length of the queue, and only the head of each is ever looked at.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use oclave_protocol::JobId;

use super::DeviceId;

pub(super) type Lane = Arc<BTreeSet<DeviceId>>;

/// The least goes first: by priority, then by age, as ids grow with time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(Reverse<i32>, JobId);

impl Rank {
    pub fn new(job: JobId, priority: i32) -> Self {
        Self(Reverse(priority), job)
    }
}

#[derive(Default)]
pub(super) struct Queue(BTreeMap<Lane, BTreeSet<Rank>>);

impl Queue {
    pub fn insert(&mut self, devices: BTreeSet<DeviceId>, rank: Rank) -> Lane {
        let entry = self.0.entry(Arc::new(devices));
        let lane = entry.key().clone();
        entry.or_default().insert(rank);
        lane
    }

    pub fn remove(&mut self, lane: &Lane, rank: Rank) {
        if self.0.get_mut(lane).is_some_and(|ranks| ranks.remove(&rank) && ranks.is_empty()) {
            self.0.remove(lane);
        }
    }

    /// The foremost job that one of the `open` devices could run, and `admits`.
    pub fn first_for(
        &self,
        open: &BTreeSet<DeviceId>,
        admits: impl Fn(JobId, DeviceId) -> bool,
    ) -> Option<(JobId, Lane)> {
        let ready = self.heads().filter(|(rank, lane)| lane.intersection(open).any(|&device| admits(rank.1, device)));
        ready.min_by_key(|&(rank, _)| rank).map(|(rank, lane)| (rank.1, lane.clone()))
    }

    /// The jobs that are next in line for a device.
    pub fn heads_for(&self, device: DeviceId) -> impl Iterator<Item = JobId> {
        self.heads().filter(move |(_, lane)| lane.contains(&device)).map(|(rank, _)| rank.1)
    }

    fn heads(&self) -> impl Iterator<Item = (&Rank, &Lane)> {
        self.0.iter().filter_map(|(lane, ranks)| Some((ranks.first()?, lane)))
    }

    pub fn into_jobs(self) -> impl Iterator<Item = JobId> {
        self.0.into_values().flatten().map(|rank| rank.1)
    }
}
