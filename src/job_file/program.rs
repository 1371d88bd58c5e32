//! Puts the text of the source and its headers where a job file names their files.

use std::path::{Path, PathBuf};

use oclave_protocol::Invalid;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    at,
    includes::{self, Code},
    part,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "text, or { file = NAME }")]
struct Named {
    file: PathBuf,
}

pub fn inline(job: &mut Map<String, Value>, folder: &Path) -> Result<(), Invalid> {
    let Some(source) = job.get("source") else { return Ok(()) };
    if let Some(name) = source.as_str().filter(|text| is_file_name(text)) {
        let fix = format!("this is taken as the program's text; for a file, write source = {{ file = {name:?} }}");
        return Err(Invalid::new("source", fix));
    }
    let named = source.get("file").and_then(Value::as_str).and_then(|file| Path::new(file).file_name());
    let name = named.map(|name| Value::from(name.to_string_lossy()));
    let source = code("source", source.clone(), folder)?;
    if let Some(name) = name {
        job.entry("source_name").or_insert(name);
    }

    let listed: Map<String, Value> = job.remove("headers").map_or(Ok(Map::new()), |it| part("headers", it))?;
    let listed = listed.into_iter().map(|(name, it)| Ok((name.clone(), code(&format!("headers.{name}"), it, folder)?)));
    let mut headers = listed.collect::<Result<_, Invalid>>()?;
    includes::gather(&source, &mut headers).map_err(at("source"))?;

    job.insert("source".into(), source.text.into());
    job.insert("headers".into(), headers.into_iter().map(|(name, header)| (name, header.text)).collect());
    Ok(())
}

/// A program has a kernel's parentheses, or a directive that brings some.
fn is_file_name(text: &str) -> bool {
    !text.contains(['(', '#', '\n']) && Path::new(text).extension().is_some()
}

fn code(field: &str, value: Value, folder: &Path) -> Result<Code, Invalid> {
    match value {
        Value::String(text) => Ok(Code { text, folder: folder.into() }),
        other => Code::read(&folder.join(part::<Named>(field, other)?.file)).map_err(at(&format!("{field}.file"))),
    }
}
