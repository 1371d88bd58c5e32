//! The fields of the job form, in the order in which the page has them.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{
    body::Body,
    extract::{FromRequest, Multipart, Request},
};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use oclave_protocol::{Size, limits::JOB_BYTES};
use tokio::task::yield_now;

use crate::{Error, Result};

/// Of what is not a file's contents. Browsers double every line break, and the job's own limit has the better message.
const TEXT_BYTES: usize = 3 * JOB_BYTES;

pub struct Posted {
    fields: Multipart,
    /// The bytes that came, less those that went on as a file's. The parser itself would hold any number.
    held: Arc<AtomicUsize>,
    hasher: blake3::Hasher,
}

/// A file, and the buffer that it is for.
pub struct Input<'a> {
    pub buffer: String,
    pub file_name: String,
    pub pieces: BoxStream<'a, io::Result<Bytes>>,
}

impl Posted {
    pub async fn new(request: Request) -> Result<Self> {
        let held = Arc::new(AtomicUsize::new(0));
        let counter = held.clone();
        let count = move |piece: Result<Bytes, axum::Error>| {
            let size = piece.as_ref().map_or(0, Bytes::len);
            let too_much = counter.fetch_add(size, Relaxed) > TEXT_BYTES;
            let piece = if too_much { Err(axum::Error::new("too much text")) } else { piece };
            // Without a pause after each piece the parser would take all that are ready, however many.
            // It also mistakes a body for a broken one if it meets its start and its end in the same poll.
            stream::iter([piece]).chain(stream::once(yield_now()).filter_map(async |()| None))
        };
        let request = request.map(|body| Body::from_stream(body.into_data_stream().flat_map(count)));
        let fields = Multipart::from_request(request, &()).await.map_err(|_| unreadable())?;
        Ok(Self { fields, held, hasher: blake3::Hasher::new() })
    }

    pub async fn text(&mut self, name: &str) -> Result<String> {
        self.next_text(name).await?.ok_or_else(unreadable)
    }

    /// Passes over rows that were left blank.
    pub async fn input(&mut self) -> Result<Option<Input<'_>>> {
        let buffer = loop {
            let Some(buffer) = self.next_text("buffer").await? else { return Ok(None) };
            if !buffer.trim().is_empty() {
                break buffer.trim().to_owned();
            }
            if let Some(name) = self.fields.next_field().await.map_err(|_| unreadable())?.and_then(|it| file_name(&it))
            {
                return Err(Error::invalid("", format!("the file {name:?} is for no buffer; name one beside it")));
            }
        };
        let file = self.fields.next_field().await.map_err(|_| unreadable())?.ok_or_else(unreadable)?;
        let unchosen = || Error::invalid(format!("buffers.{buffer}.file"), "choose a file, or clear the buffer's name");
        let file_name = file_name(&file).ok_or_else(unchosen)?;
        let (held, hasher) = (&self.held, self.hasher.update(file_name.as_bytes()));
        let pieces = file.map_err(io::Error::other).inspect_ok(move |piece| {
            held.fetch_sub(piece.len(), Relaxed);
            hasher.update(piece);
        });
        Ok(Some(Input { buffer, file_name, pieces: pieces.boxed() }))
    }

    /// Of all that has been read: equal for a double click, and not for a form that was edited and sent again.
    pub fn digest(&self) -> String {
        self.hasher.finalize().to_string()
    }

    async fn next_text(&mut self, name: &str) -> Result<Option<String>> {
        let Some(field) = self.fields.next_field().await.map_err(|_| unreadable())? else { return Ok(None) };
        if field.name() != Some(name) {
            return Err(unreadable());
        }
        let text = field.text().await.map_err(|_| unreadable())?;
        self.hasher.update(blake3::hash(text.as_bytes()).as_bytes());
        Ok(Some(text.replace("\r\n", "\n")))
    }
}

fn file_name(field: &axum::extract::multipart::Field) -> Option<String> {
    field.file_name().filter(|name| !name.is_empty()).map(str::to_owned)
}

fn unreadable() -> Error {
    let limit = Size(JOB_BYTES as u64).rounded();
    Error::bad_request(format!("the form broke off, or has more than {limit} of text; give large values as files"))
}
