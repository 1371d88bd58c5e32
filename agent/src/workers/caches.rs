//! Drivers' caches of compiled code, kept for each user and device between workers. Concurrent writers
//! have damaged such caches, so a folder is moved into one worker at a time; a user who has several workers
//! at once has several folders.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use oclave_protocol::UserId;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{devices::Device, lock};

/// A larger cache starts again from nothing.
const MOST_BYTES: u64 = 512 << 20;
/// Of one user on one device.
const MOST_FOLDERS: usize = 16;

pub struct Caches {
    root: PathBuf,
    lent: Arc<Mutex<HashSet<PathBuf>>>,
}

/// The right to one stored folder.
pub struct Loan {
    home: Option<PathBuf>,
    lent: Arc<Mutex<HashSet<PathBuf>>>,
}

// Failures are ignored throughout: they cost only a compilation.
impl Caches {
    pub fn new(root: PathBuf) -> Self {
        Self { root, lent: Arc::default() }
    }

    /// Replaces `cache`, of a worker that has built nothing yet, with the user's.
    pub fn lend(&self, user: UserId, device: &Device, cache: PathBuf) -> Loan {
        let mut homes =
            (0..MOST_FOLDERS).map(|number| self.root.join(format!("{user}-{}-{number}", device.fingerprint())));
        let home = homes.find(|home| lock(&self.lent).insert(home.clone()));
        if let Some(home) = &home
            && renameat_with(CWD, home, CWD, &cache, RenameFlags::EXCHANGE).is_ok()
        {
            let _ = fs::remove_dir_all(home);
        }
        Loan { home, lent: Arc::clone(&self.lent) }
    }
}

impl Loan {
    /// `cache` is that of a worker that has ended.
    pub fn give_back(self, cache: PathBuf, is_sound: bool) {
        let Some(home) = self.home else { return };
        if is_sound && fits(&cache, &mut { MOST_BYTES }) {
            let _ = fs::rename(cache, &home);
        }
        lock(&self.lent).remove(&home);
    }
}

fn fits(folder: &Path, room: &mut u64) -> bool {
    let mut entry_fits = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        *room = room.checked_sub(metadata.len().max(4096))?;
        (!metadata.is_dir() || fits(&entry.path(), room)).then_some(())
    };
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.ok().and_then(&mut entry_fits).is_some()))
}
