//! Keeps part of a page up to date: server-sent events carry its HTML whenever that differs.
//!
//! An `end` event is the last, and holds the reason to show, if any.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::StreamExt;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

use super::session::Ticket;
use crate::{Caller, Portal, Result};

/// Between two renderings, however much changes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Times on the page grow, and sessions end, without any change being announced.
const LONGEST_WAIT: Duration = Duration::from_millis(750);

pub struct Live {
    portal: Portal,
    ticket: Ticket,
}

pub struct Fragment {
    pub html: String,
    /// It will never change again.
    pub last: bool,
}

impl From<String> for Fragment {
    fn from(html: String) -> Self {
        Self { html, last: false }
    }
}

impl Live {
    pub fn stream<F>(self, render: impl Fn(Portal, Caller) -> F + Send + Sync + 'static) -> Response
    where
        F: Future<Output = Result<Fragment>> + Send,
    {
        let (sender, receiver) = mpsc::channel(1);
        tokio::spawn(self.portal.stopping.clone().run_until_cancelled_owned(async move {
            let farewell = match self.follow(render, &sender).await {
                Ok(()) => String::new(),
                // The browser will connect again.
                Err(error) if error.status.is_server_error() => return,
                Err(error) => format!("This page no longer updates: {error}."),
            };
            // Browsers drop an event that has no data.
            sender.send(Event::default().event("end").data(farewell + " ")).await.ok();
        }));
        let events = Sse::new(ReceiverStream::new(receiver).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
        // Otherwise nginx holds the events back.
        ([("x-accel-buffering", "no")], events).into_response()
    }

    async fn follow<F>(&self, render: impl Fn(Portal, Caller) -> F, sender: &mpsc::Sender<Event>) -> Result<()>
    where
        F: Future<Output = Result<Fragment>>,
    {
        let mut changes = self.portal.changes();
        let mut shown = String::new();
        // Waiting for room first keeps a slow browser from being sent what is stale.
        while let Ok(room) = sender.reserve().await {
            let began = Instant::now();
            changes.mark_unchanged();
            let Fragment { html, last } = render(self.portal.clone(), self.ticket.holder(&self.portal).await?).await?;
            if html != shown {
                // In an event, CR and LF would each end a line.
                room.send(Event::default().data(html.replace("\r\n", "\n")));
                shown = html;
            }
            if last {
                break;
            }
            sleep_until(began + SHORTEST_PAUSE).await;
            timeout(LONGEST_WAIT, changes.changed()).await.ok();
        }
        Ok(())
    }
}

impl FromRequestParts<Portal> for Live {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, portal: &Portal) -> Result<Self, Infallible> {
        Ok(Self { portal: portal.clone(), ticket: Ticket::from_request_parts(request, portal).await? })
    }
}
