//! Tables of numbers in text.

use std::io::{BufRead, Write};

use oclave_protocol::Layout;

use crate::{Error, ReadOptions, Sink, invalid, stream};

pub fn read(_: &mut dyn BufRead, _: &ReadOptions, _: &mut Sink) -> Result<Layout, Error> {
    Err(invalid!("CSV cannot be read; save the file as .npy"))
}

pub fn write(layout: &Layout, raw: &mut dyn BufRead, output: &mut dyn Write) -> Result<(), Error> {
    let elements = if let [_, .., last] = layout.shape[..] { last } else { 1 };
    let columns = elements * layout.element.parts() as u64;
    stream::transcribe(layout, raw, output, |index, number, text| {
        write!(text, "{number}{}", if (index + 1).is_multiple_of(columns) { '\n' } else { ',' })
    })
}
