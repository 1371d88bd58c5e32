//! One connection of a link. The first carries every frame. Encryption is slower than a fast network, so a link
//! may have more: each takes a stripe of a large payload, on a thread of its own.

use std::io::{self, IoSlice, Read};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::{
    Socket, Spinner,
    tls::{TlsReader, TlsWriter},
};

pub const MOST_LANES: usize = 8;

pub(crate) struct Outlet {
    pub socket: Socket,
    pub tls: Option<TlsWriter>,
}

impl Outlet {
    pub fn write_all(&self, head: &[u8], body: &[u8]) -> io::Result<()> {
        if let Some(tls) = &self.tls {
            return tls.write_all(head, body);
        }
        let mut parts = &mut [IoSlice::new(head), IoSlice::new(body)][..];
        while !parts.is_empty() {
            match self.socket.write_now(parts)? {
                0 => self.socket.wait_writable(),
                written => IoSlice::advance_slices(&mut parts, written),
            }
        }
        Ok(())
    }
}

pub(crate) struct Inlet {
    pub socket: Socket,
    pub tls: Option<TlsReader>,
}

impl Inlet {
    pub fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => tls.read_now(buffer),
            None => self.socket.read_now(buffer),
        }
    }
}

impl Read for Inlet {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut spinner = Spinner::default();
        loop {
            match self.read_now(buffer)? {
                0 if spinner.spin() => {}
                0 => self.socket.wait_readable(None),
                read => return Ok(read),
            }
        }
    }
}

/// The lanes after the first, in one direction, and their threads.
pub(crate) struct Crew<L> {
    lanes: Vec<L>,
    threads: ThreadPool,
    socket: Socket,
}

impl<L: Send> Crew<L> {
    pub fn new(lanes: Vec<L>, socket: &Socket) -> io::Result<Option<Self>> {
        if lanes.is_empty() {
            return Ok(None);
        }
        let threads = ThreadPoolBuilder::new().num_threads(lanes.len()).thread_name(|_| "oclave-lane".to_owned());
        Ok(Some(Self { lanes, threads: threads.build().map_err(io::Error::other)?, socket: socket.clone() }))
    }

    /// The length of all stripes of a payload but the last.
    pub fn stripe(&self, payload: usize) -> usize {
        payload.div_ceil(self.lanes.len() + 1)
    }

    /// Moves the first stripe on this thread and the others on theirs.
    pub fn share<S: Send>(
        &mut self,
        mut stripes: impl Iterator<Item = S>,
        first: impl FnOnce(S) -> io::Result<()>,
        other: impl Fn(&mut L, S) -> io::Result<()> + Sync,
    ) -> io::Result<()> {
        // One lane's failure must not leave the rest waiting.
        let settle = |result: io::Result<()>| result.inspect_err(|_| self.socket.shut_down());
        let mut results: Vec<_> = self.lanes.iter().map(|_| Ok(())).collect();
        let own = stripes.next();
        self.threads.in_place_scope(|scope| {
            for ((lane, stripe), result) in self.lanes.iter_mut().zip(stripes).zip(&mut results) {
                scope.spawn(|_| *result = settle(other(lane, stripe)));
            }
            settle(own.map_or(Ok(()), first))
        })?;
        results.into_iter().collect()
    }
}
