use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};

use oclave_protocol::{ElementType, Layout, Size};
use png::{BitDepth, Decoder, DecodingError, Transformations};

use super::SIDE_PIXELS;
use crate::{Error, Sink, invalid};

/// A small file can claim a vast image, so its pixels have a lower limit than other arrays.
const IMAGE_BYTES: u64 = 1 << 30;
/// An interlaced image is assembled in memory.
const INTERLACED_BYTES: u64 = 64 << 20;

pub fn read(input: &mut dyn BufRead, sink: &mut Sink) -> Result<Layout, Error> {
    let mut decoder = Decoder::new(Forward(input));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(refusal)?.size();
    if width.max(height) > SIDE_PIXELS {
        return Err(Error::TooLarge(format!(
            "the image is {width} by {height} pixels; the limit is {SIDE_PIXELS} a side"
        )));
    }

    let mut reader = decoder.read_info().map_err(refusal)?;
    if reader.info().animation_control.is_some() {
        return Err(invalid!("the PNG is animated; save one frame as a PNG, or all of them as .npy"));
    }
    let (color, depth) = reader.output_color_type();
    let element = if depth == BitDepth::Sixteen { ElementType::Uint16 } else { ElementType::Uint8 };
    let mut layout = Layout { element, shape: vec![height.into(), width.into()] };
    layout.shape.extend(Some(color.samples() as u64).filter(|&channels| channels > 1));
    let interlaced = reader.info().interlaced;
    let (limit, kind) = if interlaced { (INTERLACED_BYTES, "an interlaced PNG") } else { (IMAGE_BYTES, "a PNG") };
    if layout.bytes() > limit {
        let limit = Size(limit).rounded();
        return Err(Error::TooLarge(format!("{layout} is more than the limit of {limit} for {kind}; save it as .npy")));
    }
    sink.layout_of(&layout)?;

    if interlaced {
        let mut pixels = vec![0; layout.bytes() as usize];
        reader.next_frame(&mut pixels).map_err(refusal)?;
        sink.put_big_endian(element, &mut pixels)?;
    } else {
        let mut row = vec![0; (layout.bytes() / u64::from(height)) as usize];
        while reader.read_row(&mut row).map_err(refusal)?.is_some() {
            sink.put_big_endian(element, &mut row)?;
        }
    }
    reader.finish().map_err(refusal)?;
    Ok(layout)
}

fn refusal(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(error) if error.kind() != ErrorKind::UnexpectedEof => error.into(),
        DecodingError::IoError(_) => invalid!("the PNG is cut short; copy it again"),
        DecodingError::LimitsExceeded => Error::TooLarge("the PNG's metadata is too large; save it without".to_owned()),
        error => invalid!("this is not a sound PNG file: {error}"),
    }
}

/// The decoder's signature asks for `Seek`, which it never uses and an upload cannot offer.
struct Forward<'a>(&'a mut dyn BufRead);

impl Read for Forward<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Forward<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.0.consume(length);
    }
}

impl Seek for Forward<'_> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(ErrorKind::Unsupported.into())
    }
}
