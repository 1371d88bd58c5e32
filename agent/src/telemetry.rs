//! Tells the portal the node's load each second, which is also the agent's heartbeat.

mod sensors;

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use oclave_protocol::{
    api::{DeviceLoad, HostLoad},
    control::{FromAgent, HEARTBEAT},
};
use sysinfo::{MemoryRefreshKind, System};
use tokio::time::{MissedTickBehavior, interval};

use self::sensors::Sensors;
use crate::node::Node;

/// Never returns.
pub async fn keep_reporting(node: &Arc<Node>) -> Result<()> {
    let (mut system, sensors) = (System::new(), Sensors::watch(&node.devices));
    let mut busy: Vec<_> = node.devices.iter().map(|device| device.gauge.usage().busy).collect();
    let mut ticks = interval(HEARTBEAT);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // A share of time needs two readings.
    system.refresh_cpu_usage();
    let mut last = ticks.tick().await.into_std();
    loop {
        ticks.tick().await;
        let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
        system.refresh_cpu_usage();
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let host = HostLoad { cpu: system.global_cpu_usage() / 100.0, memory_used: system.used_memory() };

        let devices = node.devices.iter().zip(&mut busy).zip(sensors.read(host)).map(|((device, before), sensed)| {
            let usage = device.gauge.usage();
            let busy = usage.busy.saturating_sub(std::mem::replace(before, usage.busy)).div_duration_f32(elapsed);
            DeviceLoad { busy: busy.min(1.0), memory_reserved: usage.memory, ..sensed }
        });
        node.tell(FromAgent::Load { host, devices: devices.collect(), slices: node.slices.loads() });
        node.workers.retire_idle();
    }
}
