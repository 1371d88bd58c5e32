//! Confines a worker before it loads a driver. `docs/security.md` says what that guarantees.

mod files;
mod system_calls;

use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::{
    process::{Gid, Uid},
    thread::{self, CapabilitySet, CapabilitySets},
};
use serde::{Deserialize, Serialize};

pub use self::files::confinement_is_missing;

/// What a worker may reach, besides the folder that it starts in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Jail {
    /// Files and folders to read and execute.
    pub readable: Vec<PathBuf>,
    /// Device files to read, write and control.
    pub devices: Vec<PathBuf>,
    /// Who to become, if the agent is root.
    pub account: Option<Account>,
    /// False on a node that has said that it cannot confine workers.
    pub landlock: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub user: u32,
    pub group: u32,
    /// The groups that own the device files.
    pub other_groups: Vec<u32>,
}

impl Jail {
    /// Must be called while the process has one thread: each step binds only the caller and what it starts.
    pub fn enter(&self) -> Result<()> {
        if self.landlock {
            files::restrict(&self.readable, &self.devices).context("restricting files")?;
        }
        if let Some(account) = &self.account {
            account.assume().context("becoming an unprivileged user")?;
        }
        let none = CapabilitySet::empty();
        let capabilities = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, capabilities).context("dropping capabilities")?;
        system_calls::restrict().context("restricting system calls")
    }
}

impl Account {
    fn assume(&self) -> rustix::io::Result<()> {
        let (user, group) = (Uid::from_raw(self.user), Gid::from_raw(self.group));
        thread::set_thread_groups(&self.other_groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)
    }
}
