//! Finds, in a file's first lines, what separates its columns and where its numbers start.

use oclave_protocol::quoted;
use strum::VariantArray;

use super::{
    lines::{Line, Lines},
    numbers::is_number,
    preamble::check_preamble,
};
use crate::{Decimal, Error, ReadOptions, Separator, invalid};

const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 256 << 10;
/// However wide a table is, this many rows are seen: its title, its header and some of its numbers.
const LEAST_LINES: usize = 3;
/// Enough of a row to tell its separator.
const SAMPLE_CELLS: usize = 256;

pub struct Survey<'a> {
    pub separator: Separator,
    /// The line that names the columns.
    pub header: Option<Line<'a>>,
    /// The sample from its first row of numbers on; never empty.
    pub rows: Vec<Line<'a>>,
}

pub fn sample(lines: &mut Lines) -> Result<Vec<(u64, String)>, Error> {
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while (sample.len() < LEAST_LINES || (sample.len() < SAMPLE_LINES && bytes < SAMPLE_BYTES))
        && let Some(Line { number, text }) = lines.next()?
    {
        bytes += text.len();
        sample.push((number, text.to_owned()));
    }
    Ok(sample)
}

impl<'a> Survey<'a> {
    pub fn of(sample: &'a [(u64, String)], options: &ReadOptions) -> Result<Self, Error> {
        let mut lines: Vec<_> = sample.iter().map(|(number, text)| Line { number: *number, text }).collect();
        let stated = options.separator.or_else(|| declared_separator(lines.first()?.text));
        let skip = options.skip_columns.unwrap_or(0);
        let separator = stated.unwrap_or_else(|| likeliest_separator(&lines, options.decimal, skip));
        let cells = |line: &Line<'a>| separator.cells(line.text).skip(skip).filter(|cell| !cell.is_empty());
        lines.retain(|line| !is_empty_row(separator, line.text));

        // pandas heads an index and unnamed columns with `,0,1,2`.
        let indexed = lines.last().is_some_and(|line| separator.cells(line.text).next() != Some(""));
        let counts_columns = |line: &Line| {
            let mut names = separator.cells(line.text);
            indexed && names.next() == Some("") && names.clone().next().is_some() && counts_from(0, names)
        };
        let has_data = |line: &Line<'a>| cells(line).any(is_number) && !counts_columns(line);
        let is_data = |line: &Line<'a>| has_data(line) && cells(line).all(is_number);
        // Failing a row of numbers, the first that has any will say what is wrong with the rest of it.
        let first = lines.iter().position(is_data).or_else(|| lines.iter().position(has_data));
        let rows = lines.split_off(first.ok_or_else(|| no_numbers(&lines))?);
        let header = lines.last().copied().filter(|line| {
            // A spreadsheet pads a title to the table's width; a header names several columns.
            let mut names = separator.cells(line.text);
            names.clone().filter(|name| !name.is_empty()).count() > 1 || names.nth(2).is_none()
        });
        let survey = Self { separator, header, rows };

        if header.is_none_or(|header| !counts_columns(&header)) {
            check_preamble(&lines, &survey.rows, cells)?;
        }
        if stated.is_none() {
            survey.check_split(options.decimal)?;
        }
        if options.skip_rows.is_none() && lines.is_empty() {
            survey.check_first_row()?;
        }
        Ok(survey)
    }

    /// `1,05` and `1 000` can each be one number or two. They count as two unless something speaks against it.
    fn check_split(&self, decimal: Option<Decimal>) -> Result<(), Error> {
        let Self { separator, header, rows } = self;
        let comma = *separator == Separator::Comma && decimal.is_none();
        if !(comma || *separator == Separator::Space) || !rows.iter().all(|row| is_number(row.text)) {
            return Ok(());
        }
        let padded = |cell: &str| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let one_name = header.is_some_and(|header| separator.cells(header.text).count() == 1);
        let doubtful =
            |row: &&Line| one_name || row.text.starts_with("-0,") || separator.cells(row.text).skip(1).any(padded);
        let Some(Line { number, text }) = rows.iter().find(doubtful) else { return Ok(()) };
        let fix = format!("set separator=none for one column or separator={separator} for more");
        Err(invalid!("line {number}: {} may be one number or several; {fix}", quoted(text)))
    }

    /// pandas heads unnamed columns `0,1,2`, and writes every float below with a point.
    fn check_first_row(&self) -> Result<(), Error> {
        let [first, second, ..] = self.rows[..] else { return Ok(()) };
        let (names, mut below) = (self.separator.cells(first.text), self.separator.cells(second.text));
        if names.clone().count() > 1 && counts_from(0, names) && below.all(|cell| cell.contains('.')) {
            let Line { number, text } = first;
            let fix = format!("set skip_rows={number} if it does, or skip_rows={} if it is data", number - 1);
            return Err(invalid!("line {number}: {} may number the columns; {fix}", quoted(text)));
        }
        Ok(())
    }
}

/// Excel's `sep=;`.
fn declared_separator(line: &str) -> Option<Separator> {
    let (key, mark) = line.trim_matches('"').split_once('=')?;
    let declared = Separator::VARIANTS.iter().find(|separator| separator.byte().as_slice() == mark.as_bytes());
    declared.copied().filter(|_| key.eq_ignore_ascii_case("sep") && !mark.is_empty())
}

/// The separator that leaves the most rows of nothing but numbers, and then the most numbers.
fn likeliest_separator(lines: &[Line], decimal: Option<Decimal>, skip: usize) -> Separator {
    let score = |separator: &Separator| {
        let (mut rows, mut in_rows, mut anywhere) = (0, 0, 0);
        for line in lines {
            let cells = separator.cells(line.text).skip(skip).take(SAMPLE_CELLS).filter(|cell| !cell.is_empty());
            let (all, numbers) =
                cells.fold((0, 0), |(all, numbers), cell| (all + 1, numbers + usize::from(is_number(cell))));
            anywhere += numbers;
            if numbers == all && numbers > 0 {
                rows += 1;
                in_rows += numbers;
            }
        }
        (rows, if rows > 0 { in_rows } else { anywhere })
    };
    // Beside decimal commas, a comma separates only what is quoted.
    let quotes = || lines.iter().any(|line| line.text.contains("\",") || line.text.contains(",\""));
    let possible =
        |&separator: &Separator| separator != Separator::Comma || decimal != Some(Decimal::Comma) || quotes();
    // Reversed, so that the first of equals wins.
    Separator::VARIANTS.iter().copied().filter(possible).rev().max_by_key(score).unwrap_or(Separator::None)
}

/// A lone `""` is not one: that is how pandas writes a missing value in a single column.
pub fn is_empty_row(separator: Separator, line: &str) -> bool {
    separator.cells(line).all(str::is_empty) && line != "\"\""
}

pub fn counts_from<'a>(start: u64, cells: impl Iterator<Item = &'a str>) -> bool {
    cells.zip(start..).all(|(cell, count)| cell.parse() == Ok(count))
}

fn no_numbers(lines: &[Line]) -> Error {
    match lines.iter().find(|line| line.text.contains(|c: char| c.is_ascii_digit())).or(lines.last()) {
        _ if lines.iter().any(|line| line.text.contains('\0')) => {
            invalid!("the file is binary or UTF-16; save it as UTF-8 CSV, or name its real format")
        }
        Some(Line { number, text }) => {
            let fix = format!("write plain numbers, or set skip_rows if they start below line {SAMPLE_LINES}");
            invalid!("the file has no row of numbers, and line {number} is {}; {fix}", quoted(text))
        }
        None => invalid!("the file has no numbers"),
    }
}
