//! TLS between a client and a worker. The client pins the worker's throwaway certificate, and the
//! worker demands a pass before anything else.

use std::{
    io::{self, IoSlice, Read, Write},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection,
    crypto::{CryptoProvider, ring},
    pki_types::{PrivateKeyDer, ServerName},
    version::TLS13,
};
use serde::{Deserialize, Serialize};

use crate::{
    Link, Socket,
    lane::{Crew, Inlet, Outlet},
};

const SERVER_NAME: &str = "worker.oclave.invalid";
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// Bytes to a system call: few enough to stay in the processor's cache from cipher to socket.
const BATCH_BYTES: usize = 128 << 10;

/// The throwaway key and certificate of one slice's workers, in DER.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Identity {
    pub fn generate() -> io::Result<Self> {
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).map_err(io::Error::other)?;
        Ok(Self { certificate: made.cert.der().to_vec(), key: made.signing_key.serialize_der() })
    }
}

impl Link {
    /// The client's end. A wrong `pass` shows as a link that the worker closes.
    pub fn connect(socket: Socket, certificate: &[u8], pass: &[u8]) -> io::Result<Self> {
        let mut link = [0; 16];
        provider().secure_random.fill(&mut link).map_err(|_| io::Error::other("there is no randomness"))?;
        let lanes = each_lane(&socket, |number, socket| {
            let (outlet, inlet) = handshake(socket, client(certificate).map_err(io::Error::other)?.into())?;
            outlet.write_all(&link, proof(pass, link, number).as_bytes())?;
            Ok((outlet, inlet))
        });
        join(&socket, lanes?)
    }

    /// The worker's end.
    pub fn accept(socket: Socket, identity: &Identity, pass: &[u8]) -> io::Result<Self> {
        let link = OnceLock::new();
        let lanes = each_lane(&socket, |number, socket| {
            let (outlet, mut inlet) = handshake(socket, server(identity).map_err(io::Error::other)?.into())?;
            let (mut claimed, mut shown) = ([0; 16], [0; 32]);
            inlet.read_exact(&mut claimed)?;
            inlet.read_exact(&mut shown)?;
            // Hashes compare in constant time.
            if proof(pass, *link.get_or_init(|| claimed), number) != shown {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the client has the wrong pass"));
            }
            Ok((outlet, inlet))
        });
        join(&socket, lanes?)
    }
}

/// It also binds a lane to its place in its link, so that nobody on the way can shuffle connections.
fn proof(pass: &[u8], link: [u8; 16], lane: usize) -> blake3::Hash {
    blake3::Hasher::new().update(&link).update(&[lane as u8]).update(pass).finalize()
}

/// Opens all lanes at once, which takes no more round trips than one does.
fn each_lane<T: Send>(socket: &Socket, open: impl Fn(usize, Socket) -> io::Result<T> + Sync) -> io::Result<Vec<T>> {
    let open = &|(number, lane)| open(number, lane).inspect_err(|_| socket.shut_down());
    thread::scope(|scope| {
        let opening =
            socket.lanes().enumerate().map(|lane| thread::Builder::new().spawn_scoped(scope, move || open(lane)));
        let opening: Vec<_> = opening.collect();
        opening.into_iter().map(|lane| lane?.join().expect("a handshake does not panic")).collect()
    })
}

fn join(socket: &Socket, mut lanes: Vec<(Outlet, Inlet)>) -> io::Result<Link> {
    let (outlets, inlets) = lanes.drain(1..).unzip();
    Ok(Link::new(lanes.remove(0), (Crew::new(outlets, socket)?, Crew::new(inlets, socket)?)))
}

fn provider() -> Arc<CryptoProvider> {
    let cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    Arc::new(CryptoProvider { cipher_suites, ..ring::default_provider() })
}

fn client(certificate: &[u8]) -> Result<ClientConnection, rustls::Error> {
    let mut pinned = RootCertStore::empty();
    pinned.add(certificate.into())?;
    let config = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
    let name = ServerName::try_from(SERVER_NAME).expect("a valid name");
    ClientConnection::new(Arc::new(config.with_root_certificates(pinned).with_no_client_auth()), name)
}

