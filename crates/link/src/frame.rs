//! A frame is two little-endian `u32` lengths, a message in postcard, and a payload of plain bytes.

use std::{
    io::{self, Cursor, Read, Write},
    ops::Range,
    os::unix::net::UnixStream,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    PIECE_BYTES, Socket,
    lane::{Crew, Inlet, Outlet},
    tls::TlsReader,
};

/// Only a program's source or binary comes anywhere near.
const MESSAGE_BYTES: usize = 256 << 20;
const HEADER_BYTES: usize = 8;
/// Smaller writes and reads are gathered; larger ones go straight to and from their place.
const BUFFER_BYTES: usize = 32 << 10;
/// A smaller payload is not worth waking other threads for.
const STRIPE_FROM: usize = 256 << 10;
/// The header's top bit: the payload is cut into one stripe for each lane.
const STRIPED: u64 = 1 << 63;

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
        Self::new((Outlet { socket: socket.clone(), tls: None }, Inlet { socket, tls: None }), (None, None))
    }

    pub(crate) fn new((outlet, inlet): (Outlet, Inlet), crews: (Option<Crew<Outlet>>, Option<Crew<Inlet>>)) -> Self {
        let socket = outlet.socket.clone();
        let sender = Sender { outlet, crew: crews.0, gathered: Vec::new(), awaited: None };
        let first = FirstLane { inlet, buffer: vec![0; BUFFER_BYTES], unread: 0..0, left: 0 };
        Self { socket, sender, receiver: Receiver { first, crew: crews.1, striped: 0, assembled: Cursor::default() } }
    }
}

/// Gathers frames until it is flushed. A frame's payload is written to it after [`Self::send`].
pub struct Sender {
    outlet: Outlet,
    crew: Option<Crew<Outlet>>,
    gathered: Vec<u8>,
    /// While none of the last frame's payload has been written: where its header is, and the payload's length.
    awaited: Option<(usize, usize)>,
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
        self.awaited = Some((start, payload));
        Ok(())
    }

    pub fn send_with(&mut self, message: &impl Serialize, payload: &[u8]) -> io::Result<()> {
        self.send(message, payload.len())?;
        self.write_all(payload)
    }

    fn transmit(&mut self, body: &[u8]) -> io::Result<()> {
        let whole = self.awaited.take().filter(|&(_, payload)| payload == body.len() && payload >= STRIPE_FROM);
        if let Some(((header, _), crew)) = whole.zip(self.crew.as_mut()) {
            self.gathered[header + HEADER_BYTES - 1] |= STRIPED.to_le_bytes()[HEADER_BYTES - 1];
            let first = |stripe| self.outlet.write_all(&self.gathered, stripe);
            crew.share(body.chunks(crew.stripe(body.len())), first, |lane, stripe| lane.write_all(&[], stripe))?;
        } else {
            self.outlet.write_all(&self.gathered, body)?;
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
            self.awaited = None;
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
    first: FirstLane,
    crew: Option<Crew<Inlet>>,
    /// The length of a striped payload that has not been touched.
    striped: usize,
    /// A striped payload that is being read in parts.
    assembled: Cursor<Vec<u8>>,
}

impl Receiver {
    /// The next message and its payload's length, if one has begun to arrive. It waits only for
    /// the rest of a frame. After `None`, the socket turns readable when there is more.
    pub fn try_receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, usize)>> {
        if self.first.left + self.striped > 0 {
            io::copy(self, &mut io::sink())?;
        }
        self.assembled.get_mut().clear();
        let first = &mut self.first;
        if first.unread.is_empty() {
            first.unread = 0..first.inlet.read_now(&mut first.buffer)?;
            if first.unread.is_empty() {
                return Ok(None);
            }
        }
        let mut header = [0; HEADER_BYTES];
        first.expect(HEADER_BYTES).read_exact(&mut header)?;
        let header = u64::from_le_bytes(header);
        let is_striped = self.crew.is_some() && header & STRIPED != 0;
        let (length, payload) = (header as u32 as usize, ((header ^ (u64::from(is_striped) * STRIPED)) >> 32) as usize);
        check_lengths(length, payload)?;

        let message = if length <= first.unread.len() {
            first.unread.start += length;
            postcard::from_bytes(&first.buffer[first.unread.start - length..first.unread.start])
        } else {
            // Grows with what really arrives, whatever length was claimed.
            let mut bytes = Vec::new();
            first.expect(length).read_to_end(&mut bytes)?;
            postcard::from_bytes(&bytes)
        };
        *(if is_striped { &mut self.striped } else { &mut first.left }) = payload;
        Ok(Some((message.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?, payload)))
    }

    /// Whether more may have been taken from the socket than has been received.
    pub fn has_unread(&self) -> bool {
        !self.first.unread.is_empty() || self.first.inlet.tls.as_ref().is_some_and(TlsReader::has_unread)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, usize)> {
        loop {
            match self.try_receive()? {
                Some(frame) => return Ok(frame),
                None => self.first.inlet.socket.wait_readable(None),
            }
        }
    }
}

impl Read for Receiver {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if let (payload @ 1.., Some(crew)) = (std::mem::take(&mut self.striped), &mut self.crew) {
            let mut assemble = |whole: &mut [u8]| {
                let first = |stripe: &mut [u8]| self.first.expect(stripe.len()).read_exact(stripe);
                crew.share(whole.chunks_mut(crew.stripe(payload)), first, |lane, stripe| lane.read_exact(stripe))
            };
            if let Some(whole) = out.get_mut(..payload) {
                return assemble(whole).map(|()| payload);
            }
            self.assembled.set_position(0);
            self.assembled.get_mut().resize(payload, 0);
            assemble(self.assembled.get_mut())?;
        }
        if self.first.left > 0 { self.first.read(out) } else { self.assembled.read(out) }
    }
}

/// Reads the part of a frame that is expected next, and no further.
struct FirstLane {
    inlet: Inlet,
    buffer: Vec<u8>,
    unread: Range<usize>,
    left: usize,
}

impl FirstLane {
    fn expect(&mut self, bytes: usize) -> &mut Self {
        self.left = bytes;
        self
    }
}

impl Read for FirstLane {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let wanted = out.len().min(self.left);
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
        self.left -= read;
        Ok(read)
    }
}

fn check_lengths(message: usize, payload: usize) -> io::Result<()> {
    if message > MESSAGE_BYTES || payload > PIECE_BYTES {
        let complaint = format!("a frame of {message} + {payload} bytes is past the limit");
        return Err(io::Error::new(io::ErrorKind::InvalidData, complaint));
    }
    Ok(())
}
