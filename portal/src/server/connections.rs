//! HTTP/1.1, HTTP/2 and gRPC on one port.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{Router, extract::ConnectInfo, serve::Listener};
use hyper::{Request, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::SetOnce,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use crate::limits::HEADER_TIME;

/// How long answers that are under way may take once the portal stops.
const GRACE: Duration = Duration::from_millis(500);
/// Enough to fill a 10 Gb/s link with a few milliseconds of delay.
const STREAM_WINDOW: u32 = 8 << 20;
const FRAME_BYTES: u32 = 512 << 10;
/// Rustls' own 64 KiB would cut every large write into many system calls.
const TLS_BUFFER: usize = 256 << 10;

pub(super) async fn serve(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    stopping: &CancellationToken,
) {
    let tasks = TaskTracker::new();
    // This `accept` waits out errors, such as having too many open files.
    while let Some((socket, peer)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        tasks.spawn(Client { peer, router: router.clone(), stopping: stopping.clone() }.greet(socket, tls.clone()));
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

struct Client {
    peer: SocketAddr,
    router: Router,
    stopping: CancellationToken,
}

impl Client {
    async fn greet(self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        _ = socket.set_nodelay(true);
        let Some(tls) = tls else { return self.serve(socket).await };
        let handshake = tls.accept_with(socket, |connection| connection.set_buffer_limit(Some(TLS_BUFFER)));
        match self.stopping.run_until_cancelled(timeout(HEADER_TIME, handshake)).await {
            Some(Ok(Ok(stream))) => self.serve(stream).await,
            Some(Ok(Err(error))) => tracing::debug!("no TLS with {}: {error}", self.peer),
            Some(Err(_)) | None => {}
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let Self { peer, router, stopping } = self;
        let spoke = Arc::new(SetOnce::new());
        let service = service_fn({
            let spoke = spoke.clone();
            move |mut request: Request<Incoming>| {
                _ = spoke.set(());
                request.extensions_mut().insert(ConnectInfo(peer));
                router.clone().oneshot(request)
            }
        });
        // Hyper's own timeout starts only once the first bytes have told it the protocol.
        let mute = async { timeout(HEADER_TIME, spoke.wait()).await.err() };
        let builder = builder();
        let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => {}
            Some(_) = mute => {}
            () = stopping.cancelled() => {
                connection.as_mut().graceful_shutdown();
                _ = timeout(GRACE, connection).await;
            }
        }
    }
}

fn builder() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(HEADER_TIME)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(4 * STREAM_WINDOW)
        .max_frame_size(FRAME_BYTES);
    builder
}
