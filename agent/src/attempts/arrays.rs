//! Large arrays on their way between the portal and this node, and the cache of those that have come.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use oclave_client::Client;
use oclave_protocol::{
    Digest, UserId,
    control::{Attempt, Input},
};
use tempfile::NamedTempFile;

use super::stopper::Stopper;
use crate::{lock, session::Backoff};

const MOST_BYTES: u64 = 32 << 30;
const PIECE_BYTES: usize = 1 << 20;

/// Inputs by their contents. Each user has their own, so that a fast job reveals nothing of another's data.
pub struct ArrayCache {
    folder: PathBuf,
    entries: Mutex<HashMap<(UserId, Digest), Entry>>,
}

struct Entry {
    /// Locked while it is fetched, so that two attempts share one transfer.
    file: Arc<Mutex<Option<NamedTempFile>>>,
    bytes: u64,
    used: Instant,
}

impl ArrayCache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, entries: Mutex::default() }
    }

    /// The input's bytes, in a file that is open for reading only.
    pub fn open(
        &self,
        client: &Client,
        attempt: Attempt,
        user: UserId,
        input: &Input,
        stopper: &Stopper,
    ) -> Result<File> {
        let slot = self.slot(user, input)?;
        let mut slot = lock(&slot);
        if let Some(file) = slot.as_ref().and_then(|cached| File::open(cached).ok()) {
            return Ok(file);
        }
        let mut file = NamedTempFile::new_in(&self.folder)?;
        fetch(client, &attempt.input_path(input.array), input, file.as_file_mut(), stopper)
            .with_context(|| format!("cannot fetch the array {}", input.array))?;
        Ok(File::open(slot.insert(file))?)
    }

    /// Makes room by forgetting the least recently used; an attempt that has one open keeps it.
    fn slot(&self, user: UserId, input: &Input) -> io::Result<Arc<Mutex<Option<NamedTempFile>>>> {
        let mut entries = lock(&self.entries);
        let key = (user, input.digest);
        if !entries.contains_key(&key) {
            let disk = rustix::fs::statvfs(&self.folder)?;
            let mut held: u64 = entries.values().map(|entry| entry.bytes).sum();
            let room = MOST_BYTES.min((held + disk.f_bavail * disk.f_frsize) / 2);
            while held + input.bytes > room
                && let Some(oldest) = entries.iter().min_by_key(|(_, entry)| entry.used).map(|(key, _)| *key)
            {
                held -= entries.remove(&oldest).map_or(0, |entry| entry.bytes);
            }
        }
        let entry =
            entries.entry(key).or_insert(Entry { file: Arc::default(), bytes: input.bytes, used: Instant::now() });
        entry.used = Instant::now();
        Ok(Arc::clone(&entry.file))
    }
}

/// Goes on where it stopped, for as long as the portal may come back.
fn fetch(client: &Client, path: &str, input: &Input, file: &mut File, stopper: &Stopper) -> Result<()> {
    let (mut hasher, mut piece, mut backoff) =
        (blake3::Hasher::new(), Vec::with_capacity(PIECE_BYTES), Backoff::default());
    while hasher.count() < input.bytes {
        let obstacle = match client.download(path, hasher.count()) {
            Ok(mut body) => loop {
                ensure!(!stopper.is_cancelled(), "the job was cancelled");
                piece.clear();
                let read = body.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece);
                file.write_all(&piece)?;
                hasher.update(&piece);
                match read {
                    Ok(0) if hasher.count() == input.bytes => break None,
                    Ok(0) => bail!("the portal has {} of its {} bytes", hasher.count(), input.bytes),
                    Ok(_) => {}
                    Err(error) => break Some(format!("a download broke off: {error}")),
                }
            },
            Err(error) if error.is_transient() && !stopper.is_cancelled() => Some(error.to_string()),
            Err(error) => bail!(error),
        };
        obstacle.iter().for_each(|obstacle| thread::sleep(backoff.pause(obstacle)));
    }
    ensure!(Digest(hasher.finalize()) == input.digest, "its bytes are not those that were stored");
    Ok(())
}

/// Tries for as long as the portal may come back and want it.
pub fn send(client: &Client, path: &str, mut file: &File, stopper: &Stopper) -> Result<()> {
    let mut backoff = Backoff::default();
    loop {
        file.rewind()?;
        match client.upload(path, file) {
            Err(error) if error.is_transient() && !stopper.is_abandoned() => {
                thread::sleep(backoff.pause(&error.to_string()));
            }
            result => return Ok(result?),
        }
    }
}
