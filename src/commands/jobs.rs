use std::{io, time::Duration};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use itertools::Itertools;
use oclave_client::{Client, JobFilter};
use oclave_protocol::{
    JobId,
    api::{Job, JobState, Output, Timings},
};

use super::{
    waiting::{self, Results},
    word,
};
use crate::terminal::{self, Style, or_blank, seconds};

#[derive(Subcommand)]
pub enum Action {
    /// List jobs, the newest first
    List(List),
    /// Print a job, and fetch its outputs; with --wait or --out, exit 0 only if it succeeded
    Get {
        id: JobId,
        /// Wait until the job ends
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        results: Results,
        #[command(flatten)]
        style: Style,
    },
    /// Print the compiler's messages and what the kernels printed
    Log { id: JobId },
    /// Stop jobs that are queued or running
    Cancel {
        #[arg(required = true)]
        ids: Vec<JobId>,
    },
    /// Delete ended jobs, with their outputs
    Delete {
        #[arg(required = true)]
        ids: Vec<JobId>,
    },
}

#[derive(Args)]
pub struct List {
    /// Only jobs in this state
    #[arg(long, ignore_case = true, value_parser = word::<JobState>())]
    state: Option<JobState>,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only jobs with this in their name
    #[arg(long)]
    name: Option<String>,
    /// List no more than this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    style: Style,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List(list) => list.run(client),
            Self::Get { id, wait, results, style } => {
                let job = client.job(id, Duration::ZERO)?;
                results.prepare()?;
                let job = if wait { waiting::until_ended(client, job)? } else { job };
                style.show(&job, || details(&job))?;
                if wait || results.are_wanted() {
                    ensure!(job.state.has_ended(), "job {id} is still {}; add --wait", job.state);
                    results.fetch(client, &job)?;
                    waiting::verdict(&job)?;
                }
                Ok(())
            }
            Self::Log { id } => Ok(terminal::write(io::stdout(), client.job_log(id)?)?),
            Self::Cancel { ids } => Ok(ids.into_iter().try_for_each(|id| client.cancel_job(id).map(drop))?),
            Self::Delete { ids } => Ok(ids.into_iter().try_for_each(|id| client.delete_job(id))?),
        }
    }
}

impl List {
    fn run(self, client: &Client) -> Result<()> {
        let mut jobs = client.jobs(JobFilter { state: self.state, user: self.user, name: self.name });
        let header = ["ID", "NAME", "USER", "STATE", "SUBMITTED", "TOOK", "DEVICE", "NOTE"];
        let empty = "There is no such job. Run one with `oclave submit JOB.toml`.";
        self.style.list(jobs.by_ref().take(self.limit), empty, header, |job| {
            [
                job.id.to_string(),
                job.name.clone(),
                job.user.clone(),
                job.state.to_string(),
                terminal::time(job.submitted_at),
                or_blank(job.timings.map(|timings| seconds(timings.total))),
                job.devices.join(","),
                or_blank(job.reason.clone().or(job.error.as_ref().map(|error| error.code.to_string()))),
            ]
        })?;
        if jobs.next().is_some() {
            terminal::note(format_args!("These are the newest {}; --limit shows more.", self.limit));
        }
        Ok(())
    }
}

fn details(job: &Job) -> String {
    let fields = [
        ("Job", format!("{}: {}", job.id, job.name)),
        ("User", job.user.clone()),
        ("State", waiting::status(job)),
        ("Error", or_blank(job.error.as_ref())),
        ("Device", job.devices.join(", ")),
        ("Attempts", or_blank(Some(job.attempts).filter(|&attempts| attempts > 1))),
        ("Submitted", terminal::time(job.submitted_at)),
        ("Took", or_blank(job.timings.map(timings))),
        ("Rounds", job.rounds.iter().map(|(field, rounds)| format!("{rounds} of {field}")).join(", ")),
    ];
    terminal::fields(fields.into_iter().chain(job.outputs.iter().map(|(name, it)| ("Output", output(name, it)))))
}

fn timings(Timings { queued, fetch, build, upload, kernels, download, total }: Timings) -> String {
    let names = ["queued", "fetch", "build", "upload", "kernels", "download"];
    let phases = names.iter().zip([queued, fetch, build, upload, kernels, download]);
    format!("{} ({})", seconds(total), phases.map(|(name, time)| format!("{name} {}", seconds(time))).join(", "))
}

/// `y: float32 [3] = 2, 4, 6`
pub fn output(name: &str, output: &Output) -> String {
    const SHOWN: usize = 8;
    let values = output.values.as_ref().map(|values| {
        format!(" = {}{}", values.iter().take(SHOWN).join(", "), if values.len() > SHOWN { ", …" } else { "" })
    });
    format!("{name}: {}{}", output.layout, or_blank(values))
}