fn server(identity: &Identity) -> Result<ServerConnection, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(
            vec![identity.certificate.clone().into()],
            PrivateKeyDer::Pkcs8(identity.key.clone().into()),
        )?;
    config.send_tls13_tickets = 0;
    ServerConnection::new(Arc::new(config))
}

fn handshake(socket: Socket, mut connection: Connection) -> io::Result<(Outlet, Inlet)> {
    connection.set_buffer_limit(None);
    let writer = TlsWriter { socket: socket.clone(), connection: Arc::new(Mutex::new(connection)) };
    let mut reader = TlsReader { shared: writer.clone(), records: vec![0; BATCH_BYTES], unread: 0..0 };
    let deadline = Instant::now() + HANDSHAKE_TIME;
    loop {
        writer.send_records(writer.lock())?;
        if !writer.lock().is_handshaking() {
            return Ok((Outlet { socket: socket.clone(), tls: Some(writer) }, Inlet { socket, tls: Some(reader) }));
        }
        if reader.fetch()? {
            reader.decrypt(&mut writer.lock())?;
        } else {
            socket.wait_readable(Some(deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?));
        }
    }
}

/// The two halves share one connection, which neither holds while it waits.
#[derive(Clone)]
pub(crate) struct TlsWriter {
    socket: Socket,
    connection: Arc<Mutex<Connection>>,
}

impl TlsWriter {
    pub(crate) fn write_all(&self, head: &[u8], body: &[u8]) -> io::Result<()> {
        let (first, rest) = body.split_at(body.len().min(BATCH_BYTES));
        for (head, batch) in
            std::iter::once((head, first)).chain(rest.chunks(BATCH_BYTES).map(|batch| (&[][..], batch)))
        {
            let mut connection = self.lock();
            // With no buffer limit, it takes everything.
            let taken = connection.writer().write_vectored(&[IoSlice::new(head), IoSlice::new(batch)])?;
            debug_assert_eq!(taken, head.len() + batch.len());
            self.send_records(connection)?;
        }
        Ok(())
    }

    fn send_records<'a>(&'a self, mut connection: MutexGuard<'a, Connection>) -> io::Result<()> {
        while connection.wants_write() {
            if connection.write_tls(&mut Unblocked(&self.socket))? == 0 {
                drop(connection);
                self.socket.wait_writable();
                connection = self.lock();
            }
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Unblocked<'a>(&'a Socket);

impl Write for Unblocked<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.0.write_now(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct TlsReader {
    shared: TlsWriter,
    /// Left to itself, rustls would read the socket 4 KiB at a time.
    records: Vec<u8>,
    unread: Range<usize>,
}

impl TlsReader {
    /// Reads what has arrived. Nothing means that the socket itself has nothing.
    pub(crate) fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let shared = Arc::clone(&self.shared.connection);
        loop {
            let mut connection = shared.lock().unwrap_or_else(PoisonError::into_inner);
            let mut filled = 0;
            while filled < buffer.len() {
                match connection.reader().read(&mut buffer[filled..]) {
                    Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                    Ok(read) => filled += read,
                    Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                    Err(_) if self.unread.is_empty() => break,
                    Err(_) => self.decrypt(&mut connection)?,
                }
            }
            drop(connection);
            if filled > 0 || !self.fetch()? {
                return Ok(filled);
            }
        }
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.unread.is_empty() || !self.shared.lock().wants_read()
    }

    /// Whether there are records to decrypt.
    fn fetch(&mut self) -> io::Result<bool> {
        if self.unread.is_empty() {
            self.unread = 0..self.shared.socket.read_now(&mut self.records)?;
        }
        Ok(!self.unread.is_empty())
    }

    fn decrypt(&mut self, connection: &mut Connection) -> io::Result<()> {
        self.unread.start += connection.read_tls(&mut &self.records[self.unread.clone()])?;
        connection.process_new_packets().map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(())
    }
}
