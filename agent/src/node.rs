use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use oclave_client::Client;
use oclave_protocol::{
    api::NodeInfo,
    control::{FromAgent, Hello, ToAgent},
};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use tokio::sync::mpsc;
use tracing::{info, warn};

use crate::{
    Config,
    attempts::Attempts,
    devices::{self, Device},
    identity::DataFolder,
    lock,
    slices::Slices,
    unblock, worker,
    workers::{Launcher, Pool},
};

/// All that outlives a session with the portal.
pub struct Node {
    pub client: Client,
    pub devices: Vec<Arc<Device>>,
    pub workers: Arc<Pool>,
    pub attempts: Attempts,
    pub slices: Slices,
    /// What does not change of it.
    hello: Hello,
    session: Mutex<Option<mpsc::UnboundedSender<FromAgent>>>,
    _data: DataFolder,
}

impl Node {
    pub async fn start(
        config: Config,
        data: DataFolder,
        client: Client,
        addresses: Vec<SocketAddr>,
    ) -> Result<Arc<Self>> {
        unblock(move || {
            let unconfined = worker::confinement_is_missing();
            if let Some(reason) = &unconfined {
                warn!("this node cannot confine workers, so it serves only admins until one allows more: {reason}");
            }
            let launcher = Launcher::new(&data, &config.private, unconfined.is_none())?;
            let (devices, problems) = devices::discover(&launcher, &data, config.devices.as_deref())?;
            problems.iter().for_each(|problem| warn!("{problem}"));

            let wanted =
                RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(MemoryRefreshKind::everything());
            let system = System::new_with_specifics(wanted);
            let info = NodeInfo {
                labels: config.labels,
                version: env!("CARGO_PKG_VERSION").to_owned(),
                system: format!("{}, {}", System::long_os_version().unwrap_or_default(), System::cpu_arch()),
                cores: system.cpus().len() as u32,
                memory: system.total_memory(),
                unconfined,
                problems,
            };
            let hello = Hello {
                instance: rand::random(),
                name: config.name,
                info,
                devices: devices.iter().map(|device| device.info.clone()).collect(),
                descriptions: devices.iter().map(|device| device.description.clone()).collect(),
                addresses,
                attempts: Vec::new(),
                slices: Vec::new(),
            };
            let workers = Pool::new(launcher, &data, &devices)?;
            let (attempts, slices) = (Attempts::new(&data)?, Slices::default());
            Ok(Arc::new(Self {
                client,
                devices,
                workers,
                attempts,
                slices,
                hello,
                session: Mutex::default(),
                _data: data,
            }))
        })
        .await
    }

    /// The messages of a new session: the hello, the outcomes that are not yet settled, then whatever happens.
    pub fn greet(&self) -> mpsc::UnboundedReceiver<FromAgent> {
        let (sender, messages) = mpsc::unbounded_channel();
        // Whatever changes after these lists are taken waits here, and so is told after the hello.
        let mut session = lock(&self.session);
        let (attempts, unsettled) = self.attempts.list();
        let hello = Hello { attempts, slices: self.slices.list(), ..self.hello.clone() };
        for message in [FromAgent::Hello(Box::new(hello))].into_iter().chain(unsettled) {
            let _ = sender.send(message);
        }
        *session = Some(sender);
        messages
    }

    /// Between sessions the message is dropped: the next hello says all that matters.
    pub fn tell(&self, message: FromAgent) {
        if let Some(session) = &*lock(&self.session) {
            let _ = session.send(message);
        }
    }

    pub fn obey(self: &Arc<Self>, message: ToAgent) {
        match message {
            ToAgent::Welcome(joined) => info!("connected to the portal as the node {}", joined.name),
            ToAgent::Heartbeat => {}
            ToAgent::Run(assignment) => self.attempts.start(self, *assignment),
            ToAgent::Cancel(attempt) => self.attempts.cancel(attempt),
            ToAgent::Settled(attempt) => self.attempts.forget(attempt),
            ToAgent::Open(order) => self.slices.open(self, order),
            ToAgent::Start(slice) => self.slices.start(slice),
            ToAgent::End { slice, reason } => self.slices.end(self, slice, reason),
            ToAgent::Relay { ticket } => crate::slices::answer_relay(self, ticket),
        }
    }
}
