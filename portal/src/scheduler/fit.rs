//! Which devices could run a job.

use std::collections::BTreeSet;

use oclave_protocol::{
    Size,
    api::{DeviceInfo, DeviceType, ErrorCode, JobError},
};

use super::{Demand, DeviceId, Profile, Scheduler};

/// Why a device will not do, memory aside. A later kind is a nearer miss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mismatch<'a> {
    Type(DeviceType),
    Name(&'a str),
    Label(&'a str, &'a str),
    Extension(&'a str),
    /// The node's name.
    Unconfined(&'a str),
}

impl Mismatch<'_> {
    pub(super) fn nearness(self) -> u8 {
        match self {
            Self::Type(_) => 0,
            Self::Name(_) => 1,
            Self::Label(..) => 2,
            Self::Extension(_) => 3,
            Self::Unconfined(_) => 4,
        }
    }
}

pub(super) struct Candidate<'a> {
    id: DeviceId,
    node: &'a Profile,
    info: &'a DeviceInfo,
}

impl<'a> Candidate<'a> {
    pub fn mismatch(&self, demand: &'a Demand) -> Option<Mismatch<'a>> {
        let wanted = &demand.requirements;
        let kind = wanted.kind.filter(|&kind| kind != self.info.kind).map(Mismatch::Type);
        kind.or_else(|| wanted.name.as_deref().filter(|name| !self.is_called(name)).map(Mismatch::Name))
            .or_else(|| {
                let missing = wanted.labels.iter().find(|&(key, value)| self.node.labels.get(key) != Some(value));
                missing.map(|(key, value)| Mismatch::Label(key, value))
            })
            .or_else(|| {
                let missing = wanted.extensions.iter().find(|name| !self.info.extensions.contains(name));
                missing.map(|name| Mismatch::Extension(name))
            })
            .or_else(|| (self.node.admins_only && !demand.trusted).then_some(Mismatch::Unconfined(&self.node.name)))
    }

    fn is_called(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.info.name.to_lowercase().contains(&name) || name == format!("{}/{}", self.node.name, self.id.index)
    }

    fn holds(&self, demand: &Demand) -> bool {
        demand.reserved() <= self.info.memory && demand.largest_buffer.1 <= self.info.largest_buffer
    }
}

impl Scheduler {
    /// Every known device, online or not.
    pub(super) fn candidates(&self) -> impl Iterator<Item = Candidate<'_>> {
        self.nodes.iter().flat_map(|(&id, node)| {
            let devices = node.profile.devices.iter().enumerate();
            devices.map(move |(index, info)| Candidate { id: DeviceId { node: id, index }, node: &node.profile, info })
        })
    }

    /// The devices that could run the job. It is an error if there would be some but for their memory.
    pub(super) fn fit(&self, demand: &Demand) -> Result<BTreeSet<DeviceId>, JobError> {
        let matching = || self.candidates().filter(|device| device.mismatch(demand).is_none());
        let devices: BTreeSet<_> = matching().filter(|device| device.holds(demand)).map(|device| device.id).collect();
        if !devices.is_empty() {
            return Ok(devices);
        }
        let roomy = matching().filter(|device| demand.reserved() <= device.info.memory);
        let (buffer, bytes) = &demand.largest_buffer;
        let size = |bytes| Size(bytes).rounded();
        let message = if let Some(best) = roomy.max_by_key(|device| device.info.largest_buffer) {
            let (needed, limit, device) = (size(*bytes), size(best.info.largest_buffer), self.device_name(best.id));
            format!(
                "buffer \"{buffer}\" needs {needed}, but the largest buffer on a device you may use is {limit} \
                 ({device}); split it into smaller buffers"
            )
        } else if let Some(best) = matching().max_by_key(|device| device.info.memory) {
            let (need, advice) = if *bytes > best.info.memory {
                (format!("buffer \"{buffer}\" needs {}", size(*bytes)), "split the work into smaller jobs")
            } else if demand.memory > best.info.memory {
                (format!("the buffers need {}", size(demand.memory)), "split the work into smaller jobs")
            } else {
                (format!("devices.memory asks for {}", size(demand.reserved())), "ask for less")
            };
            let (memory, device) = (size(best.info.memory), self.device_name(best.id));
            format!("{need}, but the largest device you may use has {memory} ({device}); {advice}")
        } else {
            return Ok(devices);
        };
        Err(JobError::new(ErrorCode::OutOfMemory, message))
    }
}
