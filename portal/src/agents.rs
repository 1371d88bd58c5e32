//! The portal's end of the control plane.

mod transfers;

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};
use oclave_protocol::{
    NodeId,
    control::{Control, ControlServer, FromAgent, JoinRequest, Joined, MESSAGE_BYTES, SILENCE, ToAgent},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Status, Streaming};

pub(crate) use self::transfers::router as transfers;
use crate::{Error, Portal, Result, dispatch::Connection, rest::bearer};

/// Anyone can ask to join, so that message is kept small.
const JOIN_BYTES: usize = 16 << 10;
/// An agent that lets this many messages pile up loses its session.
const OUTBOX: usize = 8192;

pub(crate) fn control(portal: &Portal) -> Router<Portal> {
    let service = |limit| ControlServer::new(portal.clone()).max_decoding_message_size(limit);
    Router::new()
        .route_service("/oclave.Control/Join", service(JOIN_BYTES))
        .route_service("/oclave.Control/Session", service(MESSAGE_BYTES))
}

#[tonic::async_trait]
impl Control for Portal {
    type SessionStream = ReceiverStream<Result<ToAgent, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<Joined>, Status> {
        Ok(Response::new(self.cluster.join(request.into_inner()).await?))
    }

    async fn session(&self, request: Request<Streaming<FromAgent>>) -> Result<Response<Self::SessionStream>, Status> {
        let node = node(self, request.metadata().as_ref())?;
        let (outbox, messages) = mpsc::channel(OUTBOX);
        let connection = Connection { node, outbox, ended: self.stopping.child_token() };
        let portal = self.clone();
        tokio::spawn(async move {
            let ended = converse(&portal, &connection, request.into_inner()).await;
            portal.dispatcher.disconnect(&connection);
            if let Err(status) = ended {
                _ = connection.outbox.try_send(Err(status));
            }
        });
        Ok(Response::new(ReceiverStream::new(messages)))
    }
}

async fn converse(portal: &Portal, connection: &Connection, mut inbox: Streaming<FromAgent>) -> Result<(), Status> {
    let first = tokio::time::timeout(SILENCE, inbox.message()).await.unwrap_or(Ok(None))?;
    let Some(FromAgent::Hello(hello)) = first else {
        return Err(Status::invalid_argument("a session begins with a hello"));
    };
    portal.cluster.welcome(connection.clone(), *hello).await?;
    while let Some(message) = connection.ended.run_until_cancelled(inbox.message()).await.unwrap_or(Ok(None))? {
        portal.dispatcher.receive(connection, message);
    }
    Ok(())
}

fn node(portal: &Portal, headers: &HeaderMap) -> Result<NodeId> {
    Ok(portal.cluster.by_key(&bearer(headers)?)?.node)
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error.status {
            StatusCode::UNAUTHORIZED => Code::Unauthenticated,
            StatusCode::CONFLICT => Code::AlreadyExists,
            status if status.is_client_error() => Code::InvalidArgument,
            _ => Code::Unavailable,
        };
        Self::new(code, error.detail)
    }
}
