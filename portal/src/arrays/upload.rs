//! Streams a body through a blocking reader into a new array.

use std::{
    io::{self, BufRead, Read, Write},
    pin::pin,
};

use axum::http::StatusCode;
use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use oclave_arrays::ReadOptions;
use oclave_protocol::{
    Size,
    api::{Array, Format, Role},
};
use tokio::sync::mpsc;

use super::{Arrays, Staged, Stored, files::Sink};
use crate::{Caller, Error, Result, store::sql};

/// Pieces of a body that may wait for the disk.
const PIECES: usize = 8;

/// How long an uploaded array stays, unless its user deletes it first.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Unlimited,
    /// Until the last job that reads it is deleted.
    OfItsJobs,
}

impl Arrays {
    /// `length` is the body's, if that is known.
    pub async fn upload(
        &self,
        caller: &Caller,
        options: ReadOptions,
        life: Life,
        length: Option<u64>,
        body: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<Array> {
        caller.require(Role::User)?;
        length.map_or(Ok(()), |length| self.check_room(&options, length))?;
        let scratch = self.files.folder.clone();
        let read = move |input: Pieces, sink: &mut Sink| Ok(oclave_arrays::read(input, &options, &scratch, sink)?);
        let (layout, staged) = self.receive(body, read).await?;
        let stored = Stored::new(staged, layout, caller.user.id, None);
        let mark = (life == Life::OfItsJobs).then(|| sql!("INSERT INTO job_uploads VALUES (?)", stored.array.id));
        self.store.write([stored.insert()].into_iter().chain(mark).collect()).await?;
        Ok(stored.array)
    }

    fn check_room(&self, options: &ReadOptions, length: u64) -> Result<()> {
        oclave_arrays::check_size(options.format, length)?;
        let stored_as_sent =
            options.format == Format::Raw || options.format == Format::Npy && options.element.is_none();
        if stored_as_sent && let Some(free) = self.files.free_bytes().filter(|&free| free < length) {
            let (length, free) = (Size(length).rounded(), Size(free).rounded());
            let detail = format!("the file has {length}, but the portal's disk has {free} free; delete arrays or jobs");
            return Err(Error::new(StatusCode::INSUFFICIENT_STORAGE, detail));
        }
        Ok(())
    }

    /// Takes up to `limit` bytes as they are.
    pub(crate) async fn stage(&self, body: impl Stream<Item = io::Result<Bytes>>, limit: u64) -> Result<Staged> {
        let copy = move |mut input: Pieces, sink: &mut Sink| {
            let mut total = 0;
            while let Some(piece) = input.rest.blocking_recv() {
                total += piece.len() as u64;
                if total > limit {
                    let detail = format!("the body is larger than {}", Size(limit));
                    return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
                }
                sink.write_all(&piece)?;
            }
            Ok(())
        };
        Ok(self.receive(body, copy).await?.1)
    }

    async fn receive<T: Send + 'static>(
        &self,
        body: impl Stream<Item = io::Result<Bytes>>,
        read: impl FnOnce(Pieces, &mut Sink) -> Result<T> + Send + 'static,
    ) -> Result<(T, Staged)> {
        let turn = self.transfer().await?;
        let (pieces, rest) = mpsc::channel(PIECES);
        let mut sink = self.files.sink();
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let found = read(Pieces { piece: Bytes::new(), rest }, &mut sink)?;
            Ok((found, sink.finish()?))
        });
        let mut body = pin!(body);
        let feed = async {
            while let Some(piece) = body.next().await {
                _ = pieces.send(piece?).await;
            }
            io::Result::Ok(())
        };
        let fed = tokio::select! {
            fed = feed => fed,
            () = pieces.closed() => Ok(()),
        };
        drop(pieces);
        let result = reading.await?;
        // The reader took a broken body for a short file, so what it made of it does not count.
        fed.map_err(|error| Error::bad_request(format!("the upload broke off ({error}); send it again")))?;
        result
    }
}

/// A body, read in the pieces in which it arrived.
struct Pieces {
    piece: Bytes,
    rest: mpsc::Receiver<Bytes>,
}

impl BufRead for Pieces {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.piece.is_empty()
            && let Some(piece) = self.rest.blocking_recv()
        {
            self.piece = piece;
        }
        Ok(&self.piece)
    }

    fn consume(&mut self, count: usize) {
        self.piece.advance(count);
    }
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
