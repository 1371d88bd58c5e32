//! The `oclave` executable: argument parsing and terminal output.

mod commands;
mod driver;
mod job_file;
mod terminal;
mod transfer;

use std::{io, process::ExitCode};

use clap::Parser;

/// What a shell reports for a program that SIGPIPE ended.
const PIPE_CLOSED: u8 = 141;

fn main() -> ExitCode {
    // The agent runs this same executable as its probes and workers.
    if let Some(status) = oclave_agent::child_main() {
        return status;
    }
    match commands::Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            PIPE_CLOSED.into()
        }
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
