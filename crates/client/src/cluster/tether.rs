//! The connection that keeps a slice alive, and the way to its node.

use std::{
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use oclave_link::{Knock, Lane, MOST_LANES, Purpose, Socket, WeakSocket};
use oclave_protocol::{SliceId, api::Access};

use crate::{Address, Client, settings::variable, threads};

/// A node that takes longer is behind a firewall, most likely. There is time for one lost packet.
const DIRECT_TIMEOUT: Duration = Duration::from_millis(1500);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Tether {
    door: Door,
    /// The node's address, unless the portal relays.
    pub direct: Option<SocketAddr>,
    socket: Socket,
    /// The links to shut down with it; `None` once it is lost.
    links: Arc<Mutex<Option<Vec<WeakSocket>>>>,
    process: u32,
}

struct Door {
    client: Client,
    slice: SliceId,
    access: Access,
}

impl Tether {
    pub fn new(client: Client, slice: SliceId, access: Access) -> io::Result<Self> {
        let addresses = match variable("OCLAVE_LINK").as_deref() {
            None | Some("tcp") => addresses(client.address(), &access),
            Some("relay") => Vec::new(),
            Some(other) => return Err(io::Error::other(format!("OCLAVE_LINK is {other:?}; use tcp or relay"))),
        };
        let door = Door { client, slice, access };
        // From here, a node's private address may be another machine's, so even a refusal proves nothing.
        let reached = addresses.into_iter().find_map(|address| Some((Some(address), door.tether(Some(address)).ok()?)));
        let (direct, stream) = reached.map_or_else(|| door.tether(None).map(|stream| (None, stream)), Ok)?;

        let (socket, links) = (Socket::new(stream.try_clone()?), Arc::new(Mutex::new(Some(Vec::new()))));
        let watched = Arc::clone(&links);
        threads::spawn("oclave-tether", move || {
            // Nothing is ever sent, so this returns when the connection ends.
            _ = (&stream).read_exact(&mut [0]);
            let links = watched.lock().unwrap_or_else(PoisonError::into_inner).take();
            links.iter().flatten().filter_map(WeakSocket::upgrade).for_each(|link| link.shut_down());
        })?;
        Ok(Self { door, direct, socket, links, process: process::id() })
    }

    pub fn access(&self) -> &Access {
        &self.door.access
    }

    pub fn is_lost(&self) -> bool {
        self.links.lock().unwrap_or_else(PoisonError::into_inner).is_none()
    }

    /// A connection to a fresh worker, by the tether's own way. It is shut down when the tether is lost.
    pub fn branch(&self) -> io::Result<Socket> {
        let (link, of) = (RandomState::new().hash_one(process::id()) as u32, self.lanes()?);
        let knock = |number| self.door.knock(self.direct, Purpose::Link(Lane { link, number, of }), ANSWER_TIMEOUT);
        let socket =
            Socket::with_lanes((0..of).map(|number| knock(number).map(OwnedFd::from)).collect::<Result<_, _>>()?);
        let mut links = self.links.lock().unwrap_or_else(PoisonError::into_inner);
        let links = links.as_mut().ok_or(io::ErrorKind::ConnectionAborted)?;
        links.retain(|link| link.upgrade().is_some());
        links.push(socket.downgrade());
        Ok(socket)
    }

    /// Each lane keeps a core busy at each end. A relay is slower than even one.
    fn lanes(&self) -> io::Result<u8> {
        let lanes = match variable("OCLAVE_LANES") {
            _ if self.direct.is_none() => Some(1),
            Some(asked) => asked.parse().ok().filter(|lanes| (1..=MOST_LANES).contains(lanes)),
            None => Some(thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(2, 4))),
        };
        lanes.map(|lanes| lanes as u8).ok_or_else(|| io::Error::other(format!("OCLAVE_LANES takes 1 to {MOST_LANES}")))
    }
}

/// A node that reaches the portal by loopback is on the portal's machine, and may listen beyond it.
fn addresses(portal: &Address, access: &Access) -> Vec<SocketAddr> {
    let local = access.addresses.iter().filter(|node| node.ip().is_loopback() && !portal.is_loopback());
    let beside_portal = local
        .filter_map(|node| Some(SocketAddr::new(portal.url.socket_addrs(|| None).ok()?.first()?.ip(), node.port())));
    beside_portal.chain(access.addresses.iter().copied()).collect()
}

impl Drop for Tether {
    fn drop(&mut self) {
        // A forked child shares the connection with its parent.
        if self.process == process::id() {
            self.socket.shut_down();
        }
    }
}

impl Door {
    fn tether(&self, direct: Option<SocketAddr>) -> io::Result<UnixStream> {
        let mut stream = self.knock(direct, Purpose::Tether, DIRECT_TIMEOUT)?;
        let mut answer = [0];
        stream.set_read_timeout(Some(if direct.is_some() { DIRECT_TIMEOUT } else { ANSWER_TIMEOUT }))?;
        stream.read_exact(&mut answer)?;
        stream.set_read_timeout(None)?;
        match answer {
            [Knock::ACCEPTED] => Ok(stream),
            [Knock::OTHER_VERSION] => {
                Err(io::Error::other("its node runs another version of Oclave; install the same"))
            }
            _ => Err(io::Error::other("its node no longer has the slice")),
        }
    }

    /// Either kind of socket comes as a `UnixStream`, whose reads and writes suit any stream socket.
    fn knock(&self, direct: Option<SocketAddr>, purpose: Purpose, timeout: Duration) -> io::Result<UnixStream> {
        let mut stream = if let Some(address) = direct {
            let stream = TcpStream::connect_timeout(&address, timeout)?;
            oclave_link::tune(&stream)?;
            OwnedFd::from(stream).into()
        } else {
            self.client.relay(&format!("/api/v1/slices/{}/relay", self.slice)).map_err(io::Error::other)?
        };
        stream.write_all(&Knock::new(self.slice.0, purpose, self.access.pass.reveal().as_bytes()).to_bytes())?;
        Ok(stream)
    }
}
