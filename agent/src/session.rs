//! The agent's gRPC session with the portal, which it dials, and dials again whenever it is lost.

use std::{error::Error, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use oclave_client::Address;
use oclave_protocol::control::{ControlClient, MESSAGE_BYTES, SILENCE, ToAgent};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Code, Request, Status,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use tracing::warn;

use crate::node::Node;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const WINDOW_BYTES: u32 = 4 << 20;

/// Returns only if the portal no longer knows the node.
pub async fn keep(node: &Arc<Node>) -> anyhow::Error {
    let mut backoff = Backoff::default();
    loop {
        let Err(status) = session(node, &mut backoff).await;
        if status.code() == Code::Unauthenticated {
            // Nobody could cancel them any more, and the process of `oclave up` goes on.
            node.attempts.list().0.into_iter().for_each(|attempt| node.attempts.forget(attempt));
            return anyhow!("{}", status.message());
        }
        backoff.wait(&explain(&status)).await;
    }
}

async fn session(node: &Arc<Node>, backoff: &mut Backoff) -> Result<std::convert::Infallible, Status> {
    let mut control = control(node.client.address()).map_err(|error| Status::from_error(error.into()))?;
    let mut request = Request::new(UnboundedReceiverStream::new(node.greet()));
    let key = format!("Bearer {}", node.client.token().reveal()).parse();
    request
        .metadata_mut()
        .insert("authorization", key.map_err(|_| Status::unauthenticated("the node's key is damaged"))?);

    let silent = |_| Status::unavailable("it has fallen silent");
    let mut messages = timeout(SILENCE, control.session(request)).await.map_err(silent)??.into_inner();
    loop {
        let message = timeout(SILENCE, messages.message()).await.map_err(silent)??;
        let message = message.ok_or_else(|| Status::unavailable("it ended the session"))?;
        if let ToAgent::Welcome(_) = message {
            *backoff = Backoff::default();
        }
        node.obey(message);
    }
}

/// It connects at the first call.
pub fn control(address: &Address) -> Result<ControlClient<Channel>> {
    let mut endpoint = Endpoint::from_shared(address.url.to_string())?
        .connect_timeout(SILENCE)
        .timeout(SILENCE)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES);
    if address.url.scheme() == "https" {
        let trust = match &address.ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        // A certificate has an IPv6 address without the URL's brackets.
        endpoint = endpoint
            .tls_config(trust.domain_name(address.url.host_str().unwrap_or_default().trim_matches(['[', ']'])))?;
    }
    Ok(ControlClient::new(endpoint.connect_lazy()).max_decoding_message_size(MESSAGE_BYTES))
}

/// The portal's own words, or else the transport's deepest cause.
pub fn explain(status: &Status) -> String {
    let cause = std::iter::successors(status.source(), |&error| error.source()).last();
    format!("no session with the portal: {}", cause.map_or(status.message().to_owned(), ToString::to_string))
}

/// Pauses that grow, with jitter so that a restarted portal does not meet all its nodes at once.
#[derive(Default)]
pub struct Backoff {
    pause: Duration,
    last_complaint: String,
}

impl Backoff {
    /// Logs the obstacle unless it is the same as last time.
    pub fn pause(&mut self, obstacle: &str) -> Duration {
        if self.last_complaint != obstacle {
            warn!("{obstacle} (trying again)");
            obstacle.clone_into(&mut self.last_complaint);
        }
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.pause.mul_f64(rand::random_range(0.5..1.0))
    }

    pub async fn wait(&mut self, obstacle: &str) {
        sleep(self.pause(obstacle)).await;
    }
}
