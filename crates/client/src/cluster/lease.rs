use std::{
    fmt::Display,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use oclave_link::Link;
use oclave_protocol::{
    SliceId,
    api::{Slice, SliceState},
};

use super::{POLL, outlast, tell, tether::Tether};
use crate::{Client, Error};

/// A link breaks a moment before the portal hears why.
const NEWS_TIME: Duration = Duration::from_secs(1);
const NEWS_PAUSE: Duration = Duration::from_millis(50);

/// A hold on one slice, which ends when the last clone is dropped, or with the process.
#[derive(Clone)]
pub struct Lease(Arc<Held>);

struct Held {
    client: Client,
    id: SliceId,
    device: String,
    tether: Tether,
    started: AtomicBool,
    /// The portal may say so a moment before the tether closes.
    ended: AtomicBool,
    /// How many failures of workers have been accounted for.
    failures_told: AtomicU32,
}

impl Lease {
    pub(super) fn new(client: Client, slice: Slice) -> Result<Self, Error> {
        let device = slice.device.unwrap_or_default();
        let reason = slice.reason.as_deref().unwrap_or("its node does not answer");
        let access = slice.access.ok_or_else(|| failure(reason))?;
        let tether = Tether::new(client.clone(), slice.id, access).map_err(failure)?;
        let (started, failures_told) = ((slice.state == SliceState::Running).into(), slice.worker_failures.into());
        Ok(Self(Arc::new(Held { client, id: slice.id, device, tether, started, ended: false.into(), failures_told })))
    }

    pub fn id(&self) -> SliceId {
        self.0.id
    }

    /// Such as `gpu-03/0`.
    pub fn device(&self) -> &str {
        &self.0.device
    }

    /// Where its links go, unless the portal relays them.
    pub fn direct_address(&self) -> Option<SocketAddr> {
        self.0.tether.direct
    }

    /// A link to a fresh worker. It is shut down when the slice ends.
    pub fn connect(&self) -> Result<Link, Error> {
        let (tether, access) = (&self.0.tether, self.0.tether.access());
        let secure = |socket| Link::connect(socket, &access.certificate.0, access.pass.reveal().as_bytes());
        let link = tether.branch().and_then(secure);
        link.map_err(|error| failure(self.why_ended().unwrap_or_else(|| error.to_string())))
    }

    /// Takes the slice's place on its device. If that has no room, it is an error unless `may_wait`, and then
    /// `on_wait` hears each new reason.
    pub fn start(&self, may_wait: bool, mut on_wait: impl FnMut(&str)) -> Result<(), Error> {
        let Held { client, id, started, .. } = &*self.0;
        let mut told = None;
        while !started.load(Relaxed) {
            // The first answer comes at once, so that a wait is explained at once.
            let wait = may_wait.then_some(if told.is_some() { POLL } else { Duration::ZERO });
            let answer = outlast(|| match client.start_slice(*id, wait) {
                Err(_) if self.has_ended() => Err(failure(self.why_ended().unwrap_or_default())),
                // A restarted portal learns of the slice when its node is back.
                Err(Error::Refused(problem)) if problem.status == 404 => {
                    Err(Error::Unreachable { url: client.address().url.clone(), cause: problem.detail })
                }
                answer => answer,
            });
            let slice = answer?;
            match slice.state {
                SliceState::Running => started.store(true, Relaxed),
                SliceState::Ended => return Err(failure(slice.reason.unwrap_or_default())),
                SliceState::Standby | SliceState::Waiting => tell(&slice, &mut told, &mut on_wait),
            }
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.0.ended.load(Relaxed) || self.0.tether.is_lost()
    }

    /// For a link that broke: why the slice ended, or why a worker has died since the last call.
    pub fn why_ended(&self) -> Option<String> {
        let (client, deadline) = (self.0.client.within(NEWS_TIME), Instant::now() + NEWS_TIME);
        while let Ok(slice) = client.slice(self.0.id, Duration::ZERO) {
            if slice.state == SliceState::Ended {
                self.0.ended.store(true, Relaxed);
                return slice.reason;
            }
            if self.0.failures_told.fetch_max(slice.worker_failures, Relaxed) < slice.worker_failures {
                return slice.worker_failure;
            }
            if Instant::now() >= deadline {
                break;
            }
            thread::sleep(NEWS_PAUSE);
        }
        self.has_ended().then(|| "the connection to its node was lost".into())
    }
}

fn failure(cause: impl Display) -> Error {
    Error::Slice(cause.to_string())
}
