use std::{
    fs,
    process::{Child, Command, ExitStatus},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::eventually;

/// A process in the background that can be killed and started again. A failing test prints its log.
pub struct Service {
    /// What the next start runs.
    pub command: Command,
    child: Option<Child>,
    log: NamedTempFile,
}

impl Service {
    pub fn start(mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        command.stdout(log.as_file().try_clone().unwrap()).stderr(log.as_file().try_clone().unwrap());
        let mut service = Self { command, child: None, log };
        service.restart();
        service
    }

    /// Kills it first if it runs.
    pub fn restart(&mut self) {
        self.kill();
        self.child = Some(self.command.spawn().unwrap());
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Asks it to stop, as Ctrl-C or systemd does, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
        let status = self.exit();
        assert!(status.success(), "{status}");
    }

    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        eventually("the process to exit", || self.child.as_mut().unwrap().try_wait().unwrap())
    }

    /// Like [`eventually`], but gives up as soon as the process has exited.
    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut ask: impl FnMut(&Self) -> Option<T>) -> T {
        eventually(what, || {
            let exited = self.child.as_mut().unwrap().try_wait().unwrap();
            ask(self).or_else(|| exited.map(|status| panic!("while waiting for {what}: {status}")))
        })
    }

    /// Waits for a whole line that starts so, and gives the rest of it.
    #[track_caller]
    pub fn line(&mut self, start: &str) -> String {
        self.until(start, |service| {
            let log = service.log();
            let mut lines = log.split_inclusive('\n').filter_map(|line| line.strip_prefix(start)?.strip_suffix('\n'));
            Some(lines.next()?.trim().to_owned())
        })
    }

    /// What all its runs have printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// Its children, theirs, and so on.
    pub fn descendants(&self) -> Vec<u32> {
        let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let descends = |&pid: &u32| std::iter::successors(parent(pid), |&pid| parent(pid)).any(|pid| pid == self.pid());
        pids.filter(descends).collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- {:?} printed:\n{}", self.command.get_args().collect::<Vec<_>>(), self.log());
        }
    }
}

pub fn is_running(pid: u32) -> bool {
    parent(pid).is_some()
}

/// None once the process has died, even if nobody has collected its status.
fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z").and(fields.next()?.parse().ok())
}
