//! The worker's end of a link. One thread takes requests, hands them to the driver without waiting,
//! and reports each end that is watched.

mod backend;
mod bell;
mod builder;
mod commands;
mod compiler;
mod kernels;
mod memory;
mod pages;
mod printed;
mod staging;
mod stream;
mod transfers;

use std::{
    collections::HashMap,
    convert::Infallible,
    io::{self, Write},
    sync::{Arc, Once},
};

use anyhow::{Result, anyhow};
use oclave_link::{Link, Notice, PIECE_BYTES, ProgramId, Receiver, Sampler, Sender, Socket, Spinner, Status, Watch};

pub use self::backend::{Backend, Limits};
use self::{builder::Program, memory::Memories, stream::Ended};
use super::cl::{self, Owned};

/// Requests taken before the ends of earlier ones get their turn.
const BATCH: usize = 64;

pub struct Terms {
    pub memory_limit: Option<u64>,
    /// Until this has been called, the client may only build.
    pub started: Option<Arc<Once>>,
}

/// Returns when the client leaves, or with an error if the device's context is ruined.
pub fn serve(backend: Backend, link: &mut Link, terms: Terms) -> Result<()> {
    let Link { socket, sender, receiver } = link;
    let mut server = Server {
        memories: Memories::new(&backend, terms.memory_limit),
        backend,
        socket,
        sender,
        receiver,
        started: terms.started,
        programs: HashMap::new(),
        samplers: HashMap::new(),
        request: 0,
    };
    let Err(stop) = server.run();
    match stop {
        Stop::Link(error) if error.kind() == io::ErrorKind::InvalidData => Err(anyhow!("its client sent {error}")),
        Stop::Link(_) => Ok(()),
        Stop::Fault(status) => Err(anyhow!("the device reported {}", cl::describe(status))),
    }
}

struct Server<'a> {
    backend: Backend,
    socket: &'a Socket,
    sender: &'a mut Sender,
    receiver: &'a mut Receiver,
    started: Option<Arc<Once>>,
    memories: Memories,
    programs: HashMap<ProgramId, Program>,
    samplers: HashMap<Sampler, Owned>,
    /// The number of the request in hand.
    request: u64,
}

/// Why serving ends.
enum Stop {
    Link(io::Error),
    /// A command failed while it ran, after which drivers trust nothing in the context.
    Fault(Status),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Link(error)
    }
}

impl Server<'_> {
    fn run(&mut self) -> Result<Infallible, Stop> {
        let mut spinner = Spinner::default();
        loop {
            if self.take_requests()? | self.report()? {
                spinner = Spinner::default();
            } else if !spinner.spin() {
                self.sleep(Some(self.socket))?;
            }
        }
    }

    fn take_requests(&mut self) -> Result<bool, Stop> {
        for taken in 0..BATCH {
            let Some((request, payload)) = self.receiver.try_receive()? else { return Ok(taken > 0) };
            self.request += 1;
            self.execute(request, payload)?;
            // The socket is asked again only after the device has been set going.
            if !self.receiver.has_unread() {
                break;
            }
        }
        Ok(true)
    }

    /// Tells the client all that has happened. False if nothing has.
    fn report(&mut self) -> Result<bool, Stop> {
        let (mut moved, mut through, mut printed) = (false, None, false);
        while let Some(Ended { request, watch, prints, times, staged }) = self.backend.stream.next_ended()? {
            if let Some((start, end)) = times {
                self.sender.send(&Notice::Timed { request, start, end }, 0)?;
            }
            if let Some(staged) = staged {
                if staged.is_read {
                    self.sender.send_with(&Notice::Data { request }, self.backend.staging.bytes(&staged))?;
                }
                self.backend.staging.free(staged);
            }
            through = if watch == Watch::Nothing { through } else { Some(request) };
            (moved, printed) = (true, printed || prints);
        }
        if self.backend.bell.has_news() || printed {
            for text in self.backend.printed.take().chunks(PIECE_BYTES) {
                self.sender.send_with(&Notice::Printed, text)?;
            }
            while let Some((id, built)) = self.backend.builder.finished() {
                let info =
                    built.map(|program| Box::new(self.programs.entry(id).insert_entry(program).get().info.clone()));
                self.sender.send(&Notice::Built(id, info), 0)?;
                moved = true;
            }
        }
        if let Some(through) = through {
            self.sender.send(&Notice::Done { through }, 0)?;
        }
        self.sender.flush()?;
        Ok(moved)
    }

    /// Takes no request until `done` holds. Whatever is on the device ends unaided, so this does too.
    fn wait_until(&mut self, mut done: impl FnMut(&mut Backend) -> bool) -> Result<(), Stop> {
        let mut spinner = Spinner::default();
        while !done(&mut self.backend) {
            if self.report()? {
                spinner = Spinner::default();
            } else if !spinner.spin() {
                self.sleep(None)?;
            }
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<(), Stop> {
        self.backend.stream.track_tail()?;
        self.wait_until(|backend| backend.stream.is_idle())
    }

    fn sleep(&mut self, socket: Option<&Socket>) -> Result<(), Stop> {
        let Backend { stream, bell, .. } = &mut self.backend;
        stream.track_tail()?;
        if stream.ring_at_next_end(bell) {
            bell.wait(socket, !stream.is_idle());
        }
        Ok(())
    }
}
