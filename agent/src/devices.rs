//! Finds the node's devices. Each vendor's driver is tried in a process of its own, so that one that
//! crashes or hangs hides no other.

mod access;
mod drivers;
mod gauge;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use bytes::Bytes;
use itertools::Itertools;
use oclave_protocol::{
    Digest,
    api::{DeviceInfo, DeviceType, Speed},
};
use serde::{Deserialize, Serialize};

pub use self::{
    access::{device_files, readable},
    gauge::{Gauge, Tap},
};
use crate::{
    channel::{Order, Report},
    identity::DataFolder,
    worker::Jail,
    workers::{Launcher, Worker},
};

const SPEEDS: &str = "speeds.json";
/// Generous, for a busy machine and a compiler's first start.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Device {
    pub info: DeviceInfo,
    /// As `oclave_link::Description` writes it.
    pub description: Bytes,
    /// The library that an `.icd` file names.
    pub driver: String,
    pub locator: Locator,
    pub jail: Jail,
    pub gauge: Arc<Gauge>,
}

/// A device as its probe reports it.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub locator: Locator,
    pub info: DeviceInfo,
    pub description: Bytes,
    /// The folders of the libraries that its driver loads.
    pub libraries: BTreeSet<PathBuf>,
}

/// Which of a driver's devices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Locator {
    pub index: usize,
    pub pci: Option<String>,
}

impl Device {
    /// Changes with the hardware or the driver, and so with all that is cached about them.
    pub fn fingerprint(&self) -> String {
        let DeviceInfo { name, platform, driver_version, compute_units, .. } = &self.info;
        let identity = format!("{name}\n{platform}\n{driver_version}\n{compute_units}\n{:?}", self.locator);
        Digest::of(identity.as_bytes()).to_string()[..16].to_owned()
    }
}

/// The devices that work, and what is wrong with the rest.
pub fn discover(
    launcher: &Launcher,
    data: &DataFolder,
    filter: Option<&str>,
) -> Result<(Vec<Arc<Device>>, Vec<String>)> {
    let (mut found, mut problems) = probe_all(launcher);
    // Fast devices first, whatever their vendors' files are called.
    found.sort_by_key(|device| device.info.kind == DeviceType::Cpu);
    if let Some(filter) = filter {
        let names = found.iter().enumerate().map(|(index, device)| format!("{index}: {}", device.info.name)).join(", ");
        found = found
            .into_iter()
            .enumerate()
            .filter(|(index, device)| admits(filter, *index, &device.info))
            .map(|(_, device)| device)
            .collect();
        if found.is_empty() && !names.is_empty() {
            problems.push(format!("--devices {filter} matches none of this node's devices ({names})"));
        }
    }

    // A damaged file costs only a new measurement.
    let mut speeds: BTreeMap<String, Speed> = data.read(SPEEDS).ok().flatten().unwrap_or_default();
    let mut devices = Vec::new();
    for mut device in found {
        match speeds.get(&device.fingerprint()).copied().map_or_else(|| measure(launcher, &device), Ok) {
            Ok(speed) => {
                device.info.speed = speed;
                speeds.insert(device.fingerprint(), speed);
                devices.push(Arc::new(device));
            }
            Err(error) => problems.push(format!("{} cannot run kernels: {error:#}", device.info.name)),
        }
    }
    data.write(SPEEDS, &speeds)?;
    Ok((devices, problems))
}

fn probe_all(launcher: &Launcher) -> (Vec<Device>, Vec<String>) {
    let drivers = drivers::installed();
    if drivers.is_empty() {
        let advice = "install your GPU's, or pocl-opencl-icd for the CPU, and restart the agent";
        return (Vec::new(), vec![format!("no OpenCL driver is installed; {advice}")]);
    }
    let probed: Vec<_> = thread::scope(|scope| {
        let probes: Vec<_> = drivers.iter().map(|driver| scope.spawn(move || probe(launcher, driver))).collect();
        probes.into_iter().map(|probe| probe.join().expect("a probe does not panic")).collect()
    });
    let (mut devices, mut problems) = (Vec::new(), Vec::new());
    for (driver, probed) in drivers.into_iter().zip(probed) {
        match probed {
            Ok(found) => {
                devices.extend(found.into_iter().map(|Found { locator, info, description, libraries }| Device {
                    jail: launcher.jail(&libraries, locator.pci.as_deref(), info.kind),
                    driver: driver.clone(),
                    gauge: Arc::default(),
                    info,
                    description,
                    locator,
                }));
            }
            Err(error) => problems.push(format!("the OpenCL driver {driver} gave no devices: {error:#}")),
        }
    }
    (devices, problems)
}

fn probe(launcher: &Launcher, driver: &str) -> Result<Vec<Found>> {
    match launcher.start(driver)?.ask(&Order::Probe, Instant::now() + PATIENCE)? {
        Report::Probed(found) if found.is_empty() => bail!("it found no hardware"),
        Report::Probed(found) => Ok(found),
        _ => bail!("its probe answered another question"),
    }
}

fn measure(launcher: &Launcher, device: &Device) -> Result<Speed> {
    match Worker::start(launcher, device)?.process.ask(&Order::Measure, Instant::now() + PATIENCE)? {
        Report::Measured(speed) => Ok(speed),
        _ => bail!("its worker answered another question"),
    }
}

fn admits(filter: &str, index: usize, device: &DeviceInfo) -> bool {
    filter.split(',').map(str::trim).any(|term| match (term.parse::<DeviceType>(), term.parse::<usize>()) {
        (Ok(kind), _) => device.kind == kind,
        // A larger number is part of a name, as in "4090".
        (_, Ok(wanted @ ..100)) => wanted == index,
        _ => !term.is_empty() && device.name.to_lowercase().contains(&term.to_lowercase()),
    })
}
