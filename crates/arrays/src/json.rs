//! `{"type", "shape", "values"}`, or bare nested lists.

use std::io::{BufRead, Read, Write};

use oclave_protocol::{ElementType, Invalid, Layout, Size, from_json, limits, spec::Values};
use serde::Deserialize;

use crate::{Error, ReadOptions, Sink, invalid, stream};

/// The whole document is held in memory, as the values inside a job are.
const DOCUMENT_BYTES: u64 = limits::JOB_BYTES as u64;

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "type")]
    element: Option<ElementType>,
    shape: Option<Vec<u64>>,
    values: Values,
}

pub fn read(input: &mut dyn BufRead, options: &ReadOptions, sink: &mut Sink) -> Result<Layout, Error> {
    let mut text = Vec::new();
    if input.take(DOCUMENT_BYTES + 1).read_to_end(&mut text)? as u64 > DOCUMENT_BYTES {
        let limit = Size(DOCUMENT_BYTES).rounded();
        return Err(Error::TooLarge(format!("the JSON is larger than the limit of {limit}; save it as .npy or CSV")));
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let (layout, bytes) = parse(text, options).map_err(|error| invalid!("{error}"))?;
    sink.layout_of(&layout)?;
    sink.put(layout.element, &bytes)?;
    Ok(layout)
}

fn parse(text: &[u8], options: &ReadOptions) -> Result<(Layout, Vec<u8>), Invalid> {
    let (field, document) = match text.trim_ascii_start() {
        [b'{', ..] => ("values", from_json(text)?),
        _ => ("", Document { element: None, shape: None, values: from_json(text)? }),
    };
    let element = document.element.or(options.element).unwrap_or(ElementType::Float64);
    let (found, bytes) = document.values.encode(field, element)?;
    let layout = document.shape.map_or_else(|| found.clone(), |shape| Layout { element, shape });
    let (wanted, given) = (layout.elements(), found.elements());
    if wanted != given {
        return Err(Invalid::new("shape", format!("{:?} has {wanted} elements, but values has {given}", layout.shape)));
    }
    Ok((layout, bytes))
}

pub fn write(layout: &Layout, raw: &mut dyn BufRead, output: &mut dyn Write) -> Result<(), Error> {
    let Layout { element, shape } = layout;
    output.write_all(format!(r#"{{"type": "{element}", "shape": {shape:?}, "values": ["#).as_bytes())?;
    stream::transcribe(layout, raw, output, |index, number, text| {
        text.extend((index > 0).then_some(b','));
        Ok(serde_json::to_writer(text, &number)?)
    })?;
    Ok(output.write_all(b"]}\n")?)
}
