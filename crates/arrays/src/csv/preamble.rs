//! The lines above the first row of numbers are dropped, so none of them may be data with a mistake in it.

use oclave_protocol::quoted;

use super::{
    lines::Line,
    numbers::is_number,
    words::{is_missing, resembles_number},
};
use crate::{Error, invalid};

/// `cells` gives a line's cells that are not empty.
pub fn check_preamble<'a, Cells: Iterator<Item = &'a str>>(
    preamble: &[Line<'a>],
    rows: &[Line<'a>],
    cells: impl Fn(&Line<'a>) -> Cells,
) -> Result<(), Error> {
    let columns = cells(&rows[0]).count();
    let mut with_digits = 0;
    let mut topmost_suspect = None;
    for (distance, line) in preamble.iter().rev().enumerate() {
        let all = cells(line).count();
        let values = cells(line).filter(|cell| resembles_number(cell)).count();
        let words = cells(line).filter(|cell| !resembles_number(cell) && !is_missing(cell)).count();
        if all == columns && words > 0 && values == 0 && columns > 1 {
            // This is the header, and data does not stand above its header.
            break;
        }
        // Prose may mention numbers, as "Run 5 of 8" and "Rate;100" do, but it has not the table's form.
        let starts_with_word = cells(line).next().is_some_and(|cell| !resembles_number(cell));
        let prose = starts_with_word && (all < columns || (all > columns && words > values));
        // Just above a single column, a gap or "about 5" may well be its first value.
        let qualified = line.text.trim_matches('"').split_once(' ').is_some_and(|(_, rest)| is_number(rest));
        let first_value = columns == 1 && distance == 0 && (all == 0 || qualified);
        with_digits += usize::from(line.text.contains(|c: char| c.is_ascii_digit()));
        if (all > 0 && words == 0) || (values > 0 && !prose) || first_value || with_digits > rows.len() {
            topmost_suspect = Some(line);
        }
    }
    let Some(line @ Line { number, text }) = topmost_suspect else { return Ok(()) };
    let fault = quoted(cells(line).find(|cell| !is_number(cell)).unwrap_or(text.trim_matches('"')));
    let fix = format!("correct it, or set skip_rows={number} if the line is a title or header");
    Err(invalid!("line {number}: {fault} is not a number; {fix}"))
}
