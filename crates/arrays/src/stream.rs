//! The two ends that all formats share: taking elements from a reader, and handing them to a writer.

use std::io::{self, BufRead, ErrorKind, Write};

use oclave_protocol::{ElementType, Layout, Number};

use crate::{Error, ReadOptions, invalid};

/// How much is converted at a time: a multiple of every element's size that stays in the processor's cache.
pub const PIECE_BYTES: usize = 64 << 10;

/// Turns a file's elements into what the options ask for.
pub struct Sink<'a> {
    options: &'a ReadOptions,
    raw: &'a mut dyn Write,
    elements: u64,
    converted: Vec<u8>,
}

impl<'a> Sink<'a> {
    pub fn new(options: &'a ReadOptions, raw: &'a mut dyn Write) -> Result<Self, Error> {
        if let Some(shape) = options.shape.clone() {
            Layout { element: options.element.unwrap_or(ElementType::Uint8), shape }
                .check()
                .map_err(Error::TooLarge)?;
        }
        Ok(Self { options, raw, elements: 0, converted: Vec::new() })
    }

    /// What becomes of an array found in a file. Formats that know theirs early ask before they read on.
    pub fn layout_of(&self, found: &Layout) -> Result<Layout, Error> {
        found.check().map_err(Error::TooLarge)?;
        let element = self.options.element.unwrap_or(found.element);
        found.element.convert(&[], element, &mut Vec::new()).map_err(|error| invalid!("{error}"))?;
        let layout = Layout { element, shape: self.options.shape.as_ref().unwrap_or(&found.shape).clone() };
        let (wanted, given) = (layout.elements(), found.elements());
        if wanted != given {
            return Err(invalid!(
                "the shape {:?} has {wanted} elements, but the file has {given}: {found}",
                layout.shape
            ));
        }
        layout.check().map_err(Error::TooLarge)?;
        Ok(layout)
    }

    /// [`Self::put`] takes multiples of this many bytes.
    pub fn unit(&self, from: ElementType) -> usize {
        if self.conversion(from).is_some() { from.size() } else { 1 }
    }

    pub fn put(&mut self, from: ElementType, bytes: &[u8]) -> Result<(), Error> {
        let Some(to) = self.conversion(from) else { return Ok(self.raw.write_all(bytes)?) };
        for piece in bytes.chunks(PIECE_BYTES) {
            self.converted.clear();
            let converted = from.convert(piece, to, &mut self.converted);
            converted.map_err(|error| invalid!("{}; choose a type that holds it", error.after(self.elements)))?;
            self.elements += (piece.len() / from.size()) as u64;
            self.raw.write_all(&self.converted)?;
        }
        Ok(())
    }

    /// Reverses each number's bytes, in place, before it is put.
    pub fn put_big_endian(&mut self, from: ElementType, bytes: &mut [u8]) -> Result<(), Error> {
        fn reverse<const SIZE: usize>(bytes: &mut [u8]) {
            bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|number| number.reverse());
        }
        match from.part().size() {
            2 => reverse::<2>(bytes),
            4 => reverse::<4>(bytes),
            8 => reverse::<8>(bytes),
            _ => {}
        }
        self.put(from, bytes)
    }

    fn conversion(&self, from: ElementType) -> Option<ElementType> {
        self.options.element.filter(|&to| to != from)
    }
}

/// Hands `each` the reader's own slices, cut to multiples of `unit`, until `limit` bytes or the end.
/// Returns how many bytes there were.
pub fn pieces(
    input: &mut dyn BufRead,
    limit: u64,
    unit: usize,
    mut each: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<u64, Error> {
    let mut read = 0;
    // An element that lies across two of the reader's slices.
    let mut straddling = Vec::with_capacity(unit);
    while read < limit {
        let available = match input.fill_buf() {
            Ok([]) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            available => available?,
        };
        let mut length = (available.len() as u64).min(limit - read) as usize;
        if straddling.is_empty() && length >= unit {
            length -= length % unit;
            each(&available[..length])?;
        } else {
            length = length.min(unit - straddling.len());
            straddling.extend_from_slice(&available[..length]);
            if straddling.len() == unit {
                each(&straddling)?;
                straddling.clear();
            }
        }
        input.consume(length);
        read += length as u64;
    }
    Ok(read)
}

/// Whether nothing is left to read.
pub fn at_end(input: &mut dyn BufRead) -> Result<bool, Error> {
    Ok(pieces(input, 1, 1, |_| Ok(()))? == 0)
}

/// [`pieces`] of a stored array, which must all be there.
pub fn stored(
    raw: &mut dyn BufRead,
    layout: &Layout,
    unit: usize,
    each: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    match pieces(raw, layout.bytes(), unit, each)? {
        read if read == layout.bytes() => Ok(()),
        read => {
            Err(io::Error::new(ErrorKind::UnexpectedEof, format!("the stored {layout} has only {read} bytes")).into())
        }
    }
}

/// Writes what `each` appends for every number of a stored array, which it is given with its index.
pub fn transcribe(
    layout: &Layout,
    raw: &mut dyn BufRead,
    output: &mut dyn Write,
    mut each: impl FnMut(u64, Number, &mut Vec<u8>) -> io::Result<()>,
) -> Result<(), Error> {
    let mut indices = 0..;
    let mut pending = Vec::new();
    stored(raw, layout, layout.element.size(), |bytes| {
        for (number, index) in layout.element.decode(bytes).zip(&mut indices) {
            each(index, number, &mut pending)?;
            if pending.len() >= PIECE_BYTES {
                output.write_all(&pending)?;
                pending.clear();
            }
        }
        Ok(())
    })?;
    Ok(output.write_all(&pending)?)
}
