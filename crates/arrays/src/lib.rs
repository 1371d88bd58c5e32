//! Converts between files and the form in which Oclave stores an array: a [`Layout`] and its
//! little-endian bytes in C order. Everything here blocks, streams, and holds a bounded amount of memory.

mod csv;
mod error;
mod image;
mod json;
mod npy;
mod options;
mod raw;
mod stream;

use std::{
    io::{BufRead, Seek, Write},
    path::Path,
};

use oclave_protocol::{Layout, Size, api::Format, limits};

pub use self::{
    error::Error,
    options::{Decimal, ReadOptions, Separator},
};
use self::{error::invalid, stream::Sink};

/// Writes the stored form of the file `input` to `raw`, whose contents mean nothing after an error.
/// `scratch` is a folder for anonymous temporary files.
pub fn read(
    mut input: impl BufRead,
    options: &ReadOptions,
    scratch: &Path,
    raw: &mut impl Write,
) -> Result<Layout, Error> {
    let sink = &mut Sink::new(options, raw)?;
    let found = match options.format {
        Format::Npy => npy::read(&mut input, scratch, sink),
        Format::Csv => csv::read(&mut input, options, sink),
        Format::Png => image::read(&mut input, sink),
        Format::Raw => raw::read(&mut input, options, sink),
        Format::Json => json::read(&mut input, options, sink),
    };
    sink.layout_of(&found?)
}

/// Refuses a file whose size alone shows that its array is past the limit, so that nobody need read it.
pub fn check_size(format: Format, file_bytes: u64) -> Result<(), Error> {
    const NPY_HEADER_ROOM: u64 = 1 << 20;
    let array_bytes = match format {
        Format::Raw => file_bytes,
        Format::Npy => file_bytes.saturating_sub(NPY_HEADER_ROOM),
        Format::Csv | Format::Png | Format::Json => 0,
    };
    if array_bytes > limits::ARRAY_BYTES {
        let (size, limit) = (Size(file_bytes).rounded(), Size(limits::ARRAY_BYTES).rounded());
        return Err(Error::TooLarge(format!("the file has {size}, more than an array's limit of {limit}; split it")));
    }
    Ok(())
}

/// Says whether [`write`] would refuse, so that a server knows before it starts a response.
pub fn check_writable(layout: &Layout, format: Format) -> Result<(), Error> {
    layout.check().map_err(Error::TooLarge)?;
    if format == Format::Png { image::check_writable(layout) } else { Ok(()) }
}

/// Writes the array whose bytes come next in `raw` as a file. Only a PNG that is scaled seeks.
pub fn write(
    layout: &Layout,
    mut raw: impl BufRead + Seek,
    format: Format,
    output: &mut impl Write,
) -> Result<(), Error> {
    check_writable(layout, format)?;
    match format {
        Format::Npy | Format::Raw => {
            output.write_all(&prefix(layout, format).unwrap_or_default())?;
            stream::stored(&mut raw, layout, 1, |bytes| Ok(output.write_all(bytes)?))
        }
        Format::Csv => csv::write(layout, &mut raw, output),
        Format::Png => image::write(layout, &mut raw, output),
        Format::Json => json::write(layout, &mut raw, output),
    }
}

/// For the formats whose file is a prefix and then the stored bytes untouched, that prefix.
pub fn prefix(layout: &Layout, format: Format) -> Option<Vec<u8>> {
    match format {
        Format::Npy => Some(npy::header::write(layout)),
        Format::Raw => Some(Vec::new()),
        Format::Csv | Format::Png | Format::Json => None,
    }
}

pub fn media_type(format: Format) -> &'static str {
    match format {
        Format::Npy | Format::Raw => "application/octet-stream",
        Format::Csv => "text/csv",
        Format::Png => "image/png",
        Format::Json => "application/json",
    }
}

/// The format that a file's extension stands for, in any letter case.
pub fn format_of(file_name: &str) -> Option<Format> {
    match Path::new(file_name).extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "tsv" | "txt" => Some(Format::Csv),
        "bin" => Some(Format::Raw),
        extension => extension.parse().ok(),
    }
}
