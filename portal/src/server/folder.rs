//! The data folder.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};

pub(super) const DATABASE: &str = "oclave.sqlite";

pub(super) struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    /// Makes the folder if need be, and keeps other portals out of it.
    pub fn claim(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            private_folder(path)?;
            // One that holds other things keeps its mode; all that is secret in it is private by itself.
            if fs::read_dir(path)?.next().is_none() {
                _ = fs::set_permissions(path, Permissions::from_mode(0o700));
            }
            private_file(&path.join("portal.lock"))
        };
        let lock = open().with_context(|| format!("cannot use {} as the data folder", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another portal is using {}; stop it, or choose another folder with --data", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    /// SQLite's file. It is made here, since SQLite would let everyone read it.
    pub fn database(&self, wanted: bool) -> io::Result<PathBuf> {
        let path = self.path.join(DATABASE);
        if wanted && !path.exists() {
            private_file(&path)?;
        }
        Ok(path)
    }

    pub fn arrays(&self) -> io::Result<PathBuf> {
        let path = self.path.join("arrays");
        private_folder(&path).map(|()| path)
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path.join(name)).ok()
    }

    /// Replaces a file in one step, so that nobody reads half of it.
    pub fn write(&self, name: &str, text: &str, mode: u32) -> anyhow::Result<()> {
        let write = || {
            let mut file =
                tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            file.persist(self.path.join(name))?.sync_all()?;
            File::open(&self.path)?.sync_all()
        };
        write().with_context(|| format!("cannot write {name} in {}", self.path.display()))
    }
}

impl Drop for Folder {
    /// Closing alone would leave it locked while a child that was just forked has the descriptor.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}
