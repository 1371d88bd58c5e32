//! Following a job to its end, and fetching what it made.

use std::{
    fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use oclave_client::{Client, Error};
use oclave_protocol::api::{Format, Job, JobState};

use super::word;
use crate::{terminal, transfer};

/// How long a portal may stay away, as for a restart or an upgrade.
const PATIENCE: Duration = Duration::from_mins(15);

pub fn until_ended(client: &Client, mut job: Job) -> Result<Job> {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")?;
    let line = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let wait = if line.is_hidden() { Duration::from_secs(30) } else { Duration::from_millis(250) };
    while !job.state.has_ended() {
        line.set_message(terminal::one_line(&status(&job)));
        let id = job.id;
        job = patiently_beside(&line, || Ok(client.job(id, wait)?))
            .with_context(|| format!("lost sight of job {id} (`oclave jobs get {id} --wait` looks again)"))?;
    }
    Ok(job)
}

/// Repeats a call for as long as the portal seems to be restarting.
pub fn patiently<T>(call: impl FnMut() -> Result<T>) -> Result<T> {
    patiently_beside(&ProgressBar::hidden(), call)
}

fn patiently_beside<T>(line: &ProgressBar, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let mut away_since = None;
    loop {
        match call() {
            Err(error) if error.downcast_ref().is_some_and(Error::is_transient) => {
                let since = *away_since.get_or_insert_with(|| {
                    line.suspend(|| terminal::note("The portal does not answer; waiting for it to return."));
                    Instant::now()
                });
                if since.elapsed() > PATIENCE {
                    return Err(error);
                }
                thread::sleep((since.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2)));
            }
            result => return result,
        }
    }
}

pub fn status(job: &Job) -> String {
    match (&job.reason, job.progress) {
        (Some(reason), _) => format!("{}: {reason}", job.state),
        (None, Some(progress)) => {
            let (devices, done) = (job.devices.join(", "), terminal::percent(progress.fraction));
            format!("{} on {devices}: {}, {done}", job.state, progress.phase)
        }
        (None, None) => job.state.to_string(),
    }
}

/// An error unless the job succeeded.
pub fn verdict(job: &Job) -> Result<()> {
    match (job.state, &job.error) {
        (JobState::Succeeded, _) => Ok(()),
        (_, Some(error)) => bail!("job {} failed ({}): {error}", job.id, error.code),
        (state, None) => bail!("job {} was {state}", job.id),
    }
}

#[derive(Args)]
pub struct Results {
    /// Write each output to DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The format and extension of those files
    #[arg(long, default_value_t, requires = "out", ignore_case = true, value_parser = word::<Format>())]
    format: Format,
}

impl Results {
    pub fn are_wanted(&self) -> bool {
        self.out.is_some()
    }

    /// Makes the folder and tries it, so that a slip costs no run.
    pub fn prepare(&self) -> Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        let tried = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        tried.map(drop).with_context(|| format!("cannot write in the folder {}", folder.display()))
    }

    /// Also fetches the frames that a failed job saved.
    pub fn fetch(&self, client: &Client, job: &Job) -> Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        let id = job.id;
        if job.outputs.is_empty() && job.state == JobState::Succeeded {
            terminal::note(format_args!("Job {id} has no outputs to write; give a buffer output = true."));
        }
        for (name, output) in &job.outputs {
            ensure!(!name.contains('/'), "the output {name:?} cannot be a file's name");
            let mut format = self.format;
            if let Err(unfit) = oclave_arrays::check_writable(&output.layout, format) {
                terminal::note(format_args!("{name} is written as npy, not {format}: {unfit}"));
                format = Format::Npy;
            }
            let path = folder.join(format!("{name}.{format}"));
            patiently(|| transfer::save(client, client.read_output(id, name, format)?, &path))
                .with_context(|| format!("cannot fetch the output {name} of job {id}"))?;
            terminal::note(format_args!("Wrote {}", path.display()));
        }
        Ok(())
    }
}
