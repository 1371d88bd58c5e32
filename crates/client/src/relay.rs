//! A byte stream through the portal, for nodes that cannot be reached.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream},
    os::unix::net::UnixStream,
    sync::{Arc, Mutex},
    time::Duration,
};

use oclave_protocol::api::RELAY_PROTOCOL;
use rustls::{ClientConfig, ClientConnection, RootCertStore, pki_types::ServerName};
use url::{Host, Position};

use crate::{
    Client, Error,
    address::{CONNECT_TIMEOUT, provider},
    threads,
};

/// The portal answers once the other end has come.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const ANSWER_BYTES: usize = 16 << 10;
const BATCH_BYTES: usize = 128 << 10;

impl Client {
    /// Upgrades a request for an absolute path. Two threads carry the stream until either end closes it.
    pub fn relay(&self, path: &str) -> Result<UnixStream, Error> {
        let url = &self.address().url;
        let lost = |error: io::Error| Error::transport(url, error.into());
        let mut stream = self.dial(self.address().roots()?).map_err(lost)?;
        let head = self.upgrade(&mut stream, path).map_err(lost)?;
        let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
        if status == Some(101) {
            return Ok(stream);
        }
        let problem = serde_json::Deserializer::from_reader(stream.take(ANSWER_BYTES as u64)).into_iter().next();
        Err(problem.and_then(Result::ok).map_or_else(
            || Error::Unexpected { url: url.clone(), status, cause: "it does not pass an HTTP upgrade on".into() },
            Error::Refused,
        ))
    }

    /// Returns the head of the answer, and leaves all after it unread.
    fn upgrade(&self, stream: &mut UnixStream, path: &str) -> io::Result<String> {
        let url = self.address().at(path);
        let request = format!(
            "GET {} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n\
             Connection: upgrade\r\nUpgrade: {RELAY_PROTOCOL}\r\n\r\n",
            &url[Position::BeforePath..],
            &url[Position::BeforeHost..Position::AfterPort],
            self.token().reveal(),
        );
        stream.write_all(request.as_bytes())?;
        stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") && head.len() < ANSWER_BYTES {
            stream.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let head = String::from_utf8_lossy(&head).into_owned();
        if head.starts_with("HTTP/1.1 101") {
            stream.set_read_timeout(None)?;
        }
        Ok(head)
    }

    /// A connection to the portal, with any TLS taken off.
    fn dial(&self, roots: Vec<rustls::pki_types::CertificateDer>) -> io::Result<UnixStream> {
        let url = &self.address().url;
        let mut attempts =
            url.socket_addrs(|| None)?.into_iter().map(|to| TcpStream::connect_timeout(&to, CONNECT_TIMEOUT));
        let first = attempts.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let mut remote = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
        oclave_link::tune(&remote)?;
        let mut tls = None;
        if url.scheme() == "https" {
            let mut trusted = RootCertStore::empty();
            trusted.add_parsable_certificates(roots);
            tls = Some(handshake(&mut remote, url.host(), trusted)?);
        }
        let (ours, theirs) = UnixStream::pair()?;
        let pump = Arc::new(Pump { local: ours, remote, tls: tls.map(Mutex::new) });
        for direction in [Pump::outward, Pump::inward] {
            let pump = Arc::clone(&pump);
            threads::spawn("oclave-relay", move || {
                // However it ends, the stream's users see that it has.
                _ = direction(&pump);
                _ = pump.local.shutdown(Shutdown::Both);
                _ = pump.remote.shutdown(Shutdown::Both);
            })?;
        }
        Ok(theirs)
    }
}

fn handshake(remote: &mut TcpStream, host: Option<Host<&str>>, roots: RootCertStore) -> io::Result<ClientConnection> {
    let name = match host.ok_or(io::ErrorKind::InvalidInput)? {
        Host::Domain(name) => ServerName::try_from(name.to_owned()).map_err(io::Error::other)?,
        Host::Ipv4(ip) => ip.into(),
        Host::Ipv6(ip) => ip.into(),
    };
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
    let mut tls = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
    tls.set_buffer_limit(None);
    remote.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    while tls.is_handshaking() || tls.wants_write() {
        tls.complete_io(&mut Unvectored(remote))?;
    }
    remote.set_read_timeout(None)?;
    Ok(tls)
}

/// A socket's vectored write may raise `SIGPIPE`; its plain one does not.
struct Unvectored<'a>(&'a TcpStream);

impl Read for Unvectored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Unvectored<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Neither direction holds the lock while it waits.
struct Pump {
    local: UnixStream,
    remote: TcpStream,
    tls: Option<Mutex<ClientConnection>>,
}

impl Pump {
    fn outward(&self) -> io::Result<()> {
        self.carry(&self.local, &self.remote, |tls, plain, records| {
            tls.writer().write_all(plain)?;
            while tls.wants_write() {
                tls.write_tls(records)?;
            }
            Ok(())
        })
    }

    fn inward(&self) -> io::Result<()> {
        self.carry(&self.remote, &self.local, |tls, mut records, plain| {
            // It takes nothing once the portal has said goodbye.
            while !records.is_empty() && tls.read_tls(&mut records)? > 0 {
                let ready = tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
                tls.reader().take(ready as u64).read_to_end(plain)?;
            }
            Ok(())
        })
    }

    fn carry(
        &self,
        mut from: impl Read,
        mut to: impl Write,
        convert: impl Fn(&mut ClientConnection, &[u8], &mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut batch, mut converted) = (vec![0; BATCH_BYTES], Vec::new());
        loop {
            let bytes = match from.read(&mut batch) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => &batch[..read?],
            };
            if let Some(tls) = &self.tls {
                converted.clear();
                convert(&mut *tls.lock().map_err(|_| io::ErrorKind::BrokenPipe)?, bytes, &mut converted)?;
                to.write_all(&converted)?;
            } else {
                to.write_all(bytes)?;
            }
        }
    }
}
