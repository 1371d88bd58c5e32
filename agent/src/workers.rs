//! Workers, from the outside: starting them, keeping them warm, and making sure that they end.

mod caches;
mod launcher;
mod process;

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use oclave_protocol::UserId;
use tracing::warn;

use self::caches::{Caches, Loan};
pub use self::{
    launcher::{ARGUMENT, Launcher},
    process::{Death, Process},
};
use crate::{
    channel::{Order, Report},
    devices::Device,
    identity::DataFolder,
    lock,
};

const START_TIME: Duration = Duration::from_secs(120);
/// Each holds a context, and so some of its device's memory.
const WARM_PER_DEVICE: usize = 4;
const WARM_TIME: Duration = Duration::from_mins(10);

/// A confined process that holds a device.
pub struct Worker {
    pub process: Process,
    /// Its user's caches of compiled code.
    loan: Option<Loan>,
    /// Whether it has run a job before.
    pub is_used: bool,
}

impl Worker {
    pub fn start(launcher: &Launcher, device: &Device) -> Result<Self> {
        let mut process = launcher.start(&device.driver)?;
        process.tap.feed(&device.gauge);
        let order = Order::Settle { jail: device.jail.clone(), device: device.locator.clone() };
        let Report::Ready = process.ask(&order, Instant::now() + START_TIME)? else { bail!("it did not get ready") };
        Ok(Self { process, loan: None, is_used: false })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A crash may have been the cache's doing, or have damaged it.
        let crashed = self.process.stop().is_crash();
        if let Some(loan) = self.loan.take() {
            loan.give_back(self.process.cache(), !crashed);
        }
    }
}

/// The workers that wait for work. A spare has served nobody yet; a warm one serves only its user again.
pub struct Pool {
    launcher: Launcher,
    caches: Caches,
    devices: Vec<Arc<Device>>,
    /// By device. Locked for as long as the next one takes to start, which is sooner than another would.
    spares: Vec<Mutex<Option<Worker>>>,
    /// The most recently used is last.
    warm: Mutex<Vec<Warm>>,
}

struct Warm {
    device: usize,
    user: UserId,
    since: Instant,
    worker: Worker,
}

impl Pool {
    pub fn new(launcher: Launcher, data: &DataFolder, devices: &[Arc<Device>]) -> Result<Arc<Self>> {
        let (caches, spares) =
            (Caches::new(data.folder("programs")?), devices.iter().map(|_| Mutex::default()).collect());
        let pool = Arc::new(Self { launcher, caches, devices: devices.to_vec(), spares, warm: Mutex::default() });
        (0..devices.len()).for_each(|device| pool.replace_spare(device));
        Ok(pool)
    }

    /// The user's warm worker if there is one, or else a fresh one.
    pub fn take(self: &Arc<Self>, device: usize, user: UserId) -> Result<Worker> {
        let mut warm = lock(&self.warm);
        let own =
            warm.iter().rposition(|warm| (warm.device, warm.user) == (device, user)).map(|index| warm.remove(index));
        drop(warm);
        own.map_or_else(|| self.fresh(device, user), |warm| Ok(warm.worker))
    }

    /// A worker that has run nobody's code.
    pub fn fresh(self: &Arc<Self>, index: usize, user: UserId) -> Result<Worker> {
        let Some(device) = self.devices.get(index) else { bail!("the node has no device {index}") };
        let spare = lock(&self.spares[index]).take().filter(|spare| spare.process.is_quiet());
        self.replace_spare(index);
        let mut worker = spare.map_or_else(|| Worker::start(&self.launcher, device), Ok)?;
        worker.loan = Some(self.caches.lend(user, device, worker.process.cache()));
        Ok(worker)
    }

    /// Keeps a worker whose job has ended in good order.
    pub fn put_back(&self, device: usize, user: UserId, mut worker: Worker) {
        worker.is_used = true;
        worker.process.tap.clear_memory();
        let mut warm = lock(&self.warm);
        warm.push(Warm { device, user, since: Instant::now(), worker });
        let surplus = warm.iter().filter(|warm| warm.device == device).count().saturating_sub(WARM_PER_DEVICE);
        retire(warm.extract_if(.., |warm| warm.device == device).take(surplus).collect());
    }

    pub fn retire_idle(&self) {
        retire(lock(&self.warm).extract_if(.., |warm| warm.since.elapsed() > WARM_TIME).collect());
    }

    fn replace_spare(self: &Arc<Self>, index: usize) {
        let pool = Arc::clone(self);
        thread::spawn(move || {
            let (mut spare, device) = (lock(&pool.spares[index]), &pool.devices[index]);
            if spare.is_none() {
                let started = Worker::start(&pool.launcher, device);
                *spare =
                    started.inspect_err(|error| warn!("no worker starts for {}: {error:#}", device.info.name)).ok();
            }
        });
    }
}

/// Ending a worker takes a while, which the caller does not have.
fn retire(workers: Vec<Warm>) {
    if !workers.is_empty() {
        thread::spawn(move || drop(workers));
    }
}

/// Ends the warm workers when the agent stops, so that their caches are there at its next start.
pub struct SaveCaches<'a>(pub &'a Pool);

impl Drop for SaveCaches<'_> {
    fn drop(&mut self) {
        lock(&self.0.warm).clear();
    }
}
