use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use itertools::Itertools;
use oclave_client::{Client, DeviceFilter};
use oclave_protocol::api::{Device, DeviceType};
use serde_json::Value;

use super::word;
use crate::terminal::{self, Style, or_blank, percent, size};

#[derive(Subcommand)]
pub enum Action {
    /// List the devices
    List(List),
    /// Print a device's speed, load and OpenCL properties
    Show {
        /// Such as gpu-03/0
        id: String,
        #[command(flatten)]
        style: Style,
    },
}

#[derive(Args)]
pub struct List {
    /// Only devices of this type
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, value_parser = word::<DeviceType>())]
    kind: Option<DeviceType>,
    /// Only this node's
    #[arg(long)]
    node: Option<String>,
    #[command(flatten)]
    style: Style,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(List { kind, node, style }) => style.list(
                client.devices(DeviceFilter { kind, node }),
                "There is no such device. `oclave nodes` shows the nodes and their problems.",
                ["ID", "TYPE", "NAME", "MEMORY", "SPEED", "STATE", "BUSY"],
                |device| {
                    let (id, info, busy) =
                        (device.id.clone(), &device.info, device.load.map(|load| percent(load.busy)));
                    let (kind, name) = (info.kind.to_string(), info.name.clone());
                    [id, kind, name, size(info.memory), speed(device), state(device), or_blank(busy)]
                },
            ),
            Self::Show { id, style } => {
                let parts = id.rsplit_once('/').and_then(|(node, index)| Some((node, index.parse().ok()?)));
                let (node, index) = parts.with_context(|| format!("{id:?} is not a device's id, such as gpu-03/0"))?;
                let device = client.device(node, index)?;
                style.show(&device, || details(&device))
            }
        }
    }
}

fn details(device: &Device) -> String {
    let (info, load) = (&device.info, device.load);
    let summary = terminal::fields([
        ("Device", format!("{}: {} ({})", device.id, info.name, info.kind)),
        ("State", state(device)),
        ("Driver", format!("{} {}", info.platform, info.driver_version)),
        ("Memory", format!("{}, at most {} in one buffer", size(info.memory), size(info.largest_buffer))),
        ("Speed", speed(device)),
        ("Transfers", format!("{:.1} GB/s in, {:.1} GB/s out", info.speed.upload / 1e9, info.speed.download / 1e9)),
        ("Busy", or_blank(load.map(|load| percent(load.busy)))),
        ("Reserved", or_blank(load.map(|load| size(load.memory_reserved)))),
        ("Used", or_blank(load.and_then(|load| load.memory_used).map(size))),
        ("Utilisation", or_blank(load.and_then(|load| load.utilisation).map(percent))),
        ("Temperature", or_blank(load.and_then(|load| load.temperature).map(|degrees| format!("{degrees:.0} °C")))),
        ("Power", or_blank(load.and_then(|load| load.power).map(|watts| format!("{watts:.0} W")))),
    ]);
    format!("{summary}\n\n{}", terminal::fields(info.properties.iter().map(|(name, value)| (name, plain(value)))))
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).join(", "),
        other => other.to_string(),
    }
}

fn speed(device: &Device) -> String {
    format!("{:.1} GFLOP/s", device.info.speed.flops / 1e9)
}

fn state(device: &Device) -> String {
    match (device.online, device.in_use, device.job) {
        (false, ..) => "offline".into(),
        (true, _, Some(job)) => format!("job {job}"),
        (true, true, None) => "in use".into(),
        (true, false, None) => "free".into(),
    }
}
