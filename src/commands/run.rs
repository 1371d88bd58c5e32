//! Unmodified OpenCL programs on the cluster.

mod signals;

use std::{
    ffi::OsString,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::{self, Command},
};

use anyhow::Result;
use clap::Args;
use oclave_client::{Client, Cluster, Lease, Wish};
use oclave_protocol::{
    Number, Size, Span,
    api::{DeviceType, NewSlices},
    spec::{Formula, Requirements},
};

use super::{assignment, word};
use crate::{
    driver::{Driver, OTHER_DRIVERS},
    terminal,
};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    needs: Needs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// What a program asks of the cluster.
#[derive(Args)]
pub struct Needs {
    /// Hold this many devices, or all that are free, from the start, and show no others [default: show all, and
    /// take each at its first use]
    #[arg(long, value_name = "N|all", value_parser = count)]
    devices: Option<Formula>,
    /// Only devices of this type
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, value_parser = word::<DeviceType>())]
    kind: Option<DeviceType>,
    /// Only devices with this in their name, or the one with this id, such as gpu-03/0
    #[arg(long)]
    name: Option<String>,
    /// Only on nodes with this label; may be repeated
    #[arg(long = "label", value_name = "K=V", value_delimiter = ',', value_parser = assignment)]
    labels: Vec<(String, String)>,
    /// Only devices with this OpenCL extension; may be repeated
    #[arg(long = "extension", value_name = "NAME", value_delimiter = ',')]
    extensions: Vec<String>,
    /// Reserve this much on each device, and use no more
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The program's weight among those on its device
    #[arg(long, value_name = "WEIGHT")]
    share: Option<f64>,
    /// Share no device with another job or program
    #[arg(long)]
    exclusive: bool,
    /// Take each device away after so long
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

impl Run {
    /// Returns only if the program cannot be given its devices.
    pub fn run(self) -> Result<()> {
        let program = Path::new(&self.command[0]);
        let (driver, mut wish) = (Driver::unpack()?, self.needs.wish(program)?);
        let cluster = Cluster::new(&Client::from_environment()?, wish.clone(), note_wait)?;
        wish.slices = cluster.granted().iter().map(Lease::id).collect();
        let mut command = Command::new(program);
        command.args(&self.command[1..]).envs(driver.variables(&wish)).env_remove(OTHER_DRIVERS);
        // Only slices that are held for the program need this process to stay.
        let error = if wish.slices.is_empty() { command.exec() } else { signals::stand_in(command) };
        terminal::note(format_args!("error: cannot run {program:?}: {error}"));
        // As a shell does.
        process::exit(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

impl Needs {
    pub fn wish(self, program: &Path) -> Result<Wish> {
        let Self { devices: count, kind, name, labels, extensions, memory, share, exclusive, timeout } = self;
        let labels = labels.into_iter().collect();
        let devices = Requirements { count, kind, name, labels, extensions, memory, share, exclusive };
        let wish = Wish { devices, timeout, ..Wish::of(program) };
        NewSlices::from(wish.clone()).check()?;
        Ok(wish)
    }

    /// Prints the settings as commands for a POSIX shell.
    pub fn print(self) -> Result<()> {
        let mut script = format!("unset {OTHER_DRIVERS}\n").into_bytes();
        for (name, value) in Driver::unpack()?.variables(&self.wish(Path::new("shell"))?) {
            let quoted = value.as_bytes().split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
            script.extend([b"export ", name.as_bytes(), b"='", &quoted, b"'\n"].concat());
        }
        Ok(io::stdout().write_all(&script)?)
    }
}

pub fn note_wait(reason: &str) {
    terminal::note(format_args!("oclave: waiting: {reason}"));
}

fn count(text: &str) -> Result<Formula, &'static str> {
    match text.parse() {
        Ok(count) => Ok(Formula::Number(Number::Signed(count))),
        Err(_) if text.eq_ignore_ascii_case("all") => Ok(Formula::Text("all".into())),
        Err(_) => Err("expected a number, or all"),
    }
}
