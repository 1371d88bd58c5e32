use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Cursor, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use axum::{
    body::Body,
    http::header,
    response::{AppendHeaders, IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use oclave_protocol::{ArrayId, Layout, api::Format};
use tokio::{runtime::Handle, sync::mpsc, task::spawn_blocking};
use tokio_stream::wrappers::ReceiverStream;

use super::{Arrays, Stored, missing};
use crate::{Caller, Error, Result, limits};

/// Large enough to pay for the trip to a blocking thread, and small enough to stay in the processor's cache.
const PIECE_BYTES: usize = 512 << 10;
const HEAD_BYTES: u64 = 16 << 20;

/// An array on its way out, as a file.
pub struct Download {
    format: Format,
    length: Option<u64>,
    pieces: Pieces,
}

type Pieces = BoxStream<'static, io::Result<Bytes>>;

enum Source {
    Memory(Bytes),
    File(File),
}

impl Arrays {
    pub async fn download(&self, caller: &Caller, id: ArrayId, format: Format) -> Result<Download> {
        let stored = self.visible(caller, id).await?;
        let (layout, bytes) = (stored.array.layout.clone(), stored.array.bytes);
        oclave_arrays::check_writable(&layout, format).map_err(|error| Error::invalid("format", error))?;
        let source = self.source(stored).await?;
        Ok(match oclave_arrays::prefix(&layout, format) {
            Some(prefix) => {
                let length = Some(prefix.len() as u64 + bytes);
                Download {
                    format,
                    length,
                    pieces: stream::iter([Ok(prefix.into())]).chain(source.read(0..bytes)).boxed(),
                }
            }
            None => Download { format, length: None, pieces: self.convert(source, layout, format).await? },
        })
    }

    /// The first raw bytes, up to 16 MiB.
    pub async fn head(&self, caller: &Caller, id: ArrayId, bytes: u64) -> Result<Bytes> {
        let stored = self.visible(caller, id).await?;
        let range = 0..bytes.min(stored.array.bytes).min(HEAD_BYTES);
        let pieces: Vec<_> = self.raw(stored, range).await?.pieces.try_collect().await?;
        Ok(pieces.concat().into())
    }

    pub(crate) async fn raw(&self, stored: Stored, range: Range<u64>) -> Result<Download> {
        let length = Some(range.end - range.start);
        Ok(Download { format: Format::Raw, length, pieces: self.source(stored).await?.read(range) })
    }

    async fn source(&self, Stored { array, data, .. }: Stored) -> Result<Source> {
        if let Some(data) = data {
            return Ok(Source::Memory(data));
        }
        match tokio::fs::File::open(self.files.path(array.id)).await {
            Ok(file) => Ok(Source::File(file.into_std().await)),
            Err(_) if self.find(&[array.id]).await?.is_empty() => Err(missing(array.id)),
            Err(error) => Err(Error::internal(format_args!("cannot read the file of array {}: {error}", array.id))),
        }
    }

    async fn convert(&self, source: Source, layout: Layout, format: Format) -> Result<Pieces> {
        let turn = self.transfer().await?;
        let (sender, pieces) = mpsc::channel(2);
        let writing = spawn_blocking(move || {
            let _turn = turn;
            let output = &mut BufWriter::with_capacity(PIECE_BYTES, Outlet(sender));
            match source {
                Source::Memory(data) => oclave_arrays::write(&layout, Cursor::new(data), format, output),
                Source::File(file) => {
                    oclave_arrays::write(&layout, BufReader::with_capacity(PIECE_BYTES, file), format, output)
                }
            }
            .map_err(io::Error::other)?;
            output.flush()
        });
        // A failure must break the response off, or a short file would pass for the whole.
        let end = stream::once(async { writing.await?.map(|()| Bytes::new()) });
        Ok(ReceiverStream::new(pieces).map(Ok).chain(end).boxed())
    }
}

impl Source {
    /// Holds no thread while the receiver is slow.
    fn read(self, range: Range<u64>) -> Pieces {
        let next = |(mut file, range): (File, Range<u64>)| {
            let length = (range.end - range.start).min(PIECE_BYTES as u64);
            let mut piece = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            if (&file).take(length).read_to_end(&mut piece)? as u64 != length {
                return Err(io::Error::other("an array's file is shorter than its row says"));
            }
            Ok((length > 0).then(|| (piece.into(), (file, range.start + length..range.end))))
        };
        match self {
            Self::Memory(data) => stream::iter([Ok(data.slice(range.start as usize..range.end as usize))]).boxed(),
            Self::File(file) => {
                stream::try_unfold((file, range), move |rest| async move { spawn_blocking(move || next(rest)).await? })
                    .boxed()
            }
        }
    }
}

/// Hands a blocking writer's bytes to a response, and gives up on a receiver that stalls.
struct Outlet(mpsc::Sender<Bytes>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.send_timeout(Bytes::copy_from_slice(bytes), limits::STALL_TIME);
        Handle::current().block_on(sent).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let length = AppendHeaders(self.length.map(|length| (header::CONTENT_LENGTH, length)));
        let pieces = self.pieces.try_filter(|piece| std::future::ready(!piece.is_empty()));
        ([(header::CONTENT_TYPE, oclave_arrays::media_type(self.format))], length, Body::from_stream(pieces))
            .into_response()
    }
}
