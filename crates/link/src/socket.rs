use std::{
    io::{self, IoSlice},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    net::{self, RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown},
};

/// A connected stream socket that is safe inside someone else's process: it raises no `SIGPIPE`
/// and shrugs off their signals. Only its `wait_*` methods block.
#[derive(Clone, Debug)]
pub struct Socket {
    /// The sockets of all of a link's lanes, which end together.
    all: Arc<[OwnedFd]>,
    own: usize,
}

/// Does not keep its socket open.
pub struct WeakSocket(Weak<[OwnedFd]>);

impl WeakSocket {
    pub fn upgrade(&self) -> Option<Socket> {
        self.0.upgrade().map(|all| Socket { all, own: 0 })
    }
}

impl Socket {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self::with_lanes(vec![socket.into()])
    }

    /// The first of a link's sockets, with the others.
    pub fn with_lanes(all: Vec<OwnedFd>) -> Self {
        assert!(!all.is_empty(), "a link has a lane");
        Self { all: all.into(), own: 0 }
    }

    pub fn lanes(&self) -> impl Iterator<Item = Self> {
        (0..self.all.len()).map(|own| Self { all: Arc::clone(&self.all), own })
    }

    pub fn downgrade(&self) -> WeakSocket {
        WeakSocket(Arc::downgrade(&self.all))
    }

    /// Ends the connections and wakes whoever waits on them.
    pub fn shut_down(&self) {
        for socket in &*self.all {
            // It can only fail if the connection has ended already.
            let _ = net::shutdown(socket, Shutdown::Both);
        }
    }

    /// May return early.
    pub fn wait_readable(&self, timeout: Option<Duration>) {
        self.wait(PollFlags::IN, timeout);
    }

    pub(crate) fn wait_writable(&self) {
        self.wait(PollFlags::OUT, None);
    }

    fn wait(&self, flags: PollFlags, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // A real error shows in the read or write that follows.
        let _ = poll(&mut [PollFd::new(self, flags)], timeout.as_ref());
    }

    /// Reads what has arrived, which may be nothing. The stream's end is an error.
    pub(crate) fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match net::recv(self, buffer, RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end closed the link")),
            Ok((read, _)) => Ok(read),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes what fits, which may be nothing.
    pub(crate) fn write_now(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        match net::sendmsg(self, parts, &mut SendAncillaryBuffer::default(), flags) {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            result => Ok(result?),
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.all[self.own].as_fd()
    }
}

/// Waits by spinning, briefly: falling asleep and being woken takes longer than most answers do.
#[derive(Default)]
pub struct Spinner {
    since: Option<Instant>,
}

impl Spinner {
    const PATIENCE: Duration = Duration::from_micros(200);

    /// Lets other threads run for a moment. False once it is time to sleep instead.
    pub fn spin(&mut self) -> bool {
        let patient = self.since.get_or_insert_with(Instant::now).elapsed() < Self::PATIENCE;
        if patient {
            std::thread::yield_now();
        }
        patient
    }
}
