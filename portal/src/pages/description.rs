//! A job as the two texts that people edit: its source, and the rest of its description.

use std::collections::BTreeMap;

use oclave_arrays::ReadOptions;
use oclave_protocol::{JobId, Number, spec::JobSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::task::spawn_blocking;

use crate::{Caller, Error, Portal, Result};

#[derive(Clone, Default)]
pub struct Draft {
    pub source: String,
    /// A job file without `source`.
    pub description: String,
}

impl Draft {
    pub fn example() -> Self {
        Self {
            source: include_str!("../../../templates/jobs/example.cl").to_owned(),
            description: include_str!("../../../templates/jobs/example.toml").to_owned(),
        }
    }

    pub async fn of_job(portal: &Portal, caller: &Caller, id: JobId) -> Result<Self> {
        let spec = portal.jobs.description(caller, id).await?;
        spawn_blocking(|| Self::of(spec)).await?
    }

    fn of(mut spec: JobSpec) -> Result<Self> {
        let source = std::mem::take(&mut spec.source);
        let description = toml::to_string(&spec).map_err(Error::internal)?.replacen("source = \"\"\n", "", 1);
        Ok(Self { source, description: description.trim_start().to_owned() })
    }

    pub fn parse(self) -> Result<Description> {
        let mut job = if self.description.trim_start().starts_with('{') {
            serde_json::from_str(&self.description).map_err(|error| Error::invalid("description", error))?
        } else {
            let job = toml::from_str(&self.description).map_err(|error| Error::invalid("description", error))?;
            serde_json::from_value(serde_json::to_value::<Toml>(job).map_err(Error::internal)?)
                .map_err(Error::internal)?
        };
        if Map::insert(&mut job, "source".to_owned(), self.source.into()).is_some() {
            return Err(Error::invalid("description", "it has a source; remove that, and put its text under Source"));
        }
        Ok(Description(job))
    }
}

/// A job that files may yet be given to. The portal checks it when it is submitted.
pub struct Description(Map<String, Value>);

impl Description {
    /// Takes from a buffer's entry, which this makes if need be, what it says of reading the file `file_name`.
    pub fn read_options(&mut self, buffer: &str, file_name: &str) -> Result<ReadOptions> {
        let field = format!("buffers.{buffer}");
        let entry = self.buffer(buffer)?;
        if let Some(other) = ["values", "array"].into_iter().find(|other| entry.contains_key(*other)) {
            return Err(Error::invalid(field, format!("it has both a file and `{other}`; keep one")));
        }
        entry.remove("file");
        ReadOptions::take_from(entry, file_name)
            .map_err(|it| Error::invalid(format!("{field}.{}", it.field), it.message))
    }

    pub fn buffer(&mut self, name: &str) -> Result<&mut Map<String, Value>> {
        table(table(&mut self.0, "buffers")?, name)
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let mut buffers = self.0.get("buffers").and_then(Value::as_object).into_iter().flatten();
        if let Some((name, _)) = buffers.find(|(_, buffer)| buffer.get("file").is_some()) {
            return Err(Error::invalid(format!("buffers.{name}.file"), "choose this file under Input files"));
        }
        serde_json::to_vec(&self.0).map_err(Error::internal)
    }
}

fn table<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Map<String, Value>> {
    let value = parent.entry(key).or_insert_with(|| Map::new().into());
    value.as_object_mut().ok_or_else(|| Error::invalid("buffers", format!("expected {key} to be a table")))
}

/// Read straight into a JSON value, `nan` and `inf` would become null.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a number does not fit 64 bits")]
enum Toml {
    Flag(bool),
    Text(String),
    Number(Number),
    List(Vec<Toml>),
    Table(BTreeMap<String, Toml>),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_survives_being_edited() {
        let job = json!({
            "name": "source = \"\"",
            "source": "kernel void k() {}",
            "headers": { "a.h": "source = \"\"\n'''\\\n" },
            "params": { "big": u64::MAX, "tenth": 0.1 },
            "buffers": { "x": { "type": "float64", "values": [["NaN", "-Infinity"], [-0.0, 1e300]], "output": true } },
            "steps": [{ "repeat": 2, "steps": [{ "kernel": "k", "global": [1], "args": ["x", [1, "big"], { "local": 4 }] }] }],
            "timeout": "1m 30s",
        });
        let draft = Draft::of(serde_json::from_value(job.clone()).unwrap()).unwrap();
        assert_eq!(Value::from(draft.parse().unwrap().0), job);
    }

    #[test]
    fn toml_keeps_what_is_not_finite() {
        let draft = Draft { description: "values = [nan, -inf]".to_owned(), ..Draft::default() };
        assert_eq!(draft.parse().unwrap().0["values"], json!(["NaN", "-Infinity"]));
    }
}
