use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use oclave_protocol::{
    Digest, NodeId,
    api::{DeviceInfo, NodeInfo},
};

use crate::{
    Result,
    dispatch::within,
    scheduler::Profile,
    store::{self, Statement, Store, Value, sql},
};

/// A node's row.
#[derive(Clone)]
pub(crate) struct NodeRecord {
    pub id: NodeId,
    pub name: String,
    pub key: Digest,
    pub allow_unconfined: bool,
    pub seen_at: Timestamp,
    pub info: NodeInfo,
    /// Without their properties, which are many and seldom wanted.
    pub devices: Vec<DeviceInfo>,
    properties: Arc<[BTreeMap<String, serde_json::Value>]>,
}

impl NodeRecord {
    pub fn new(id: NodeId, name: String, key: Digest) -> Self {
        let (info, devices, properties) = Default::default();
        Self { id, name, key, allow_unconfined: false, seen_at: store::now(), info, devices, properties }
    }

    pub async fn all(store: &Store) -> Result<Vec<Self>> {
        let select = sql!("SELECT id, name, key_digest, allow_unconfined, seen_at, inventory FROM nodes");
        let record = |(id, name, key, allowed, seen_at, inventory): (i64, String, String, i64, i64, String)| {
            let (info, devices) = store::from_json(&inventory)?;
            let record = Self::new(NodeId(id), name, store::parse(&key)?).with_inventory(info, devices);
            Ok(Self { allow_unconfined: allowed != 0, seen_at: store::time(seen_at), ..record })
        };
        store.all(select).await?.into_iter().map(record).collect()
    }

    pub fn with_inventory(self, info: NodeInfo, mut devices: Vec<DeviceInfo>) -> Self {
        for DeviceInfo { speed, .. } in &mut devices {
            for rate in [&mut speed.flops, &mut speed.upload, &mut speed.download] {
                *rate = within(*rate, f64::MAX);
            }
        }
        let properties = devices.iter_mut().map(|device| std::mem::take(&mut device.properties)).collect();
        Self { info, devices, properties, ..self }
    }

    /// A device with its properties.
    pub fn described(&self, index: usize) -> Option<DeviceInfo> {
        Some(DeviceInfo { properties: self.properties.get(index)?.clone(), ..self.devices[index].clone() })
    }

    pub fn profile(&self) -> Profile {
        Profile {
            name: self.name.clone(),
            labels: self.info.labels.clone(),
            admins_only: self.info.unconfined.is_some() && !self.allow_unconfined,
            devices: self.devices.clone(),
        }
    }

    pub fn upsert(&self) -> Statement {
        let devices: Vec<_> = (0..).map_while(|index| self.described(index)).collect();
        let upsert = "INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET name = excluded.name,
            allow_unconfined = excluded.allow_unconfined, seen_at = excluded.seen_at, inventory = excluded.inventory";
        let inventory = Value::json(&(&self.info, devices));
        sql!(upsert, self.id, &self.name, self.key, self.allow_unconfined, self.seen_at, inventory)
    }

    pub fn update_seen(&self) -> Statement {
        sql!("UPDATE nodes SET seen_at = ? WHERE id = ?", self.seen_at, self.id)
    }

    pub fn delete(id: NodeId) -> Statement {
        sql!("DELETE FROM nodes WHERE id = ?", id)
    }
}
