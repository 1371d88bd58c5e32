//! The client's end of one link.
//!
//! Callers do their own sending and receiving, which spares them two thread switches. Two threads
//! stand in when no caller does: one sends what has waited a moment, the other receives. Whoever
//! receives never sends, so that a full socket cannot stop both ends.

mod awaited;
mod clock;
mod receiving;
mod sending;

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock},
    thread,
    time::Duration,
};

use oclave_link::{Command, Link, Notice, ProgramId, Receiver, Sender, Socket, Watch};

use self::clock::Clock;
pub(crate) use self::{awaited::Awaited, sending::Outgoing};
use crate::{Failure, lock};

/// How long the two threads leave the work to the callers.
const TICK: Duration = Duration::from_millis(1);

/// A device behind a link. It lives until [`Self::close`], or until the link is lost.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

/// Hears what a link says unasked. Its methods must not use the device.
pub trait Observer: Send + Sync {
    /// Text from kernels' `printf`, before the end of their events.
    fn printed(&self, text: &[u8]);
    /// Called once, before any operation fails for it.
    fn lost(&self, reason: &str);
}

struct Shared {
    socket: Socket,
    observer: Box<dyn Observer>,
    /// Why the link is ending.
    closed: OnceLock<Arc<str>>,
    /// Taken before `state`, if both are.
    sender: Mutex<Sender>,
    /// Held by the thread that set `State::receiving`.
    receiver: Mutex<Receiver>,
    state: Mutex<State>,
    /// Wakes the sending thread.
    has_output: Condvar,
    /// Wakes callers who wait while another thread receives.
    has_news: Condvar,
}

#[derive(Default)]
struct State {
    outbox: Vec<(Outgoing, Watch)>,
    /// The number of the last request pushed.
    pushed: u64,
    /// The number of the last request that a notice will cover.
    watched: u64,
    /// In the order of their requests.
    awaited: VecDeque<Awaited>,
    /// How many of them are reads.
    reads: usize,
    questions: Vec<(ProgramId, Arc<OnceLock<Notice>>)>,
    clock: Clock,
    /// Set once everything awaited has been failed.
    lost: bool,

    receiving: bool,
    /// Whether a caller has received since the receiving thread last looked.
    caller_received: bool,
    sleepers: usize,
    /// Whether the sending thread sleeps until it is woken.
    sender_parked: bool,
    /// Whether the outbox should go without waiting for a tick.
    hurried: bool,
}

impl Device {
    pub fn new(link: Link, observer: impl Observer + 'static) -> io::Result<Self> {
        let device = Self(Arc::new(Shared {
            socket: link.socket,
            observer: Box::new(observer),
            closed: OnceLock::new(),
            sender: Mutex::new(link.sender),
            receiver: Mutex::new(link.receiver),
            state: Mutex::default(),
            has_output: Condvar::new(),
            has_news: Condvar::new(),
        }));
        for (name, run) in [("oclave-receive", Self::keep_receiving as fn(Self)), ("oclave-send", Self::keep_sending)] {
            let handle = device.clone();
            thread::Builder::new().name(name.to_owned()).spawn(move || run(handle)).inspect_err(|error| {
                device.close(&error.to_string());
            })?;
        }
        Ok(device)
    }

    /// Ends the link; all that is unfinished fails soon after. The first reason given is the one that counts.
    pub fn close(&self, reason: &str) -> Failure {
        let failure = Failure::Lost(self.0.closed.get_or_init(|| reason.into()).clone());
        self.0.socket.shut_down();
        failure
    }

    /// Fails once the link has ended.
    pub fn check(&self) -> Result<(), Failure> {
        self.0.closed.get().map_or(Ok(()), |reason| Err(Failure::Lost(reason.clone())))
    }

    /// Sends a command about `program` and waits for its answer.
    pub(crate) fn ask(&self, program: ProgramId, command: Command) -> Result<Notice, Failure> {
        let answer = Arc::new(OnceLock::new());
        self.state().questions.push((program, Arc::clone(&answer)));
        self.push(command);
        self.wait_until(|| answer.get().is_some());
        answer.get().cloned().ok_or_else(|| self.close("the link ended"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
