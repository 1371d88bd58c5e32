//! What the hardware says of itself: NVIDIA's through NVML, the rest through sysfs.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    thread,
    time::Instant,
};

use nvml_wrapper::{Nvml, enum_wrappers::device::TemperatureSensor};
use oclave_protocol::{
    api::{DeviceLoad, DeviceType, HostLoad},
    control::HEARTBEAT,
};

use crate::{devices::Device, lock};

/// The sensors are read on a thread of their own, because a sick GPU can block a reading for good.
pub struct Sensors {
    is_cpu: Vec<bool>,
    latest: Arc<Latest>,
}

type Latest = Mutex<Option<(Instant, Vec<DeviceLoad>)>>;

impl Sensors {
    pub fn watch(devices: &[Arc<Device>]) -> Self {
        let is_cpu = devices.iter().map(|device| device.info.kind == DeviceType::Cpu).collect();
        let (devices, latest) = (devices.to_vec(), Arc::default());
        let shared = Arc::downgrade(&latest);
        thread::spawn(move || keep_reading(&devices, &shared));
        Self { is_cpu, latest }
    }

    /// One for each device. A stale reading counts as none.
    pub fn read(&self, host: HostLoad) -> Vec<DeviceLoad> {
        let latest = lock(&self.latest);
        let fresh = latest.as_ref().filter(|(taken, _)| taken.elapsed() < 3 * HEARTBEAT);
        let loads = self.is_cpu.iter().enumerate().map(|(index, &is_cpu)| {
            let load = fresh.map(|(_, loads)| loads[index]).unwrap_or_default();
            if is_cpu {
                DeviceLoad { utilisation: Some(host.cpu), memory_used: Some(host.memory_used), ..load }
            } else {
                load
            }
        });
        loads.collect()
    }
}

fn keep_reading(devices: &[Arc<Device>], latest: &Weak<Latest>) {
    let nvml = devices.iter().any(|device| device.info.vendor.contains("NVIDIA")).then(Nvml::init).and_then(Result::ok);
    let mut sources: Vec<_> = devices.iter().map(|device| Source::of(device, nvml.as_ref())).collect();
    while let Some(latest) = latest.upgrade() {
        let loads = sources.iter_mut().map(Source::read).collect();
        *lock(&latest) = Some((Instant::now(), loads));
        drop(latest);
        thread::sleep(HEARTBEAT);
    }
}

enum Source<'a> {
    Nvidia(nvml_wrapper::Device<'a>),
    Sysfs(Sysfs),
}

impl<'a> Source<'a> {
    fn of(device: &Device, nvml: Option<&'a Nvml>) -> Self {
        let pci = device.locator.pci.as_deref();
        if let Some(gpu) = nvml.zip(pci).and_then(|(nvml, pci)| nvml.device_by_pci_bus_id(pci).ok()) {
            return Self::Nvidia(gpu);
        }
        Self::Sysfs(match pci {
            Some(pci) => Sysfs::gpu(Path::new("/sys/bus/pci/devices").join(pci)),
            None if device.info.kind == DeviceType::Cpu => Sysfs::cpu(Path::new("/sys/class/hwmon")),
            None => Sysfs::default(),
        })
    }

    fn read(&mut self) -> DeviceLoad {
        match self {
            Self::Nvidia(gpu) => DeviceLoad {
                memory_used: gpu.memory_info().ok().map(|memory| memory.used),
                utilisation: gpu.utilization_rates().ok().map(|rates| rates.gpu as f32 / 100.0),
                temperature: gpu.temperature(TemperatureSensor::Gpu).ok().map(|degrees| degrees as f32),
                power: gpu.power_usage().ok().map(|milliwatts| milliwatts as f32 / 1e3),
                ..DeviceLoad::default()
            },
            Self::Sysfs(sysfs) => sysfs.read(Instant::now()),
        }
    }
}

#[derive(Default)]
struct Sysfs {
    device: Option<PathBuf>,
    hwmon: Option<PathBuf>,
    /// The last reading of a counter of microjoules, which Intel's GPUs have in place of power.
    energy: Option<(Instant, u64)>,
}

impl Sysfs {
    fn gpu(device: PathBuf) -> Self {
        Self { hwmon: folders(&device.join("hwmon")).next(), device: Some(device), energy: None }
    }

    fn cpu(hwmons: &Path) -> Self {
        let is_cpus = |name: String| matches!(name.trim(), "coretemp" | "k10temp" | "cpu_thermal");
        Self {
            hwmon: folders(hwmons).find(|hwmon| fs::read_to_string(hwmon.join("name")).is_ok_and(is_cpus)),
            ..Self::default()
        }
    }

    fn read(&mut self, now: Instant) -> DeviceLoad {
        let number = |folder: &Option<PathBuf>, names: &[&str]| {
            names
                .iter()
                .find_map(|name| fs::read_to_string(folder.as_ref()?.join(name)).ok()?.trim().parse::<u64>().ok())
        };
        let energy = number(&self.hwmon, &["energy1_input"]).map(|microjoules| (now, microjoules));
        let from_energy =
            std::mem::replace(&mut self.energy, energy).zip(energy).and_then(|((then, before), (_, after))| {
                Some(after.checked_sub(before)? as f32 / (now - then).as_secs_f32())
            });
        let microwatts =
            number(&self.hwmon, &["power1_average", "power1_input"]).map(|power| power as f32).or(from_energy);
        DeviceLoad {
            memory_used: number(&self.device, &["mem_info_vram_used"]),
            utilisation: number(&self.device, &["gpu_busy_percent"]).map(|percent| percent as f32 / 100.0),
            temperature: number(&self.hwmon, &["temp1_input", "temp2_input"])
                .map(|millidegrees| millidegrees as f32 / 1e3),
            power: microwatts.map(|microwatts| microwatts / 1e6),
            ..DeviceLoad::default()
        }
    }
}

fn folders(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn gpu(files: &[(&str, &str)]) -> (tempfile::TempDir, Sysfs) {
        let device = tempfile::tempdir().unwrap();
        fs::create_dir_all(device.path().join("hwmon/hwmon3")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(device.path().join(name), text).unwrap());
        let sysfs = Sysfs::gpu(device.path().to_owned());
        (device, sysfs)
    }

    #[test]
    fn amdgpus_files_are_read_in_their_units() {
        let (_device, mut sysfs) = gpu(&[
            ("gpu_busy_percent", "75\n"),
            ("mem_info_vram_used", "4096\n"),
            ("hwmon/hwmon3/temp1_input", "61500\n"),
            ("hwmon/hwmon3/power1_average", "180000000\n"),
        ]);
        let DeviceLoad { utilisation, memory_used, temperature, power, .. } = sysfs.read(Instant::now());
        assert_eq!((utilisation, memory_used, temperature, power), (Some(0.75), Some(4096), Some(61.5), Some(180.0)));
    }

    #[test]
    fn energy_becomes_power_and_what_is_missing_stays_missing() {
        let (device, mut sysfs) = gpu(&[("hwmon/hwmon3/energy1_input", "1000000\n")]);
        let start = Instant::now();
        assert_eq!(sysfs.read(start), DeviceLoad::default());
        fs::write(device.path().join("hwmon/hwmon3/energy1_input"), "61000000\n").unwrap();
        assert_eq!(
            sysfs.read(start + Duration::from_secs(2)),
            DeviceLoad { power: Some(30.0), ..DeviceLoad::default() }
        );
    }
}
