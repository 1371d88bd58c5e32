use std::{io, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use oclave_client::{Client, Error};
use oclave_protocol::{Number, api::Job, spec::JobSpec};

use super::{
    assignment, jobs,
    waiting::{self, Results, patiently},
};
use crate::{job_file::JobFile, terminal, transfer};

#[derive(Args)]
pub struct Submit {
    /// The job's description, in TOML or (if named *.json) JSON
    file: PathBuf,
    /// Give one of its params another value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = param)]
    set: Vec<(String, Number)>,
    /// Wait for its end, print its log, and exit 0 only if it succeeded; implied by --out
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    results: Results,
}

fn param(text: &str) -> Result<(String, Number), String> {
    let (name, value) = assignment(text)?;
    let number = value.parse().or_else(|_| value.parse().map(|truth: bool| Number::Signed(truth.into())));
    Ok((name, number.map_err(|_| format!("{value:?} is not a number such as 500, 0.25 or 1e-6"))?))
}

impl Submit {
    pub fn run(self) -> Result<()> {
        let file = JobFile::read(&self.file, &self.set)?;
        let client = Client::from_environment()?;
        // A wrong address or token should fail at once; later, a silent portal is taken to be restarting.
        client.me()?;
        self.results.prepare()?;
        let job = submit(&client, &file)?;
        terminal::print(job.id)?;
        if !self.wait && !self.results.are_wanted() {
            return Ok(());
        }

        let mut job = waiting::until_ended(&client, job)?;
        let log = patiently(|| Ok(client.job_log(job.id)?))?;
        if !log.is_empty() {
            terminal::write(io::stderr(), log.trim_end_matches('\n').to_owned() + "\n").ok();
        }
        // A build's error quotes the beginning of the log.
        if let Some(error) = &mut job.error
            && let Some((summary, quoted)) = error.message.split_once(":\n")
            && quoted.lines().all(|line| log.contains(line))
        {
            error.message = summary.to_owned();
        }
        job.outputs.iter().for_each(|(name, output)| terminal::note(jobs::output(name, output)));
        self.results.fetch(&client, &job)?;
        waiting::verdict(&job)?;
        let took = terminal::or_blank(job.timings.map(|timings| terminal::seconds(timings.total)));
        terminal::note(format_args!("Succeeded on {} in {took}", job.devices.join(", ")));
        Ok(())
    }
}

/// Uploads the file's inputs and submits its job. A refused job leaves none of them behind.
pub fn submit(client: &Client, file: &JobFile) -> Result<Job> {
    let mut spec = file.spec.clone();
    let submitted = upload_and_submit(client, file, &mut spec);
    // Without an answer the job may exist, and need its inputs.
    if submitted.as_ref().is_err_and(|error| !error.downcast_ref().is_some_and(Error::is_transient)) {
        let uploaded = file.inputs.iter().filter_map(|input| spec.buffers[&input.buffer].array);
        uploaded.for_each(|id| _ = client.delete_array(id));
    }
    submitted
}

fn upload_and_submit(client: &Client, file: &JobFile, spec: &mut JobSpec) -> Result<Job> {
    for input in &file.inputs {
        let array = transfer::upload(client, &input.path, &input.options, true);
        let id = array.with_context(|| file.line(&input.field()))?.id;
        spec.buffers.entry(input.buffer.clone()).and_modify(|buffer| buffer.array = Some(id));
    }
    let key = format!("{:032x}", rand::random::<u128>());
    patiently(|| {
        client.submit(spec, Some(&key), Duration::ZERO).map_err(|error| match &error {
            Error::Refused(problem) if let Some(field) = &problem.field => {
                let line = file.line(field);
                anyhow::Error::new(error).context(line)
            }
            _ => error.into(),
        })
    })
}
