//! How every connection to an agent begins.

use std::{io, os::fd::AsFd, time::Duration};

use rustix::net::sockopt;

use crate::{MOST_LANES, VERSION};

const MAGIC: [u8; 7] = *b"\x89oclave";

/// A plaintext preamble that tells the agent whose connection this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Knock {
    pub slice: i64,
    pub purpose: Purpose,
    /// Derived from the slice's pass, which cannot be recovered from it.
    pub proof: [u8; 32],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The agent answers with one byte, and then both ends are silent. A slice may have several tethers, as when
    /// `oclave run` holds it for a program. It ends when its last one does, and its end closes them all.
    Tether,
    /// The agent answers nothing, and hands a link's connections to a fresh worker for TLS once all have come.
    Link(Lane),
}

/// Which connection of which link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane {
    /// Chosen at random by the client.
    pub link: u32,
    pub number: u8,
    pub of: u8,
}

impl Purpose {
    /// A tether is no lane of anything.
    fn to_bytes(self) -> [u8; 6] {
        let Self::Link(Lane { link, number, of }) = self else { return [0; 6] };
        let [a, b, c, d] = link.to_le_bytes();
        [a, b, c, d, number, of]
    }

    fn from_bytes([link @ .., number, of]: [u8; 6]) -> Option<Self> {
        let lane = Lane { link: u32::from_le_bytes(link), number, of };
        if of == 0 {
            Some(Self::Tether)
        } else {
            (number < of && usize::from(of) <= MOST_LANES).then_some(Self::Link(lane))
        }
    }
}

/// Why bytes are no knock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadKnock {
    Foreign,
    /// To be answered with [`Knock::OTHER_VERSION`].
    OtherVersion,
}

impl Knock {
    /// The same in every version.
    pub const BYTES: usize = 57;

    pub const ACCEPTED: u8 = b'+';
    /// The agent has no such slice, or the proof is wrong.
    pub const REFUSED: u8 = b'-';
    pub const OTHER_VERSION: u8 = b'v';

    pub fn new(slice: i64, purpose: Purpose, pass: &[u8]) -> Self {
        let mut key = blake3::Hasher::new_derive_key("Oclave knock proof");
        let proof = key.update(&slice.to_le_bytes()).update(&purpose.to_bytes()).update(pass).finalize();
        Self { slice, purpose, proof: proof.into() }
    }

    pub fn proves(&self, pass: &[u8]) -> bool {
        // Hashes compare in constant time.
        blake3::Hash::from(Self::new(self.slice, self.purpose, pass).proof) == self.proof
    }

    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let parts =
            [&MAGIC[..], &VERSION.to_le_bytes(), &self.purpose.to_bytes(), &self.slice.to_le_bytes(), &self.proof];
        parts.concat().try_into().expect("the parts add up to a knock")
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Result<Self, BadKnock> {
        let rest = bytes.strip_prefix(&MAGIC).ok_or(BadKnock::Foreign)?;
        let rest = rest.strip_prefix(&VERSION.to_le_bytes()).ok_or(BadKnock::OtherVersion)?;
        let (purpose, rest) = rest.split_first_chunk().expect("a knock has a purpose");
        Ok(Self {
            slice: i64::from_le_bytes(*rest.first_chunk().expect("a knock has a slice")),
            purpose: Purpose::from_bytes(*purpose).ok_or(BadKnock::Foreign)?,
            proof: *rest.last_chunk().expect("a knock has a proof"),
        })
    }
}

/// Makes a TCP socket send at once, and fail about seven seconds after its peer's machine falls silent.
/// Kernels answer the probes, so a stopped or busy process keeps its connections.
pub fn tune(socket: impl AsFd) -> io::Result<()> {
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(2))?;
    sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(1))?;
    sockopt::set_tcp_keepcnt(&socket, 5)?;
    Ok(sockopt::set_socket_keepalive(&socket, true)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knock_proves_only_its_own_pass_slice_and_purpose() {
        let knock =
            Knock::from_bytes(&Knock::new(-7, Purpose::Link(Lane { link: 9, number: 1, of: 2 }), b"pass").to_bytes())
                .unwrap();
        assert!(knock.proves(b"pass") && !knock.proves(b"past"));
        assert!(!Knock { slice: 7, ..knock }.proves(b"pass"));
        assert!(!Knock { purpose: Purpose::Tether, ..knock }.proves(b"pass"));
    }

    #[test]
    fn other_protocols_and_versions_are_told_apart() {
        let mut bytes = Knock::new(1, Purpose::Tether, b"pass").to_bytes();
        bytes[MAGIC.len()] ^= 0x80;
        assert_eq!(Knock::from_bytes(&bytes), Err(BadKnock::OtherVersion));
        assert_eq!(Knock::from_bytes(&[b'G'; Knock::BYTES]), Err(BadKnock::Foreign));
    }
}
