//! Where programs' connections come in: directly, or relayed by the portal.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    os::fd::OwnedFd,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use oclave_client::Address;
use oclave_link::{BadKnock, Knock, Purpose};
use oclave_protocol::{SliceId, control::relay_path};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, UnixStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{node::Node, session::Backoff, unblock};

const PORT: u16 = 8643;
const KNOCK_TIME: Duration = Duration::from_secs(5);
/// Connections that have not knocked yet. Strangers can make programs wait, but not use up the agent's descriptors.
static UNKNOWN: Semaphore = Semaphore::const_new(256);

pub struct Door {
    listener: TcpListener,
    /// This node's address on the way to the portal.
    outward: IpAddr,
}

impl Door {
    pub async fn open(listen: Option<SocketAddr>, portal: &Address) -> Result<Self> {
        let mut backoff = Backoff::default();
        let outward = loop {
            let url = portal.url.clone();
            match unblock(move || address_towards(&url)).await {
                Ok(address) => break address,
                Err(error) => backoff.wait(&format!("no route to the portal at {}: {error}", portal.url)).await,
            }
        };
        let listener = match listen {
            Some(address) => TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?,
            None => match TcpListener::bind((outward, PORT)).await {
                // The portal tells programs the port, so any will do for a second agent on one machine.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => TcpListener::bind((outward, 0)).await?,
                bound => {
                    bound.with_context(|| format!("cannot listen on {outward}; choose an address with --listen"))?
                }
            },
        };
        Ok(Self { listener, outward })
    }

    pub fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let bound = self.listener.local_addr()?;
        Ok(vec![if bound.ip().is_unspecified() { SocketAddr::new(self.outward, bound.port()) } else { bound }])
    }

    /// Never returns.
    pub async fn admit(&self, node: &Arc<Node>) -> Result<()> {
        loop {
            let permit = UNKNOWN.acquire().await?;
            match self.listener.accept().await.and_then(|(stream, _)| oclave_link::tune(&stream).map(|()| stream)) {
                Ok(stream) => {
                    tokio::spawn(greet(Arc::clone(node), stream, permit, |stream| Ok(stream.into_std()?.into())));
                }
                // Out of descriptors, most likely, which passes.
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

pub fn answer_relay(node: &Arc<Node>, ticket: u64) {
    let node = Arc::clone(node);
    tokio::spawn(async move {
        let client = node.client.clone();
        let dial = move || {
            let stream = client.relay(&relay_path(ticket))?;
            stream.set_nonblocking(true)?;
            anyhow::Ok(stream)
        };
        match unblock(dial).await.and_then(|stream| Ok(UnixStream::from_std(stream)?)) {
            Ok(stream) => drop(greet(node, stream, (), |stream| Ok(stream.into_std()?.into())).await),
            Err(error) => warn!("a relayed connection failed: {error:#}"),
        }
    });
}

/// `permit` is held until the knock has come.
async fn greet<S: AsyncRead + AsyncWrite + Unpin>(
    node: Arc<Node>,
    mut stream: S,
    permit: impl Sized,
    detach: fn(S) -> io::Result<OwnedFd>,
) -> io::Result<()> {
    let mut bytes = [0; Knock::BYTES];
    timeout(KNOCK_TIME, stream.read_exact(&mut bytes)).await??;
    drop(permit);
    let knock = match Knock::from_bytes(&bytes) {
        Ok(knock) => knock,
        Err(BadKnock::OtherVersion) => return stream.write_u8(Knock::OTHER_VERSION).await,
        Err(BadKnock::Foreign) => return Ok(()),
    };
    let slice =
        node.slices.get(SliceId(knock.slice)).filter(|slice| knock.proves(slice.order.pass.reveal().as_bytes()));
    match (slice, knock.purpose) {
        (None, _) => stream.write_u8(Knock::REFUSED).await?,
        (Some(slice), Purpose::Link(lane)) => slice.add_lane(node, lane, detach(stream)?),
        (Some(slice), Purpose::Tether) => {
            let lost = async {
                stream.write_u8(Knock::ACCEPTED).await?;
                stream.read_u8().await
            };
            slice.tether(lost).await;
        }
    }
    Ok(())
}

/// Connecting a datagram socket sends nothing, but has the system choose the route.
fn address_towards(portal: &url::Url) -> io::Result<IpAddr> {
    let mut targets = portal.socket_addrs(|| None)?;
    targets.sort_by_key(SocketAddr::is_ipv6);
    let mut routes = targets.into_iter().map(|target| {
        let any = if target.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(target)?;
        Ok(socket.local_addr()?.ip())
    });
    let first = routes.next().unwrap_or(Err(io::ErrorKind::HostUnreachable.into()));
    first.or_else(|error| routes.find_map(Result::ok).ok_or(error))
}
