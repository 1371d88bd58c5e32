//! What the long-running commands share: the runtime, logging, signals and data folders.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    pin::Pin,
    time::Duration,
};

use anyhow::{Context, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// Ends at SIGINT or SIGTERM.
pub type Shutdown = Pin<Box<dyn Future<Output = ()> + Send>>;

/// `log` is the filter to use when `OCLAVE_LOG` is not set.
pub fn run(runtime: Builder, log: &str, service: impl AsyncFnOnce(Shutdown) -> Result<()>) -> Result<()> {
    let filter = std::env::var("OCLAVE_LOG").ok().filter(|filter| !filter.is_empty());
    let filter: Targets =
        filter.as_deref().unwrap_or(log).parse().context("OCLAVE_LOG is not like warn,oclave=debug")?;
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).with_target(false);
    tracing_subscriber::registry().with(filter).with(lines.log_internal_errors(false)).init();

    block_on(runtime, async { service(shutdown()?).await })
}

/// The tasks that `work` spawns end with it.
pub fn block_on(mut runtime: Builder, work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(work);
    // Dropping the runtime would wait for every transfer that is still under way.
    runtime.shutdown_timeout(Duration::from_millis(500));
    result
}

fn shutdown() -> io::Result<Shutdown> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }))
}

/// The folder that was asked for, or else `$XDG_DATA_HOME/oclave/PART`.
pub fn data_folder(asked: Option<PathBuf>, part: &str) -> Result<PathBuf> {
    let folder = match asked {
        Some(folder) => folder,
        None => Xdg::new().context("there is no home folder; pass --data")?.data_dir().join("oclave").join(part),
    };
    Ok(std::path::absolute(folder)?)
}
