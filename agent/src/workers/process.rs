use std::{
    fs::{self, File},
    io::{self, PipeReader, PipeWriter},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            fs::FileExt,
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
    time::Instant,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Resource, Rlimit, Signal, kill_process_group, prlimit},
};
use tempfile::TempDir;

use crate::{
    channel::{Channel, Order, Report},
    devices::Tap,
};

/// A child of the agent. It and all that it starts are killed when this is dropped, or when the agent dies.
pub struct Process {
    /// Closing it ends a wait for the next report, and so the process.
    pub channel: Arc<Channel>,
    pub tap: Tap,
    child: Child,
    errors: File,
    death: Option<Death>,
    _switch: DeadMansSwitch,
    folder: TempDir,
}

/// Why a process says no more.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Death {
    /// It was killed for taking too long.
    #[error("it did not answer in time")]
    Overdue,
    /// It left by itself or was sent away, with nothing wrong.
    #[error("it has ended")]
    Ended,
    /// By anyone: the agent, the kernel for want of memory, or an administrator.
    #[error("it was killed, perhaps because the node ran out of memory")]
    Killed,
    #[error("{0}")]
    Crashed(String),
}

impl Death {
    pub fn is_crash(&self) -> bool {
        matches!(self, Self::Crashed(_))
    }
}

impl Process {
    /// The folder, inside a worker's own, where drivers keep compiled code.
    pub const CACHE: &str = "cache";

    pub(super) fn spawn(mut command: Command, folder: TempDir) -> io::Result<Self> {
        let ((ours, theirs), errors) = (UnixStream::pair()?, tempfile::tempfile_in(&folder)?);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(errors.try_clone()?);
        let switch = DeadMansSwitch::new()?;
        let child = command.current_dir(&folder).process_group(0).spawn()?;
        // When memory runs out, a worker should go before anything else does.
        let _ = fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
        let (channel, tap) = (Arc::new(Channel::new(ours)), Tap::default());
        let process = Self { channel, tap, child, errors, death: None, _switch: switch, folder };
        process._switch.arm(process.pid())?;
        Ok(process)
    }

    pub(super) fn limit(&self, resource: Resource, limit: Rlimit) {
        // It fails only where the agent itself has a lower limit, which the child has inherited.
        let _ = prlimit(Some(self.pid()), resource, limit);
    }

    pub(super) fn cache(&self) -> PathBuf {
        self.folder.path().join(Self::CACHE)
    }

    /// Whether it is alive and has said nothing.
    pub(super) fn is_quiet(&self) -> bool {
        poll(&mut [PollFd::new(&*self.channel, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }

    pub fn ask(&mut self, order: &Order, deadline: Instant) -> Result<Report, Death> {
        // If it has died, the wait for its answer says how.
        let _ = self.channel.send(order);
        self.next(Some(deadline))
    }

    /// The next report but for those of usage. After an error the process is gone.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Report, Death> {
        loop {
            let death = match self.channel.receive(deadline) {
                Ok(Report::Usage(usage)) => {
                    self.tap.record(usage);
                    continue;
                }
                Ok(Report::Broken(reason)) => Death::Crashed(shortened(&reason)),
                Ok(report) => return Ok(report),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => Death::Overdue,
                Err(_) => return Err(self.stop()),
            };
            self.stop();
            return Err(self.death.insert(death).clone());
        }
    }

    /// Kills whatever is left of it, and waits until its device is free.
    pub fn stop(&mut self) -> Death {
        if let Some(death) = &self.death {
            return death.clone();
        }
        // The group's number cannot have been reused, since its leader has not been waited for.
        let _ = kill_process_group(self.pid(), Signal::KILL);
        let death = self.child.wait().map_or(Death::Killed, |status| self.explain(status));
        self.death.insert(death).clone()
    }

    fn explain(&self, status: ExitStatus) -> Death {
        let cause = match status.signal() {
            _ if status.success() => return Death::Ended,
            Some(libc::SIGKILL) => return Death::Killed,
            Some(libc::SIGSEGV | libc::SIGBUS) => {
                return Death::Crashed("it touched memory that is not its own".to_owned());
            }
            _ => status.to_string(),
        };
        let mut tail = [0; 1024];
        let start = self.errors.metadata().map_or(0, |file| file.len().saturating_sub(tail.len() as u64));
        let length = self.errors.read_at(&mut tail, start).unwrap_or(0);
        Death::Crashed(match String::from_utf8_lossy(&tail[..length]).trim_end().lines().last() {
            Some(last_words) => format!("{cause}, after saying: {}", shortened(last_words)),
            None => cause,
        })
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(500)].to_owned()
}

/// Has the kernel kill a process group when the agent dies, even by `kill -9`: the agent holds both ends
/// of a pipe, and whichever closes first makes the other send its owner a signal. Unlike a parent-death
/// signal, this reaches what the worker has started too, and the worker cannot switch it off.
struct DeadMansSwitch(PipeReader, PipeWriter);

impl DeadMansSwitch {
    fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    fn arm(&self, group: Pid) -> io::Result<()> {
        const F_SETSIG: libc::c_int = 10;
        let settings =
            [(libc::F_SETOWN, -group.as_raw_pid()), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
        for (end, (command, value)) in itertools::iproduct!([self.0.as_raw_fd(), self.1.as_raw_fd()], settings) {
            // SAFETY: the descriptor is open, and these commands take an integer.
            if unsafe { libc::fcntl(end, command, value) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}
