//! Lists one vendor's devices with all that its driver says of them.

mod properties;

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context as _, Result, anyhow};
use oclave_link::{Description, ImageFormats};
use oclave_protocol::api::{DeviceInfo, DeviceType, Speed};
use opencl3::{context::Context, device::*, memory::*, platform::get_platforms};

use super::cl;
use crate::devices::{Found, Locator};

pub fn devices() -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for (index, (platform, device)) in all()?.into_iter().enumerate() {
        let description = Description { properties: properties::ask(device), image_formats: image_formats(device) };
        let info = info(platform, &description);
        let locator = Locator { index, pci: pci_address(device) };
        found.push(Found { locator, info, description: description.to_bytes().into(), libraries: BTreeSet::new() });
    }
    let libraries = library_folders()?;
    found.iter_mut().for_each(|found| found.libraries.clone_from(&libraries));
    Ok(found)
}

/// A worker cannot open other devices' files, so its list may be shorter than the probe's was.
pub fn locate(wanted: &Locator) -> Result<Device> {
    let mut devices = all()?.into_iter().map(|(_, device)| device);
    let device = match &wanted.pci {
        Some(_) => devices.find(|&device| pci_address(device) == wanted.pci),
        None => devices.nth(wanted.index),
    };
    device.context("its driver no longer lists the device")
}

fn all() -> Result<Vec<(String, Device)>> {
    let missing = "the OpenCL loader, libOpenCL.so.1, is not installed; on Debian and Ubuntu it is ocl-icd-libopencl1";
    cl3::load_library().as_ref().map_err(|_| anyhow!(missing))?;
    let mut devices = Vec::new();
    for platform in get_platforms().context("the driver did not load, or found no hardware")? {
        let name = platform.name()?;
        devices.extend(platform.get_devices(CL_DEVICE_TYPE_ALL)?.into_iter().map(|id| (name.clone(), Device::new(id))));
    }
    Ok(devices)
}

fn info(platform: String, description: &Description) -> DeviceInfo {
    let bytes = |parameter| description.properties.get(&parameter).map_or(&[][..], Vec::as_slice);
    let (text, number) = (|parameter| cl::text(bytes(parameter)), |parameter| cl::number(bytes(parameter)));
    let kinds = [
        (CL_DEVICE_TYPE_GPU, DeviceType::Gpu),
        (CL_DEVICE_TYPE_CPU, DeviceType::Cpu),
        (CL_DEVICE_TYPE_ACCELERATOR, DeviceType::Accelerator),
    ];
    let kind = kinds.into_iter().find(|(bit, _)| number(CL_DEVICE_TYPE) & bit != 0);
    DeviceInfo {
        name: text(CL_DEVICE_NAME),
        kind: kind.map_or(DeviceType::Custom, |(_, kind)| kind),
        vendor: text(CL_DEVICE_VENDOR),
        platform,
        driver_version: text(CL_DRIVER_VERSION),
        opencl_version: text(CL_DEVICE_VERSION),
        compute_units: number(CL_DEVICE_MAX_COMPUTE_UNITS) as u32,
        memory: number(CL_DEVICE_GLOBAL_MEM_SIZE),
        largest_buffer: number(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        extensions: text(CL_DEVICE_EXTENSIONS).split_whitespace().map(str::to_owned).collect(),
        // A worker measures it.
        speed: Speed { flops: 0.0, upload: 0.0, download: 0.0 },
        properties: properties::readable(&description.properties),
    }
}

fn image_formats(device: Device) -> Vec<ImageFormats> {
    let context = device.image_support().is_ok_and(|supported| supported).then(|| Context::from_device(&device));
    let Some(Ok(context)) = context else { return Vec::new() };
    let accesses = [CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY, CL_MEM_KERNEL_READ_AND_WRITE];
    let queries = itertools::iproduct!(CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER, accesses);
    let answers = queries.filter_map(|(kind, access)| {
        let formats = context.get_supported_image_formats(access, kind).ok()?;
        let formats = formats.iter().map(|format| (format.image_channel_order, format.image_channel_data_type));
        Some(ImageFormats { kind, access, formats: formats.collect() })
    });
    answers.collect()
}

/// As sysfs spells it: `0000:3b:00.0`.
fn pci_address(device: Device) -> Option<String> {
    let standard = || {
        let info = device.pcibusinfokhr_intel().ok()?;
        Some([info.pci_domain, info.pci_bus, info.pci_device, info.pci_function])
    };
    let nvidia = || {
        let slot = device.pci_slot_id_nv().ok()?;
        let domain = device.get_data(properties::CL_DEVICE_PCI_DOMAIN_ID_NV).map_or(0, |bytes| cl::number(&bytes));
        Some([domain as u32, device.pci_bus_id_nv().ok()?, slot >> 3, slot & 7])
    };
    let amd = || device.topology_amd().ok().map(|place| [0, place.bus, place.device, place.function].map(u32::from));
    let is_cpu = device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
    let [domain, bus, slot, function] = (!is_cpu).then(|| standard().or_else(nvidia).or_else(amd))??;
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"))
}

/// Where the libraries are that the driver has loaded, so that a worker may load them too.
fn library_folders() -> Result<BTreeSet<PathBuf>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let files = maps.lines().filter_map(|line| line.find('/').map(|start| PathBuf::from(&line[start..])));
    let libraries = files.filter(|file| file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so")));
    Ok(libraries.filter_map(|library| library.parent().map(PathBuf::from)).collect())
}
