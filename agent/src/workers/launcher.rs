use std::{
    collections::BTreeSet,
    env,
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use oclave_protocol::{api::DeviceType, limits};
use rustix::process::{Resource, Rlimit};

use super::Process;
use crate::{
    devices,
    identity::DataFolder,
    worker::{Account, Jail},
};

/// What makes the executable a worker.
pub const ARGUMENT: &str = "--worker";

/// A worker's folder is inside the agent's, which it may not enter; this name leads straight there.
/// It is also the same for every worker, which keeps paths in drivers' caches valid.
const HOME: &str = "/proc/self/cwd";
const NOBODY: u32 = 65534;
/// Threads of all the node's workers together.
const THREADS: u64 = 16_384;

/// Of the agent's environment, a worker gets only what configures drivers.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "LD_LIBRARY_PATH", "POCL_", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "GPU_MAX_", "HSA_", "RUSTICL_", "ZE_AFFINITY_MASK", "CL_CONFIG_",
];

/// Starts the agent's child processes, each in a folder of its own.
pub struct Launcher {
    folders: PathBuf,
    private: Vec<PathBuf>,
    /// Whether workers become `nobody`.
    changes_user: bool,
    landlock: bool,
}

impl Launcher {
    pub fn new(data: &DataFolder, private: &[PathBuf], landlock: bool) -> Result<Self> {
        let folders = data.scratch("workers")?;
        let private =
            private.iter().chain([&data.path]).flat_map(|path| path.canonicalize().or(std::path::absolute(path)));
        // Root of a user namespace may have no other user to become.
        let changes_user = chown(tempfile::tempdir_in(&folders)?, Some(NOBODY), Some(NOBODY)).is_ok()
            && rustix::process::geteuid().is_root();
        Ok(Self { folders, private: private.collect(), changes_user, landlock })
    }

    pub fn jail(&self, libraries: &BTreeSet<PathBuf>, pci: Option<&str>, kind: DeviceType) -> Jail {
        let devices = devices::device_files(pci, kind);
        let groups = devices.iter().filter_map(|file| Some(file.metadata().ok()?.gid())).filter(|&group| group != 0);
        let account = Account { user: NOBODY, group: NOBODY, other_groups: groups.unique().collect() };
        let readable = devices::readable(libraries, &self.private);
        Jail { readable, devices, account: self.changes_user.then_some(account), landlock: self.landlock }
    }

    /// A process that sees only `driver`, and waits for its first order.
    pub fn start(&self, driver: &str) -> Result<Process> {
        let start = || {
            let folder = tempfile::tempdir_in(&self.folders)?;
            let inside = ["vendors", "tmp", Process::CACHE].map(|name| folder.path().join(name));
            inside.iter().try_for_each(fs::create_dir)?;
            let icd = inside[0].join("driver.icd");
            fs::write(&icd, format!("{driver}\n"))?;
            fs::set_permissions(&icd, Permissions::from_mode(0o644))?;
            if self.changes_user {
                inside
                    .iter()
                    .chain([&folder.path().to_owned()])
                    .try_for_each(|path| chown(path, Some(NOBODY), Some(NOBODY)))?;
            }
            let process = Process::spawn(command(), folder)?;
            process.limit(Resource::Core, at_most(0));
            process.limit(Resource::Fsize, at_most(limits::ARRAY_BYTES));
            if self.changes_user {
                process.limit(Resource::Nproc, at_most(THREADS));
            }
            std::io::Result::Ok(process)
        };
        start().context("cannot start a worker")
    }
}

fn at_most(limit: u64) -> Rlimit {
    Rlimit { current: Some(limit), maximum: Some(limit) }
}

fn command() -> Command {
    let is_inherited = |name: &str| INHERITED.iter().any(|prefix| name.starts_with(prefix)) && name != "POCL_CACHE_DIR";
    // This very executable, even if a newer one has been installed over it.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("oclave").arg(ARGUMENT).env_clear();
    command.envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited)));
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("OCL_ICD_VENDORS", format!("{HOME}/vendors/"));
    // Every vendor keeps its cache under one of these.
    command.envs(["HOME", "XDG_CACHE_HOME"].map(|name| (name, format!("{HOME}/{}", Process::CACHE))));
    command.env("TMPDIR", format!("{HOME}/tmp"));
    command
}
