//! A device's lease and link. Builds need the link, and only commands need the slice to have started.

use std::{
    error::Error,
    fmt::Display,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use oclave_client::{Cluster, Lease};
use oclave_protocol::api::Offer;
use oclave_runtime::{self as runtime, Observer, link::Status};
use opencl_sys as cl;

use crate::{Result, guest, lock};

/// Keeps one connection to a device for the whole process, and replaces it when it is lost.
pub struct Connector {
    cluster: Arc<Cluster>,
    offer: Offer,
    latest: Mutex<Option<Arc<Connection>>>,
}

pub struct Connection {
    pub device: runtime::Device,
    lease: Lease,
    started: AtomicBool,
}

/// The leases that have been started. Locked while one starts, so that two never wait at once.
static STARTED: Mutex<Vec<Lease>> = Mutex::new(Vec::new());

impl Connector {
    pub fn new(cluster: Arc<Cluster>, offer: Offer) -> Self {
        Self { cluster, offer, latest: Mutex::default() }
    }

    pub fn connect(&self) -> Result<Arc<Connection>> {
        let mut latest = lock(&self.latest);
        if let Some(working) = latest.as_ref().filter(|connection| connection.device.check().is_ok()) {
            return Ok(Arc::clone(working));
        }
        let lease = latest.as_ref().map(|lost| lost.lease.clone()).filter(|lease| !lease.has_ended());
        let connection = guest::without_signals(|| self.open(lease)).map_err(explain)?;
        Ok(Arc::clone(latest.insert(Arc::new(connection))))
    }

    /// Waits for all that has been sent, and so for the memory that only those commands keep.
    pub fn drain(&self) {
        let latest = lock(&self.latest).clone();
        latest.iter().for_each(|connection| connection.device.drain());
    }

    fn open(&self, lease: Option<Lease>) -> std::result::Result<Connection, Box<dyn Error>> {
        let lease = lease.map_or_else(|| self.cluster.open(&self.offer), Ok)?;
        let device = runtime::Device::new(lease.connect()?, Reporter(lease.clone()))?;
        Ok(Connection { device, lease, started: AtomicBool::new(false) })
    }
}

impl Connection {
    /// Waits for the slice's turn, unless the process holds another: two such programs could wait for each other.
    pub fn start(&self) -> Result {
        if self.started.load(Relaxed) {
            return Ok(());
        }
        let mut others = lock(&STARTED);
        others.retain(|other| other.id() != self.lease.id() && !other.has_ended());
        let on_wait = |reason: &str| guest::say(format_args!("waiting for {}: {reason}", self.lease.device()));
        self.lease.start(others.is_empty(), on_wait).map_err(explain)?;
        others.push(self.lease.clone());
        self.started.store(true, Relaxed);
        Ok(())
    }
}

fn explain(error: impl Display) -> Status {
    guest::say(error);
    cl::CL_OUT_OF_RESOURCES
}

struct Reporter(Lease);

impl Observer for Reporter {
    fn printed(&self, text: &[u8]) {
        guest::print(text);
    }

    fn lost(&self, reason: &str) {
        let cause = self.0.why_ended();
        guest::say(format_args!("lost {}: {}", self.0.device(), cause.as_deref().unwrap_or(reason)));
    }
}
