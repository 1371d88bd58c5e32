//! A frame is two little-endian `u32` lengths, a message in postcard, and a payload of plain bytes.

use std::{
    io::{self, IoSlice, Read, Write},
    ops::Range,
    os::unix::net::UnixStream,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    PIECE_BYTES, Socket, Spinner,
    tls::{TlsReader, TlsWriter},
};

/// Only a program's source or binary comes anywhere near.
const MESSAGE_BYTES: usize = 256 << 20;
const HEADER_BYTES: usize = 8;
/// Smaller writes and reads are gathered; larger ones go straight to and from their place.
const BUFFER_BYTES: usize = 32 << 10;

/// One end of a link. Its halves may be used by two threads at once.
pub struct Link {
    pub socket: Socket,
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Link {
    /// Both ends of a link within one machine, which needs no encryption.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) = UnixStream::pair()?;
        Ok((Self::plain(Socket::new(one)), Self::plain(Socket::new(other))))
    }

    pub fn plain(socket: Socket) -> Self {
        Self::new(socket, None)
    }

    pub(crate) fn new(socket: Socket, tls: Option<(TlsWriter, TlsReader)>) -> Self {
        let (writer, reader) = tls.unzip();
        let sender = Sender { socket: socket.clone(), tls: writer, gathered: Vec::new() };
        let inlet = Inlet { socket: socket.clone(), tls: reader };
        let receiver = Receiver { inlet, buffer: vec![0; BUFFER_BYTES], unread: 0..0, payload: 0 };
        Self { socket, sender, receiver }
    }
}

/// Gathers frames until it is flushed. A frame's payload is written to it after [`Self::send`].
pub struct Sender {
    socket: Socket,
    tls: Option<TlsWriter>,
    gathered: Vec<u8>,
}

impl Sender {
    pub fn send(&mut self, message: &impl Serialize, payload: usize) -> io::Result<()> {
        let start = self.gathered.len();
        self.gathered.extend([0; HEADER_BYTES]);
        postcard::to_io(message, &mut self.gathered).map_err(io::Error::other)?;
        let length = self.gathered.len() - start - HEADER_BYTES;
        check_lengths(length, payload)?;
        let header = (payload as u64) << 32 | length as u64;
        self.gathered[start..][..HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
        Ok(())
    }

    pub fn send_with(&mut self, message: &impl Serialize, payload: &[u8]) -> io::Result<()> {
        self.send(message, payload.len())?;
        self.write_all(payload)
    }

    fn transmit(&mut self, body: &[u8]) -> io::Result<()> {
        if let Some(tls) = &self.tls {
            tls.write_all(&self.gathered, body)?;
        } else {
            let mut parts = &mut [IoSlice::new(&self.gathered), IoSlice::new(body)][..];
            while !parts.is_empty() {
                match self.socket.write_now(parts)? {
                    0 => self.socket.wait_writable(),
                    written => IoSlice::advance_slices(&mut parts, written),
                }
            }
        }
        self.gathered.clear();
        self.gathered.shrink_to(4 * BUFFER_BYTES);
        Ok(())
    }
}

impl Write for Sender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.gathered.len() + bytes.len() <= BUFFER_BYTES {
            self.gathered.extend_from_slice(bytes);
        } else {
            self.transmit(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.gathered.is_empty() { Ok(()) } else { self.transmit(&[]) }
    }
}

/// Takes frames from an end that it does not trust. Reading from it gives the last frame's payload.
pub struct Receiver {
    inlet: Inlet,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// What is left of the last frame's payload.
    payload: usize,
}

impl Receiver {
    /// The next message and its payload's length, if one has begun to arrive. It waits only for
    /// the rest of a frame. After `None`, the socket turns readable when there is more.
    pub fn try_receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, usize)>> {
        if self.payload > 0 {
            io::copy(self, &mut io::sink())?;
        }
        if self.unread.is_empty() {
            self.unread = 0..self.inlet.read_now(&mut self.buffer)?;
            if self.unread.is_empty() {
                return Ok(None);
            }
        }
        let mut header = [0; HEADER_BYTES];
        self.payload = HEADER_BYTES;
        self.read_exact(&mut header)?;
        let header = u64::from_le_bytes(header);
        let (length, payload) = (header as u32 as usize, (header >> 32) as usize);
        check_lengths(length, payload)?;

        let message = if length <= self.unread.len() {
            self.unread.start += length;
            postcard::from_bytes(&self.buffer[self.unread.start - length..self.unread.start])
        } else {
            // Grows with what really arrives, whatever length was claimed.
            let mut bytes = Vec::new();
            self.payload = length;
            self.read_to_end(&mut bytes)?;
            postcard::from_bytes(&bytes)
        };
        self.payload = payload;
        Ok(Some((message.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?, payload)))
    }

    /// Whether more may have been taken from the socket than has been received.
    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty() || self.inlet.tls.as_ref().is_some_and(TlsReader::has_unread)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, usize)> {
        loop {
            match self.try_receive()? {
                Some(frame) => return Ok(frame),
                None => self.inlet.socket.wait_readable(None),
            }
        }
    }
}

impl Read for Receiver {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let wanted = out.len().min(self.payload);
        let read = if wanted == 0 {
            0
        } else if self.unread.is_empty() && wanted >= BUFFER_BYTES {
            self.inlet.read(&mut out[..wanted])?
        } else {
            if self.unread.is_empty() {
                self.unread = 0..self.inlet.read(&mut self.buffer)?;
            }
            let copied = (&self.buffer[self.unread.clone()]).read(&mut out[..wanted])?;
            self.unread.start += copied;
            copied
        };
        self.payload -= read;
        Ok(read)
    }
}

struct Inlet {
    socket: Socket,
    tls: Option<TlsReader>,
}

impl Inlet {
    fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => tls.read_now(buffer),
            None => self.socket.read_now(buffer),
        }
    }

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

fn check_lengths(message: usize, payload: usize) -> io::Result<()> {
    if message > MESSAGE_BYTES || payload > PIECE_BYTES {
        let complaint = format!("a frame of {message} + {payload} bytes is past the limit");
        return Err(io::Error::new(io::ErrorKind::InvalidData, complaint));
    }
    Ok(())
}
