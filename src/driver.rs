//! The OpenCL driver that this executable carries, and the environment that makes a loader use it alone.

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use oclave_client::Wish;
use oclave_protocol::Digest;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/driver.so"));

/// Names drivers that a loader takes besides those of its vendors folder.
pub const OTHER_DRIVERS: &str = "OCL_ICD_FILENAMES";

pub struct Driver {
    pub library: PathBuf,
    vendors: PathBuf,
}

impl Driver {
    /// Puts it in a private folder that is named by its content, so that versions never meet.
    /// `OCLAVE_DRIVER` names another library to use.
    pub fn unpack() -> Result<Self> {
        let other = env::var_os("OCLAVE_DRIVER").filter(|path| !path.is_empty());
        let other = other.map(|path| fs::canonicalize(&path).with_context(|| format!("OCLAVE_DRIVER is {path:?}")));
        let other = other.transpose()?;
        let digest = Digest::of(other.as_ref().map_or(LIBRARY, |path| path.as_os_str().as_bytes())).to_string();
        let cache = Xdg::new().context("there is no home folder to unpack the driver in; set HOME")?.cache_dir();
        let vendors = cache.join("oclave/driver").join(&digest[..32]);
        let library = other.clone().unwrap_or_else(|| vendors.join("liboclave.so"));
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&vendors)?;
            if other.is_none() {
                put(&vendors, &library, LIBRARY)?;
            }
            put(&vendors, &vendors.join("oclave.icd"), &[library.as_os_str().as_bytes(), b"\n"].concat())
        };
        write().with_context(|| {
            format!("cannot unpack the driver in {}; point XDG_CACHE_HOME at a folder of yours", vendors.display())
        })?;
        Ok(Self { library, vendors })
    }

    /// What to set for a program, besides unsetting [`OTHER_DRIVERS`].
    pub fn variables(&self, wish: &Wish) -> Vec<(&'static str, OsString)> {
        // Only with its trailing slash do all loaders take it for a folder.
        let mut variables = vec![("OCL_ICD_VENDORS", self.vendors.join("").into())];
        variables.extend(wish.variables().map(|(name, value)| (name, value.into())));
        // The program may change its working folder before the driver reads this.
        let ca = env::var_os("OCLAVE_CA").and_then(|ca| path::absolute(ca).ok());
        variables.extend(ca.map(|ca| ("OCLAVE_CA", ca.into())));
        variables
    }
}

/// Replaces a file at one stroke, unless it is right already: other programs may have it loaded.
fn put(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == bytes) {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}
