use hyper::upgrade::OnUpgrade;
use hyper_util::{rt::TokioIo, server::conn::auto::upgrade::downcast};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

/// Takes an upgraded connection back from hyper, and makes it notice a lost peer as a link does.
/// A peer that spoke before it was answered gets nothing.
pub(crate) async fn take_over(upgrade: OnUpgrade) -> Option<Either<TcpStream, TlsStream<TcpStream>>> {
    let (stream, early) = match downcast::<TokioIo<TcpStream>>(upgrade.await.ok()?) {
        Ok(plain) => (Either::Left(plain.io.into_inner()), plain.read_buf),
        Err(other) => {
            let secure = downcast::<TokioIo<TlsStream<TcpStream>>>(other).ok()?;
            (Either::Right(secure.io.into_inner()), secure.read_buf)
        }
    };
    let socket = match &stream {
        Either::Left(plain) => plain,
        Either::Right(secure) => secure.get_ref().0,
    };
    oclave_link::tune(socket).ok()?;
    early.is_empty().then_some(stream)
}
