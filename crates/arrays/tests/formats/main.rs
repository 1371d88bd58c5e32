//! Files go in and out through the public functions. NumPy and Pillow wrote the fixtures, except the
//! interlaced image, which Pillow can only read.

mod binary;
mod csv;
mod image;
mod round_trips;

use std::io::{BufReader, Cursor};

use oclave_arrays::{Error, ReadOptions};
use oclave_protocol::{ElementType, Layout, Number, api::Format};

#[derive(Clone, Debug, PartialEq)]
struct Array {
    layout: Layout,
    bytes: Vec<u8>,
}

impl Array {
    fn new(element: ElementType, shape: &[u64], values: &[f64]) -> Self {
        let mut bytes = Vec::new();
        values.iter().for_each(|&value| element.encode(Number::Double(value), &mut bytes).unwrap());
        Self { layout: Layout { element, shape: shape.to_vec() }, bytes }
    }

    /// The file arrives in slices of a size that cuts through elements and line ends.
    fn read(file: &[u8], options: &ReadOptions) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let layout =
            oclave_arrays::read(BufReader::with_capacity(37, file), options, &std::env::temp_dir(), &mut bytes)?;
        assert_eq!(layout.bytes(), bytes.len() as u64);
        Ok(Self { layout, bytes })
    }

    fn write(&self, format: Format) -> Result<Vec<u8>, Error> {
        let mut file = Vec::new();
        let raw = BufReader::with_capacity(37, Cursor::new(&self.bytes));
        oclave_arrays::write(&self.layout, raw, format, &mut file).map(|()| file)
    }
}

/// Options as a query would give them: `type=int8 shape=[2,3]`.
fn options(format: Format, settings: &str) -> ReadOptions {
    let fields = settings.split_whitespace().map(|setting| {
        let (name, value) = setting.split_once('=').unwrap();
        (name, serde_json::from_str(value).unwrap_or(serde_json::Value::from(value)))
    });
    ReadOptions { format, ..serde_json::from_value(fields.collect()).unwrap() }
}

/// A file's layout and values, or why it is refused.
fn outcome(format: Format, file: impl AsRef<[u8]>, settings: &str) -> String {
    match Array::read(file.as_ref(), &options(format, settings)) {
        Ok(Array { layout, bytes }) => {
            layout.element.decode(&bytes).fold(format!("{layout}:"), |text, number| format!("{text} {number}"))
        }
        Err(Error::Invalid(message)) => format!("invalid: {message}"),
        Err(Error::TooLarge(message)) => format!("too large: {message}"),
        Err(Error::Io(error)) => panic!("{error}"),
    }
}

/// Each row is a file, its options and its [`outcome`], in which `…` stands for any text.
#[track_caller]
fn check<File: AsRef<[u8]>>(format: Format, table: &[(File, &str, &str)]) {
    let failures = table.iter().filter_map(|(file, settings, expected)| {
        let actual = outcome(format, file, settings);
        let mut parts = expected.split('…');
        let after_first = actual.strip_prefix(parts.next()?);
        let rest = after_first.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
        let matches = rest.is_some_and(|rest| rest.is_empty() || expected.ends_with('…'));
        let shown = oclave_protocol::quoted(&String::from_utf8_lossy(file.as_ref()));
        (!matches).then(|| format!("{shown} {settings}\n  expected {expected}\n     found {actual}\n"))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "\n{failures}");
}
