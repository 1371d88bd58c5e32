//! A job's description as a file, in which the source, headers and buffers may name other files.

mod document;
mod includes;
mod inputs;
mod program;

use std::{fs, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use oclave_protocol::{ArrayId, Invalid, Number, Size, limits, spec::JobSpec};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::{document::Document, inputs::Input};
use crate::transfer;

/// A job that has been checked as far as it can be without a portal.
pub struct JobFile {
    /// Complete but for the arrays of `inputs`.
    pub spec: JobSpec,
    pub inputs: Vec<Input>,
    document: Document,
}

impl JobFile {
    /// `params` replace the values of params that the file declares.
    pub fn read(path: &Path, params: &[(String, Number)]) -> Result<Self> {
        let document = Document::read(path)?;
        let folder = path.parent().unwrap_or(path);
        let (mut spec, inputs) = describe(document.parse()?, folder).map_err(|invalid| document.blame(invalid))?;
        for (name, value) in params {
            let Some(param) = spec.params.get_mut(name) else {
                let known = if spec.params.is_empty() { "none".into() } else { spec.params.keys().join(", ") };
                bail!("--set: {} has no param {name:?}; it has {known}", path.display());
            };
            *param = *value;
        }
        check(spec.clone(), &inputs).map_err(|invalid| document.blame(invalid))?;
        Ok(Self { spec, inputs, document })
    }

    /// The Mandelbrot example, which the executable carries.
    pub fn demo() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("mandelbrot.cl"), include_str!("../examples/mandelbrot/mandelbrot.cl"))?;
        fs::write(folder.path().join("job.toml"), include_str!("../examples/mandelbrot/job.toml"))?;
        Self::read(&folder.path().join("job.toml"), &[])
    }

    /// Where a field is written: `job.toml:12`.
    pub fn line(&self, field: &str) -> String {
        self.document.line(field)
    }
}

fn describe(mut job: Value, folder: &Path) -> Result<(JobSpec, Vec<Input>), Invalid> {
    let fields = job.as_object_mut().ok_or_else(|| Invalid::new("", "a job is an object with a source and steps"))?;
    program::inline(fields, folder)?;
    let inputs = inputs::extract(fields, folder)?;
    Ok((oclave_protocol::deserialize(job).map_err(inputs::with_file_fields)?, inputs))
}

/// Applies the portal's own checks, so that a slip costs no upload.
fn check(mut spec: JobSpec, inputs: &[Input]) -> Result<(), Invalid> {
    let json = serde_json::to_vec(&spec).map_err(|error| Invalid::new("", error))?;
    if json.len() > limits::JOB_BYTES {
        return Err(Invalid::new("", too_large("the job with its source and headers")));
    }
    let layouts: Vec<_> = inputs.iter().map(Input::layout).try_collect()?;
    if spec.arrays().next().is_some() {
        // Only the portal knows the layouts of arrays that it stores.
        return Ok(());
    }
    for (index, input) in (0..).zip(inputs) {
        spec.buffers.entry(input.buffer.clone()).and_modify(|buffer| buffer.array = Some(ArrayId(index)));
    }
    spec.plan(&|ArrayId(index)| layouts.get(index as usize).cloned()).map(drop)
}

/// Reads the part of a job at `field`.
fn part<T: DeserializeOwned>(field: &str, value: Value) -> Result<T, Invalid> {
    oclave_protocol::deserialize(value).map_err(within(field))
}

fn within(field: &str) -> impl Fn(Invalid) -> Invalid {
    move |inner| Invalid::new(format!("{field}.{}", inner.field).trim_end_matches('.'), inner.message)
}

/// A file's text, and whether some of its bytes were no text and were replaced.
fn read_text(path: &Path) -> Result<(String, bool)> {
    let mut bytes = Vec::new();
    let mut file = transfer::open(path)?.take(limits::JOB_BYTES as u64 + 1);
    file.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limits::JOB_BYTES, too_large(&path.to_string_lossy()));
    let (text, _, replaced) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), replaced))
}

fn too_large(what: &str) -> String {
    let limit = Size(limits::JOB_BYTES as u64).rounded();
    format!("{what} is larger than a job's limit of {limit}; give data as a buffer's file")
}

/// Blames a field for an error.
fn at(field: &str) -> impl Fn(anyhow::Error) -> Invalid {
    move |error| Invalid::new(field, format_args!("{error:#}"))
}
