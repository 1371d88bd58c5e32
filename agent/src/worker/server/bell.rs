use std::{
    io,
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering},
};

use oclave_link::Socket;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

/// A driver need not call back for a command that a fault has ended, so a busy device is also looked at.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Wakes the serving thread from any other.
pub struct Bell {
    event: OwnedFd,
    news: AtomicBool,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self { event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?, news: AtomicBool::new(false) })
    }

    pub fn ring(&self) {
        // It can only fail if it is ringing already.
        let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
    }

    /// Rings for something that the serving thread does not look for by itself.
    pub fn announce(&self) {
        self.news.store(true, Ordering::Release);
        self.ring();
    }

    pub fn has_news(&self) -> bool {
        self.news.swap(false, Ordering::Acquire)
    }

    /// Sleeps until it rings or `socket` is readable. May return early.
    pub fn wait(&self, socket: Option<&Socket>, device_is_busy: bool) {
        let mut sources = vec![PollFd::new(&self.event, PollFlags::IN)];
        sources.extend(socket.map(|socket| PollFd::new(socket, PollFlags::IN)));
        if poll(&mut sources, device_is_busy.then_some(&LOOK_EVERY)).is_ok() && !sources[0].revents().is_empty() {
            let _ = rustix::io::read(&self.event, &mut [0; 8]);
        }
    }
}
