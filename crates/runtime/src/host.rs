//! The host's side of a transfer. Ranges count packed bytes from the transfer's start.

use std::{
    io::{self, Read, Write},
    ops::Range,
    sync::Mutex,
};

use crate::lock;

/// Bytes to write. They are taken when they are sent, at the latest before the write's event ends.
pub trait Source: Send + Sync {
    fn emit(&self, range: Range<usize>, out: &mut dyn Write) -> io::Result<()>;

    /// Where the bytes are, if a [`Sink`] might be there too: the write then waits for that read.
    fn addresses(&self) -> Option<Range<usize>> {
        None
    }
}

/// Takes the bytes of a read, in order, before the read's event ends.
pub trait Sink: Send + Sync {
    fn fill(&self, range: Range<usize>, input: &mut dyn Read) -> io::Result<()>;

    /// See [`Source::addresses`].
    fn addresses(&self) -> Option<Range<usize>> {
        None
    }
}

impl Source for Vec<u8> {
    fn emit(&self, range: Range<usize>, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self[range])
    }
}

/// A sink that keeps what it is given.
#[derive(Default)]
pub struct Collected(Mutex<Vec<u8>>);

impl Collected {
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Sink for Collected {
    fn fill(&self, range: Range<usize>, input: &mut dyn Read) -> io::Result<()> {
        let mut bytes = lock(&self.0);
        bytes.resize(range.end, 0);
        input.read_exact(&mut bytes[range])
    }
}
