//! The folder of large arrays. A file is written under its final name, and means nothing until it has a row.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufWriter, Write},
    mem::MaybeUninit,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::ensure;
use bytes::Bytes;
use oclave_protocol::{ArrayId, Digest, limits::SMALL_ARRAY_BYTES};
use tempfile::TempPath;

use crate::store;

/// Larger writes go straight to the file.
const BUFFER_BYTES: usize = 128 << 10;
const WRITEBACK_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct Files {
    pub(super) folder: Arc<Path>,
}

impl Files {
    /// `database` tells one database from another, so that a mistaken one does not take every file for an orphan.
    pub fn open(folder: &Path, database: Digest) -> anyhow::Result<Self> {
        let files = Self { folder: std::path::absolute(folder)?.into() };
        let (mark, database) = (folder.join("database"), database.to_string());
        if fs::read_to_string(&mark).ok().as_ref() != Some(&database) {
            ensure!(
                files.ids()?.is_empty(),
                "the arrays in {} belong to another database; check --database, or move that folder away",
                folder.display()
            );
            let mut mark = File::create(mark)?;
            mark.write_all(database.as_bytes())?;
            mark.sync_all()?;
        }
        Ok(files)
    }

    /// Sweeps away what a crash left between a file and its row.
    pub(super) fn keep_only(&self, stored: &HashSet<ArrayId>) -> io::Result<()> {
        self.ids()?.difference(stored).for_each(|&orphan| self.remove(orphan));
        Ok(())
    }

    pub(super) fn path(&self, id: ArrayId) -> PathBuf {
        self.folder.join(id.to_string())
    }

    pub(super) fn remove(&self, id: ArrayId) {
        if let Err(error) = fs::remove_file(self.path(id))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {error}", self.path(id).display());
        }
    }

    /// `None` if the file system does not tell.
    pub(super) fn free_bytes(&self) -> Option<u64> {
        let (folder, mut disk) = (File::open(&self.folder).ok()?, MaybeUninit::uninit());
        // SAFETY: the descriptor is open, and a call that succeeds has filled `disk`.
        let disk = unsafe { (libc::fstatvfs(folder.as_raw_fd(), disk.as_mut_ptr()) == 0).then(|| disk.assume_init()) }?;
        (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub(super) fn sink(&self) -> Sink {
        let (id, hasher) = (ArrayId(store::new_id()), blake3::Hasher::new());
        Sink { files: self.clone(), id, hasher, small: Vec::new(), large: None }
    }

    fn ids(&self) -> io::Result<HashSet<ArrayId>> {
        let names = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
    }
}

/// An array's bytes that have no row yet. Dropping it removes its file.
pub(crate) struct Staged {
    pub id: ArrayId,
    pub bytes: u64,
    pub digest: Digest,
    place: Place,
}

enum Place {
    Memory(Bytes),
    File(TempPath),
}

impl Staged {
    pub fn small(data: Bytes) -> Self {
        let (id, bytes, digest) = (ArrayId(store::new_id()), data.len() as u64, Digest::of(&data));
        Self { id, bytes, digest, place: Place::Memory(data) }
    }

    /// Returns the bytes that belong in the row.
    pub(super) fn keep(self) -> Option<Bytes> {
        match self.place {
            Place::Memory(data) => Some(data),
            Place::File(mut path) => {
                path.disable_cleanup(true);
                None
            }
        }
    }
}

/// Takes a new array's bytes, and moves them to a file once they are too many for the database.
pub(super) struct Sink {
    files: Files,
    id: ArrayId,
    hasher: blake3::Hasher,
    small: Vec<u8>,
    large: Option<(BufWriter<File>, TempPath)>,
}

impl Sink {
    /// When this returns, a file is on disk.
    pub fn finish(self) -> io::Result<Staged> {
        let place = match self.large {
            None => Place::Memory(self.small.into()),
            Some((file, path)) => {
                file.into_inner()?.sync_data()?;
                File::open(&self.files.folder)?.sync_all()?;
                Place::File(path)
            }
        };
        Ok(Staged { id: self.id, bytes: self.hasher.count(), digest: Digest(self.hasher.finalize()), place })
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.hasher.count();
        let after = self.hasher.update(bytes).count();
        let (file, _) = match &mut self.large {
            Some(large) => large,
            None if after <= SMALL_ARRAY_BYTES => return self.small.write(bytes),
            None => {
                let path = self.files.path(self.id);
                let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::create_new(&path)?);
                let path = TempPath::try_from_path(path)?;
                file.write_all(&self.small)?;
                self.large.insert((file, path))
            }
        };
        file.write_all(bytes)?;
        if before / WRITEBACK_BYTES != after / WRITEBACK_BYTES {
            start_writeback(file.get_ref());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Has the disk work while the rest arrives, so that the final sync is short. That sync reports any failure.
fn start_writeback(file: &File) {
    // SAFETY: the call takes no pointers, and the descriptor stays open while `file` is borrowed.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}
