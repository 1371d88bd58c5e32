//! Buffers whose contents are files.

use std::{
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use oclave_arrays::ReadOptions;
use oclave_protocol::{Invalid, Layout};
use serde_json::{Map, Value};

use super::{at, part, within};
use crate::transfer;

/// A file that becomes a buffer's array.
pub struct Input {
    pub buffer: String,
    pub path: PathBuf,
    pub options: ReadOptions,
}

impl Input {
    pub fn field(&self) -> String {
        format!("buffers.{}.file", self.buffer)
    }

    /// Reads the file as the portal will.
    pub(super) fn layout(&self) -> Result<Layout, Invalid> {
        let read = || {
            let name = self.path.display();
            let once_only = self.path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
            ensure!(!once_only, "{name} is not a plain file; store it with `oclave arrays put`, and give its id");
            let file = BufReader::with_capacity(256 << 10, transfer::open_array(&self.path, self.options.format)?);
            oclave_arrays::read(file, &self.options, &std::env::temp_dir(), &mut io::sink()).context(name.to_string())
        };
        read().map_err(at(&self.field()))
    }
}

/// Takes the files out of a job's buffers, leaving what the API understands.
pub fn extract(job: &mut Map<String, Value>, folder: &Path) -> Result<Vec<Input>, Invalid> {
    let buffers = job.get_mut("buffers").and_then(Value::as_object_mut).into_iter().flatten();
    let files = buffers.filter_map(|(name, buffer)| {
        let buffer = buffer.as_object_mut()?;
        Some((name, buffer.remove("file")?, buffer))
    });
    files.map(|(name, file, buffer)| input(name, file, buffer, folder)).collect()
}

/// The API's list of a buffer's fields lacks those that only a job file has.
pub fn with_file_fields(mut invalid: Invalid) -> Invalid {
    if invalid.field.starts_with("buffers.") && invalid.message.starts_with("unknown field") {
        invalid.message += ", or `file` and beside it `format`, `separator`, `decimal`, `skip_rows`, `skip_columns`";
    }
    invalid
}

fn input(name: &str, file: Value, buffer: &mut Map<String, Value>, folder: &Path) -> Result<Input, Invalid> {
    let (field, file_field) = (format!("buffers.{name}"), format!("buffers.{name}.file"));
    if let Some(other) = ["values", "array"].into_iter().find(|other| buffer.contains_key(*other)) {
        return Err(Invalid::new(field, format_args!("it has both file and {other}; keep one")));
    }
    let path = folder.join(part::<PathBuf>(&file_field, file)?);
    let options = ReadOptions::take_from(buffer, &path.to_string_lossy()).map_err(within(&field))?;
    Ok(Input { buffer: name.into(), path, options })
}
