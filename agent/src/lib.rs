//! A node's agent.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, process::ExitCode};

pub struct Config {
    pub join: Option<String>,
    pub data: PathBuf,
    /// For programs' links.
    pub listen: Option<SocketAddr>,
    pub name: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Comma-separated: a type, an index, or part of a name.
    pub devices: Option<String>,
    /// Further folders that workers must never read.
    pub private: Vec<PathBuf>,
}

/// The exit status, if an agent started this process as a probe or a worker.
pub fn child_main() -> Option<ExitCode> {
    None
}

pub async fn run(_config: Config, _shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    anyhow::bail!("this build has no agent")
}
