//! Why a job waits. Worked out when somebody asks.

use std::fmt;

use oclave_protocol::JobId;

use super::{Demand, Scheduler, fit::Mismatch};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait<'a> {
    NoDevices,
    /// The nearest miss among the known devices.
    NoMatch(Mismatch<'a>),
    Offline(Devices),
    Busy(Devices),
}

/// Some devices that could run the job, by the name of one and their number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Devices {
    pub first: String,
    pub count: usize,
}

impl Scheduler {
    /// `None` unless the job is queued.
    pub fn wait(&self, id: JobId) -> Option<Wait<'_>> {
        let job = self.jobs.get(&id)?;
        let lane = job.lane.as_ref()?;
        let mut online = lane.iter().filter(|device| self.nodes[&device.node].online);
        Some(match (online.next(), lane.first()) {
            (Some(&first), _) => Wait::Busy(Devices { first: self.device_name(first), count: 1 + online.count() }),
            (None, Some(&first)) => Wait::Offline(Devices { first: self.device_name(first), count: lane.len() }),
            (None, None) => self.nearest_miss(&job.demand),
        })
    }

    pub(super) fn nearest_miss<'a>(&'a self, demand: &'a Demand) -> Wait<'a> {
        let misses = self.candidates().filter_map(|device| device.mismatch(demand));
        misses.max_by_key(|miss| miss.nearness()).map_or(Wait::NoDevices, Wait::NoMatch)
    }
}

impl fmt::Display for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoDevices => f.write_str("the cluster has no devices yet; add a node with `oclave nodes join-token`"),
            Self::NoMatch(mismatch) => mismatch.fmt(f),
            Self::Offline(devices) => write!(f, "{devices} offline; the job starts when an agent there reconnects"),
            Self::Busy(devices) => write!(f, "{devices} busy; the job starts when its turn comes"),
        }
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.count {
            1 => write!(f, "the device that could run it ({}) is", self.first),
            count => write!(f, "the {count} devices that could run it (such as {}) are", self.first),
        }
    }
}

impl Mismatch<'_> {
    pub(super) fn lack(self) -> String {
        match self {
            Self::Type(kind) => format!("no device is of type {kind}"),
            Self::Name(name) => format!("no suitable device is called {name:?}"),
            Self::Label(key, value) => format!("no suitable device's node has the label {key}={value}"),
            Self::Extension(name) => format!("no suitable device has the extension {name}"),
            Self::Unconfined(node) => {
                format!("node {node} cannot confine workers, so it serves only admins; ask one to allow it")
            }
        }
    }
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let field = match self {
            Self::Type(_) => "type",
            Self::Name(_) => "name",
            Self::Label(..) => "labels",
            Self::Extension(_) => "extensions",
            Self::Unconfined(_) => return f.write_str(&self.lack()),
        };
        write!(f, "{}; add such a node, or submit the job with another devices.{field}", self.lack())
    }
}
