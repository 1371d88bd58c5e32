//! Tables of numbers in text. The first lines decide how the file is written, and every line must then agree.

mod cells;
mod columns;
mod lines;
mod numbers;
mod preamble;
mod survey;
mod words;

use std::io::{BufRead, Write};

use oclave_protocol::{ElementType, Layout};

use self::{
    columns::Columns,
    lines::{Line, Lines},
    numbers::Numbers,
    survey::Survey,
};
use crate::{Error, ReadOptions, Sink, invalid, stream};

pub fn read(input: &mut dyn BufRead, options: &ReadOptions, sink: &mut Sink) -> Result<Layout, Error> {
    let mut lines = Lines::new(input, options.skip_rows.unwrap_or(0));
    let sample = survey::sample(&mut lines)?;
    let survey = Survey::of(&sample, options)?;
    let mut columns = Columns::new(&survey, options)?;
    let mut numbers = Numbers::new(&survey, options);
    let (element, width) = (numbers.element, columns.count());
    let layout = |rows| {
        let shape = if rows == 1 { vec![width] } else { vec![rows, width] };
        let mut layout = Layout::of_parts(element, shape).map_err(|message| invalid!("{message}"))?;
        layout.shape.truncate(if width == 1 { 1 } else { 2 });
        Ok(layout)
    };
    layout(1)?;

    let (mut rows, mut bytes) = (0, Vec::new());
    let mut row = |line: Line| {
        rows += u64::from(columns.read(line, |cell| numbers.append(cell, &mut bytes))?);
        if bytes.len() >= stream::PIECE_BYTES {
            layout(rows)?.check().map_err(Error::TooLarge)?;
            sink.put(element, &bytes)?;
            bytes.clear();
        }
        Ok::<_, Error>(())
    };
    survey.rows.iter().copied().try_for_each(&mut row)?;
    while let Some(line) = lines.next()? {
        row(line)?;
    }
    sink.put(element, &bytes)?;
    layout(rows)
}

/// The last axis runs along a line, unless it is the only one.
pub fn write(layout: &Layout, raw: &mut dyn BufRead, output: &mut dyn Write) -> Result<(), Error> {
    let elements = if let [_, .., last] = layout.shape[..] { last } else { 1 };
    let columns = elements * layout.element.parts() as u64;
    let floats = matches!(layout.element.part(), ElementType::Float16 | ElementType::Float32 | ElementType::Float64);
    let mut point_shown = columns > 1 || !floats;
    stream::transcribe(layout, raw, output, |index, number, text| {
        let start = text.len();
        write!(text, "{number}")?;
        // A zero more settles the two things that `read` would ask about: a lone `1.234`, and pandas' header.
        if !point_shown && text[start..].contains(&b'.') {
            point_shown = true;
            text.extend(numbers::is_ambiguous(&String::from_utf8_lossy(&text[start..])).then_some(b'0'));
        } else if index == 1 && floats && text == b"0,1" {
            text.extend(b".0");
        }
        text.push(if (index + 1).is_multiple_of(columns) { b'\n' } else { b',' });
        Ok(())
    })
}
