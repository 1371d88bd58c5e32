//! Finds the headers that lie beside a source, since the node that compiles it sees none of the user's files.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use oclave_protocol::limits;

pub struct Code {
    pub text: String,
    /// Where the files that it includes are looked for first.
    pub folder: PathBuf,
}

impl Code {
    pub fn read(path: &Path) -> Result<Self> {
        // Bytes of another encoding can only be in comments and strings, and a compiler takes them there.
        let (text, _) = super::read_text(path)?;
        Ok(Self { text, folder: path.parent().unwrap_or(path).into() })
    }
}

/// Adds what the source and the `headers` include, and what that includes, by names relative to the source's folder.
pub fn gather(source: &Code, headers: &mut BTreeMap<String, Code>) -> Result<()> {
    let mut pending = wanted_by("", source);
    pending.extend(headers.iter().flat_map(|(name, header)| wanted_by(name, header)));
    while let Some(Wanted { include, by, folder }) = pending.pop() {
        // As a compiler does: beside the file that includes it, and then in the source's folder.
        for (by, folder) in [(by.as_str(), &folder), ("", &source.folder)] {
            let path = folder.join(&include);
            match name_of(by, &include) {
                Some(name) if headers.contains_key(&name) => {}
                _ if Path::new(&include).is_absolute() || !path.is_file() => continue,
                Some(name) => {
                    ensure!(headers.len() < limits::HEADERS, "it includes more than {} headers", limits::HEADERS);
                    let header = Code::read(&path)?;
                    pending.extend(wanted_by(&name, &header));
                    headers.insert(name, header);
                }
                None => bail!(
                    "#include {include:?} leads out of the source's folder; include it by a plain name, \
                     and add headers.\"NAME\" = {{ file = \"PATH\" }} to the job"
                ),
            }
            break;
        }
    }
    Ok(())
}

struct Wanted {
    include: String,
    /// The name of the header that includes it, and that header's folder on disk.
    by: String,
    folder: PathBuf,
}

fn wanted_by(name: &str, code: &Code) -> Vec<Wanted> {
    let wanted = |include| Wanted { include, by: name.into(), folder: code.folder.clone() };
    oclave_compiler::includes::included_by(&code.text).map(wanted).collect()
}

/// `lib/a.h` including `../b.h` means `b.h`. None if that is outside the source's folder.
fn name_of(by: &str, include: &str) -> Option<String> {
    let mut parts: Vec<_> = by.split('/').collect();
    parts.pop();
    for part in include.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
