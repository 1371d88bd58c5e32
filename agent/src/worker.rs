//! The inside of a worker: the confined process that holds one device for one user. Everything under
//! this module runs there, and nothing else in the agent loads an OpenCL driver.

mod cl;
mod jail;
mod measure;
mod meter;
mod probe;
mod runner;
mod server;

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    panic,
    process::{self, ExitCode},
    sync::{Arc, Mutex, Once},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use oclave_link::{Link, Socket};
use oclave_runtime::{Device, Observer};

pub use self::{
    jail::{Account, Jail, confinement_is_missing},
    runner::is_spooled,
};
use self::{
    meter::Meter,
    runner::{Runner, Tracker},
    server::{Backend, Terms},
};
use crate::{
    channel::{Channel, Order, Report, Usage},
    lock,
};

/// How often a worker tells of its usage and its job, if anything has changed.
const REPORT_EVERY: Duration = Duration::from_millis(100);

/// The agent's channel is the standard input.
pub fn main() -> ExitCode {
    // SAFETY: nothing in this process owns a descriptor yet; these are what the agent itself inherited.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let _ = rustix::thread::set_name(c"oclave-worker");
    let Ok(channel) = take_channel() else { return ExitCode::FAILURE };
    let agent = Arc::new(Agent { channel, meter: Arc::default(), reported: Mutex::default(), job: Tracker::default() });
    let original = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        original(panic);
        // A worker with one thread fewer would hang.
        process::abort();
    }));
    agent.exit(obey(&agent))
}

fn take_channel() -> io::Result<Channel> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(Channel::new(UnixStream::from(socket)))
}

fn obey(agent: &Arc<Agent>) -> Result<()> {
    let backend = match agent.channel.receive(None)? {
        Order::Probe => return Ok(agent.channel.send(&Report::Probed(probe::devices()?))?),
        Order::Settle { jail, device } => {
            jail.enter().context("it could not be confined")?;
            Backend::open(probe::locate(&device)?, Arc::clone(&agent.meter))?
        }
        _ => bail!("it was given work before a device"),
    };
    let ticker = Arc::clone(agent);
    thread::spawn(move || ticker.keep_reporting());
    agent.channel.send(&Report::Ready)?;

    match agent.channel.receive(None)? {
        Order::Serve { identity, pass, memory_limit, lanes } => {
            let lanes = (0..lanes).map(|_| agent.channel.receive_file().map(Into::into));
            let socket = Socket::with_lanes(lanes.collect::<Result<_, _>>()?);
            let started = Arc::new(Once::new());
            let terms = Terms { memory_limit, started: Some(Arc::clone(&started)) };
            agent.serve(backend, terms, move || Link::accept(socket, &identity, pass.reveal().as_bytes()));
            while let Order::Start = agent.channel.receive(None)? {
                started.call_once(|| ());
            }
            bail!("it serves a program, and was given other work")
        }
        first => work_locally(agent, backend, first),
    }
}

/// Runs jobs, which reach this worker's own device through a link like any other.
fn work_locally(agent: &Arc<Agent>, backend: Backend, mut order: Order) -> Result<()> {
    let limits = backend.limits()?;
    let (near, far) = Link::pair()?;
    agent.serve(backend, Terms { memory_limit: None, started: None }, || Ok(far));
    let device = Device::new(near, Log(Arc::clone(agent)))?;
    let mut runner = Runner::new(device.clone(), limits);
    loop {
        let report = match order {
            Order::Measure => Report::Measured(measure::speed(&device)?),
            Order::Run { plan, inputs } => runner.run(&plan, inputs, agent)?,
            _ => bail!("it runs jobs, and was given other work"),
        };
        if device.check().is_err() {
            // The link's other end is about to say what went wrong, and exit.
            loop {
                thread::park();
            }
        }
        agent.report_usage();
        agent.channel.send(&report)?;
        order = agent.channel.receive(None)?;
    }
}

/// The agent, as its worker sees it.
struct Agent {
    channel: Channel,
    meter: Arc<Meter>,
    reported: Mutex<Usage>,
    job: Tracker,
}

impl Agent {
    /// Serves the device on a thread of its own. The process ends with the link.
    fn serve(
        self: &Arc<Self>,
        backend: Backend,
        terms: Terms,
        link: impl FnOnce() -> io::Result<Link> + Send + 'static,
    ) {
        let agent = Arc::clone(self);
        thread::spawn(move || match link() {
            Ok(mut link) => agent.exit(server::serve(backend, &mut link, terms)),
            // Whoever failed to connect has lost nothing.
            Err(_) => agent.exit(Ok(())),
        });
    }

    fn print(&self, text: &[u8]) {
        self.tell(&Report::Printed(Bytes::copy_from_slice(text)));
    }

    fn keep_reporting(&self) {
        loop {
            thread::sleep(REPORT_EVERY);
            self.report_usage();
            self.job.while_running(|snapshot| self.tell(&Report::Running(snapshot)));
        }
    }

    fn report_usage(&self) {
        let mut reported = lock(&self.reported);
        let usage = self.meter.usage();
        if std::mem::replace(&mut *reported, usage) != usage {
            self.tell(&Report::Usage(usage));
        }
    }

    /// If the agent has gone, this process is being killed, so there is no error to handle.
    fn tell(&self, report: &Report) {
        let _ = self.channel.send(report);
    }

    fn exit(&self, result: Result<()>) -> ! {
        self.report_usage();
        if let Err(error) = &result {
            self.tell(&Report::Broken(format!("{error:#}")));
        }
        // SAFETY: always sound. Unlike `exit`, it runs no driver's handlers beside that driver's own threads.
        unsafe { libc::_exit(result.is_err().into()) }
    }
}

struct Log(Arc<Agent>);

impl Observer for Log {
    fn printed(&self, text: &[u8]) {
        self.0.print(text);
    }

    fn lost(&self, _reason: &str) {}
}
