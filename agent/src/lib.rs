//! The agent of a node: it finds the devices, reports on them, and serves them to jobs and programs
//! through confined workers. It never loads an OpenCL driver itself, since a driver's fault would end it.

mod attempts;
mod channel;
mod devices;
mod identity;
mod node;
mod session;
mod slices;
mod telemetry;
mod worker;
mod workers;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;

use self::{identity::DataFolder, node::Node};

#[derive(Clone, Debug)]
pub struct Config {
    /// Needed once. Later it only tells a node that has joined where the portal is now.
    pub join: Option<String>,
    pub data: PathBuf,
    /// Where programs connect; by default, port 8643 of the address that reaches the portal.
    pub listen: Option<SocketAddr>,
    pub name: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Which devices to serve, separated by commas: a type, an index, or part of a name.
    pub devices: Option<String>,
    /// Folders besides `data` that workers must never read.
    pub private: Vec<PathBuf>,
}

/// Runs until `shutdown`, or until the portal refuses the node for good. Workers end with the process.
pub async fn run(config: Config, shutdown: impl Future<Output = ()>) -> Result<()> {
    let serve = async {
        let data = DataFolder::open(&config.data)?;
        let client = identity::establish(&config, &data).await?;
        let door = slices::Door::open(config.listen, client.address()).await?;
        let node = Node::start(config, data, client, door.addresses()?).await?;
        let _caches = workers::SaveCaches(&node.workers);
        tokio::select! {
            refusal = session::keep(&node) => Err(refusal),
            never = door.admit(&node) => never,
            never = telemetry::keep_reporting(&node) => never,
        }
    };
    tokio::select! {
        result = serve => result,
        () = shutdown => Ok(()),
    }
}

/// The agent starts its own executable again for each worker, so `main` must call this before anything else.
pub fn child_main() -> Option<ExitCode> {
    std::env::args_os().nth(1).is_some_and(|first| first == workers::ARGUMENT).then(worker::main)
}

/// No update here is left half done by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs blocking work on a thread that, unlike one of tokio's, does not hold up the process's exit.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || done.send(work()).is_ok());
    result.await.expect("the work does not panic")
}
