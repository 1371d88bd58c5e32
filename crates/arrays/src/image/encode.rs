use std::{
    io::{self, BufRead, Seek, SeekFrom, Write},
    ops::RangeInclusive,
};

use oclave_protocol::{ElementType, Layout};
use png::{BitDepth, ColorType, Compression, Encoder, EncodingError};

use super::SIDE_PIXELS;
use crate::{Error, invalid, stream};

pub fn check_writable(layout: &Layout) -> Result<(), Error> {
    picture(layout).map(drop)
}

pub fn write(layout: &Layout, raw: &mut (impl BufRead + Seek), output: &mut dyn Write) -> Result<(), Error> {
    let (width, height, color) = picture(layout)?;
    let wide = layout.element == ElementType::Uint16;
    let (black, white) = match levels(layout.element) {
        Some(levels) => levels,
        None => finite_range(layout, raw)?,
    }
    .into_inner();
    // Halved, so that the distance between any two floats is finite.
    let span = white / 2.0 - black / 2.0;

    let mut encoder = Encoder::new(output, width, height);
    encoder.set_color(color);
    encoder.set_depth(if wide { BitDepth::Sixteen } else { BitDepth::Eight });
    encoder.set_compression(Compression::Fast);
    let mut file = encoder.write_header().map_err(failure)?;
    let mut pixels = file.stream_writer_with_size(stream::PIECE_BYTES).map_err(failure)?;
    if layout.element == ElementType::Uint8 {
        stream::stored(raw, layout, 1, |bytes| Ok(pixels.write_all(bytes)?))?;
    } else {
        stream::transcribe(layout, raw, &mut pixels, |_, number, samples| {
            if wide {
                samples.extend((number.real() as u16).to_be_bytes());
            } else {
                // The cast makes NaN black and each infinity the nearer end.
                samples.push(((number.real() / 2.0 - black / 2.0) / span * 255.0 + 0.5) as u8);
            }
            Ok(())
        })?;
    }
    pixels.finish().map_err(failure)?;
    file.finish().map_err(failure)
}

/// The width, height and channels of an array's image.
fn picture(layout: &Layout) -> Result<(u32, u32, ColorType), Error> {
    let refuse = |reason: &str| invalid!("{layout} cannot be a PNG: {reason}; choose another format");
    let (height, width, color) = match layout.shape[..] {
        _ if layout.element.parts() > 1 => return Err(refuse("its elements are complex")),
        [height, width] | [height, width, 1] => (height, width, ColorType::Grayscale),
        [height, width, 3] => (height, width, ColorType::Rgb),
        [_, _, 2 | 4] if levels(layout.element).is_none() => {
            return Err(refuse("an alpha channel needs uint8, uint16 or bool"));
        }
        [height, width, 2] => (height, width, ColorType::GrayscaleAlpha),
        [height, width, 4] => (height, width, ColorType::Rgba),
        _ => return Err(refuse("an image is [height, width], or [height, width, 1 to 4 channels]")),
    };
    let side = |length: u64| {
        let side = length.try_into().ok().filter(|side| (1..=SIDE_PIXELS).contains(side));
        side.ok_or_else(|| refuse(&format!("a side has 1 to {SIDE_PIXELS} pixels")))
    };
    Ok((side(width)?, side(height)?, color))
}

/// Black and white, for the types that are pixels already.
fn levels(element: ElementType) -> Option<RangeInclusive<f64>> {
    match element {
        ElementType::Bool => Some(0.0..=1.0),
        ElementType::Uint8 => Some(0.0..=u8::MAX.into()),
        ElementType::Uint16 => Some(0.0..=u16::MAX.into()),
        _ => None,
    }
}

/// The least and greatest finite values. Leaves `raw` where it was.
fn finite_range(layout: &Layout, raw: &mut (impl BufRead + Seek)) -> Result<RangeInclusive<f64>, Error> {
    let start = raw.stream_position()?;
    let (mut least, mut greatest) = (f64::MAX, f64::MIN);
    stream::stored(raw, layout, layout.element.size(), |bytes| {
        for value in layout.element.decode(bytes).map(|number| number.real()).filter(|value| value.is_finite()) {
            (least, greatest) = (least.min(value), greatest.max(value));
        }
        Ok(())
    })?;
    raw.seek(SeekFrom::Start(start))?;
    Ok(least..=greatest.max(least))
}

fn failure(error: EncodingError) -> Error {
    match error {
        EncodingError::IoError(error) => error.into(),
        error => io::Error::other(error).into(),
    }
}
