//! A header is a Python dictionary with three fixed keys. Reading only that form, not all of Python's
//! literals, keeps the time and memory that a header can cost small.

use std::io::{BufRead, Read};

use oclave_protocol::{ElementType, Layout, quoted};
use strum::VariantArray;

use crate::{Error, invalid};

const MAGIC: &[u8] = b"\x93NUMPY";
const ZIP_MAGIC: &[u8] = b"PK";
const HEADER_BYTES: u64 = 64 << 10;
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

pub struct Header {
    pub layout: Layout,
    pub big_endian: bool,
    pub fortran_order: bool,
}

pub fn read(input: &mut dyn BufRead) -> Result<Header, Error> {
    let mut next = |length| {
        let mut bytes = Vec::new();
        input.take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    let start = next(MAGIC.len() as u64 + 2)?;
    let length = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => next(2)?,
        Some([2 | 3, 0]) => next(4)?,
        Some([major, minor]) => {
            return Err(invalid!("the .npy version is {major}.{minor}; save it as 1.0, 2.0 or 3.0"));
        }
        _ if start.starts_with(ZIP_MAGIC) => {
            return Err(invalid!("this is a zip archive, such as .npz; save one array with numpy.save"));
        }
        _ if start.is_empty() => return Err(invalid!("the file is empty")),
        _ => return Err(invalid!("this is not a .npy file; save it with numpy.save, or name its real format")),
    };
    let length = length.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low));
    if length > HEADER_BYTES {
        return Err(invalid!("the .npy header claims {length} bytes, more than the limit of {HEADER_BYTES}"));
    }
    let text = next(length)?;
    if text.is_empty() || (text.len() as u64) < length {
        return Err(invalid!("the .npy file is cut short in its header; copy it again"));
    }
    parse(String::from_utf8_lossy(&text).trim())
}

fn parse(text: &str) -> Result<Header, Error> {
    let damaged = || invalid!("the .npy header {} is damaged; save the array again", quoted(text));
    let compact = text.replace(char::is_whitespace, "").replace('"', "'");
    let after = |key| compact.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(damaged);
    let between = |key, open, close| {
        let inside = after(key)?.strip_prefix(open).and_then(|rest| rest.split_once(close));
        inside.map(|(inside, _)| inside).ok_or_else(damaged)
    };

    if after("descr")?.starts_with('[') {
        return Err(invalid!("the array has named fields; save each field as an array, or view the records as uint8"));
    }
    let (element, big_endian) = element(between("descr", '\'', '\'')?)?;
    let fortran_order = match after("fortran_order")?.split([',', '}']).next() {
        Some("True") => true,
        Some("False") => false,
        _ => return Err(damaged()),
    };
    // Python 2 wrote an L after a long integer.
    let lengths = between("shape", '(', ')')?.split_terminator(',').map(|length| length.trim_end_matches('L').parse());
    let shape = lengths.collect::<Result<_, _>>().map_err(|_| damaged())?;
    Ok(Header { layout: Layout { element, shape }, big_endian, fortran_order })
}

/// The type that a descriptor such as `<f4` names, and whether it is big-endian.
fn element(descriptor: &str) -> Result<(ElementType, bool), Error> {
    let name = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor);
    if let Some(&element) = ElementType::VARIANTS.iter().find(|&&element| code(element) == name) {
        return Ok((element, descriptor.starts_with('>')));
    }
    let contents = match name.chars().next() {
        Some('O') => "pickled Python objects",
        Some('U' | 'S') => "text",
        Some('M' | 'm') => "dates or durations",
        _ => "elements of an unsupported type",
    };
    Err(invalid!("the array holds {contents} ({}); convert it with astype, to float64 or int64", quoted(descriptor)))
}

fn code(element: ElementType) -> String {
    // NumPy's letter for a kind is the first of its name.
    format!("{}{}", &element.to_string()[..1], element.size())
}

pub fn write(Layout { element, shape }: &Layout) -> Vec<u8> {
    let order = if element.size() == 1 { '|' } else { '<' };
    let lengths = shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({lengths}{comma}), }}", code(*element));
    let start = MAGIC.len() + 4;
    let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let padded = format!("{text:0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}
