//! Arrays on their way between files and the portal.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use oclave_arrays::ReadOptions;
use oclave_client::{Client, Error};
use oclave_protocol::api::{Array, Format};

/// The format that was asked for, or else the one that the file's extension stands for.
pub fn format_of(path: &Path, asked: Option<Format>) -> Result<Format> {
    let format = asked.or_else(|| oclave_arrays::format_of(&path.to_string_lossy()));
    format.with_context(|| {
        format!("the name {} does not tell its format; add --format with npy, csv, png, raw or json", path.display())
    })
}

pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!file.metadata()?.is_dir(), "{} is a folder, not a file", path.display());
    Ok(file)
}

/// Opens an array's file, unless its size alone is past the limit.
pub fn open_array(path: &Path, format: Format) -> Result<File> {
    let file = open(path)?;
    oclave_arrays::check_size(format, file.metadata()?.len()).with_context(|| path.display().to_string())?;
    Ok(file)
}

/// An array that is `for_job` is deleted with the last job that reads it.
pub fn upload(client: &Client, path: &Path, options: &ReadOptions, for_job: bool) -> Result<Array> {
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let ReadOptions { format, element, shape, separator, decimal, skip_rows, skip_columns } = options;
    let query = [
        ("type", text(*element)),
        ("shape", shape.as_ref().map(|shape| shape.iter().join(","))),
        ("separator", text(*separator)),
        ("decimal", text(*decimal)),
        ("skip_rows", text(*skip_rows)),
        ("skip_columns", text(*skip_columns)),
        ("for_job", text(for_job.then_some(true))),
    ];
    let query = query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect_vec();
    client.put_array(*format, &query, open_array(path, *format)?).with_context(|| path.display().to_string())
}

/// A file appears whole or not at all, and an older one stays until then.
pub fn save(client: &Client, download: impl Read, path: &Path) -> Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        // Renaming would replace a device or a pipe, such as /dev/null.
        return copy(client, download, &mut File::create(path).with_context(unwritable)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).with_context(unwritable)?;
    let permissions = target.metadata().map_or(Permissions::from_mode(0o666), |older| older.permissions());
    let folder = target.parent().with_context(unwritable)?;
    let mut file = tempfile::Builder::new()
        .prefix(".oclave-")
        .permissions(permissions)
        .tempfile_in(folder)
        .with_context(unwritable)?;
    copy(client, download, &mut file).with_context(unwritable)?;
    file.as_file().sync_all().with_context(unwritable)?;
    file.persist(&target).map(drop).map_err(io::Error::from).with_context(unwritable)
}

/// Unlike `io::copy`, tells a lost portal from a full disk.
pub fn copy(client: &Client, mut download: impl Read, file: &mut impl Write) -> Result<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match download.read(&mut buffer) {
            Ok(0) => return Ok(file.flush()?),
            Ok(length) => file.write_all(&buffer[..length])?,
            Err(error) => Err(Error::Unreachable { url: client.address().url.clone(), cause: error.to_string() })?,
        }
    }
}
