//! NumPy's `.npy` files.

pub mod header;
mod transpose;

use std::{io::BufRead, path::Path};

use oclave_protocol::Layout;

use self::{header::Header, transpose::Transposer};
use crate::{Error, Sink, invalid, stream};

/// A file in Fortran order is reordered in blocks of this size, two of which are in memory.
const BLOCK_BYTES: usize = 16 << 20;

pub fn read(input: &mut dyn BufRead, scratch: &Path, sink: &mut Sink) -> Result<Layout, Error> {
    let Header { layout, big_endian, fortran_order } = header::read(input)?;
    sink.layout_of(&layout)?;
    let element = layout.element;
    let unit = if big_endian { element.size() } else { sink.unit(element) };
    let mut swapped = Vec::new();
    let mut put = |bytes: &[u8]| {
        if !big_endian {
            return sink.put(element, bytes);
        }
        bytes.chunks(stream::PIECE_BYTES).try_for_each(|piece| {
            piece.clone_into(&mut swapped);
            sink.put_big_endian(element, &mut swapped)
        })
    };

    let orders_differ = layout.elements() > 0 && layout.shape.iter().filter(|&&length| length > 1).count() > 1;
    if fortran_order && orders_differ {
        let mut transposer = Transposer::new(&layout, BLOCK_BYTES, scratch)?;
        data(input, &layout, 1, |bytes| Ok(transposer.push(bytes)?))?;
        transposer.finish(put)?;
    } else {
        data(input, &layout, unit, &mut put)?;
    }
    Ok(layout)
}

/// The bytes after the header, which must be just as many as it promises.
fn data(
    input: &mut dyn BufRead,
    layout: &Layout,
    unit: usize,
    each: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let promised = layout.bytes();
    let read = stream::pieces(input, promised, unit, each)?;
    if read < promised {
        Err(invalid!("the .npy file is cut short: {layout} takes {promised} bytes, but it has {read}; copy it again"))
    } else if !stream::at_end(input)? {
        Err(invalid!("the .npy file goes on after its {layout}; save each array in a file of its own"))
    } else {
        Ok(())
    }
}
