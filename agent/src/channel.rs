//! What an agent and one of its child processes say to each other, and the socket that they say it on.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Mutex,
    time::{Duration, Instant},
};

use bytes::Bytes;
use oclave_link::Identity;
use oclave_protocol::{
    ArrayId, Secret,
    api::{JobError, Phase, Progress, Speed, Timings},
    control::MESSAGE_BYTES,
    plan::Plan,
};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    devices::{Found, Locator},
    lock,
    worker::Jail,
};

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// List the driver's devices and exit. No user's code runs in such a process.
    Probe,
    /// Become a worker. Answered by [`Report::Ready`].
    Settle {
        jail: Jail,
        device: Locator,
    },
    Measure,
    /// Followed by a file for each input without bytes, then one for each output that [`Plan`] spools.
    Run {
        plan: Box<Plan>,
        inputs: Vec<(ArrayId, Option<Bytes>)>,
    },
    /// Followed by a socket for each lane of a program's link.
    Serve {
        identity: Identity,
        pass: Secret,
        memory_limit: Option<u64>,
        lanes: usize,
    },
    /// The program's slice has been granted: it may do more than build.
    Start,
}

/// A worker may be running anyone's code, so none of this is trusted beyond its own user's results.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Probed(Vec<Found>),
    Ready,
    Measured(Speed),
    Usage(Usage),
    Printed(Bytes),
    /// Sent at once, so that a crash is blamed on the compiler or on a kernel rightly.
    Entered(Phase),
    Running(Snapshot),
    /// `small` has the outputs that are not spooled, by buffer.
    Finished {
        snapshot: Snapshot,
        result: Result<(), JobError>,
        small: BTreeMap<usize, Bytes>,
    },
    /// The process is about to exit, for this reason.
    Broken(String),
}

/// All but `memory` count from the worker's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub busy: Duration,
    pub memory: u64,
    /// Buffers' bytes to the device.
    pub written: u64,
    /// Buffers' bytes from the device.
    pub read: u64,
}

/// How far a job has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub progress: Progress,
    pub timings: Timings,
    pub rounds: BTreeMap<String, u64>,
}

/// Messages in MessagePack after their length. Any thread may send; one receives.
pub struct Channel {
    socket: UnixStream,
    sending: Mutex<()>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, sending: Mutex::new(()) }
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with_files(message, &[])
    }

    pub fn send_with_files(&self, message: &impl Serialize, files: &[BorrowedFd]) -> io::Result<()> {
        let mut frame = vec![0; 4];
        rmp_serde::encode::write(&mut frame, message).map_err(io::Error::other)?;
        let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        let _turn = lock(&self.sending);
        (&self.socket).write_all(&frame)?;
        // Each on a byte of its own, since one message can carry only so many.
        for file in files.chunks(1) {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(file));
            rustix::net::sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        }
        Ok(())
    }

    /// Fails with `TimedOut` at the deadline, however slowly the bytes trickle in.
    pub fn receive<T: DeserializeOwned>(&self, deadline: Option<Instant>) -> io::Result<T> {
        let mut input = Timed { socket: &self.socket, deadline };
        let mut length = [0; 4];
        input.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MESSAGE_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut message = vec![0; length];
        input.read_exact(&mut message)?;
        rmp_serde::from_slice(&message).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub fn receive_file(&self) -> io::Result<File> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut carrier = [0];
        let mut carrier = [IoSliceMut::new(&mut carrier)];
        let flags = RecvFlags::CMSG_CLOEXEC;
        rustix::io::retry_on_intr(|| rustix::net::recvmsg(&self.socket, &mut carrier, &mut control, flags))?;
        let file: Option<OwnedFd> = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        file.map(File::from).ok_or_else(|| io::Error::other("a file did not arrive"))
    }

    /// Makes every send and receive fail, now and from now on.
    pub fn close(&self) {
        // It can only fail if the other end has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

struct Timed<'a> {
    socket: &'a UnixStream,
    deadline: Option<Instant>,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(left)?;
        match self.socket.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(io::ErrorKind::TimedOut.into()),
            result => result,
        }
    }
}
