//! Bytes that are in the stored form already.

use std::io::BufRead;

use oclave_protocol::{ElementType, Layout, limits};

use crate::{Error, ReadOptions, Sink, invalid, stream};

pub fn read(input: &mut dyn BufRead, options: &ReadOptions, sink: &mut Sink) -> Result<Layout, Error> {
    let element = options.element.unwrap_or(ElementType::Uint8);
    let size = element.size() as u64;
    // One element past the limit is enough for the layout to be refused.
    let bytes = stream::pieces(input, limits::ARRAY_BYTES + size, 1, |bytes| sink.put(element, bytes))?;
    if !bytes.is_multiple_of(size) {
        return Err(invalid!("{bytes} bytes are not a whole number of {element} elements, which have {size} each"));
    }
    Ok(Layout { element, shape: vec![bytes / size] })
}
