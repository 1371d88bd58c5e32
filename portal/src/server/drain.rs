//! A client that is still sending when it is refused would see only a reset connection, and never the reason.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::Version,
};
use bytes::Bytes;
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use tokio::runtime::Handle;

const PATIENCE: Duration = Duration::from_secs(10);

/// Has whatever a handler leaves of the body read and thrown away, for a while. HTTP/2 needs no such help.
pub(crate) async fn drain_unread(request: Request) -> Request {
    if request.version() >= Version::HTTP_2 { request } else { request.map(|body| Body::new(Drained(body))) }
}

struct Drained(Body);

impl HttpBody for Drained {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if !self.0.is_end_stream()
            && let Ok(runtime) = Handle::try_current()
        {
            let mut rest = std::mem::take(&mut self.0).into_data_stream();
            let drain = async move { while let Some(Ok(_)) = rest.next().await {} };
            runtime.spawn(async { tokio::time::timeout(PATIENCE, drain).await });
        }
    }
}
