//! Reads a cell as a number.

use oclave_protocol::{ElementType, Number, quoted};

use super::{survey::Survey, words};
use crate::{Decimal, ReadOptions, Separator};

pub struct Numbers {
    pub element: ElementType,
    /// The user chose no type, and so did not agree to rounded integers.
    by_default: bool,
    /// Unknown until a cell shows it.
    decimal: Option<Decimal>,
    /// Programs that separate by commas or spaces write `1.234` only for a fraction.
    point_is_usual: bool,
    plain: String,
}

impl Numbers {
    pub fn new(survey: &Survey, options: &ReadOptions) -> Self {
        let mut cells = survey.rows.iter().flat_map(|row| survey.separator.cells(row.text));
        Self {
            element: options.element.unwrap_or(ElementType::Float64),
            by_default: options.element.is_none(),
            decimal: options.decimal.or_else(|| cells.find_map(shown_decimal)),
            point_is_usual: matches!(survey.separator, Separator::Comma | Separator::Space),
            plain: String::new(),
        }
    }

    /// Appends a cell's value as one part of an element, or says what is wrong with it.
    pub fn append(&mut self, cell: &str, bytes: &mut Vec<u8>) -> Result<(), String> {
        let is_plain = self.decimal == Some(Decimal::Point) || !cell.bytes().any(|byte| matches!(byte, b'.' | b','));
        let (text, value) = match is_plain.then(|| parse(cell, self.element)).flatten() {
            Some(value) => (cell, value),
            None => {
                let decimal = self.decimal_for(cell)?;
                let value = respell(cell, decimal, &mut self.plain).and_then(|()| parse(&self.plain, self.element));
                (self.plain.as_str(), value.ok_or_else(|| not_a_number(cell, decimal))?)
            }
        };
        let large = value.real().abs() >= EXACT_INTEGERS;
        if large && self.by_default && text.parse::<i128>().is_ok_and(|integer| integer != value.real() as i128) {
            return Err(format!("float64 would round {text}; set type to int64 or uint64, or to float64 to allow it"));
        }
        let overflowed = large && value.real().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
        if overflowed || self.element.encode(value, bytes).is_err() {
            return Err(format!("{} does not fit {}; choose a type that holds it", quoted(cell), self.element));
        }
        Ok(())
    }

    fn decimal_for(&mut self, cell: &str) -> Result<Decimal, String> {
        if self.decimal.is_none() {
            self.decimal = shown_decimal(cell);
        }
        if self.decimal.is_none() && is_ambiguous(cell) {
            if !(self.point_is_usual && cell.contains('.')) {
                let fix = "set decimal=point or decimal=comma to say which mark starts a fraction";
                return Err(format!("{} may have a fraction or thousands; {fix}", quoted(cell)));
            }
            self.decimal = Some(Decimal::Point);
        }
        Ok(self.decimal.unwrap_or(Decimal::Point))
    }
}

/// From here on, float64 lacks some integers.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Reads a number as Rust spells it, rounding at most once on its way to `element`.
fn parse(text: &str, element: ElementType) -> Option<Number> {
    match element.part() {
        ElementType::Float32 => text.parse().ok().map(Number::Single),
        ElementType::Float16 | ElementType::Float64 => text.parse().ok().map(Number::Double),
        _ => text.parse().ok().map(Number::Signed).or_else(|| parse_whole(text)),
    }
}

/// An integer may be written `5.0` or `5e0`. A fraction too small for a float to keep must not pass for one.
fn parse_whole(text: &str) -> Option<Number> {
    let number = text.parse().ok()?;
    Some(match text.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole.parse().unwrap_or(number),
        Some(_) if !text.contains(['e', 'E']) => Number::Double(f64::NAN),
        _ => number,
    })
}

fn not_a_number(cell: &str, decimal: Decimal) -> String {
    let shown = quoted(cell);
    if cell.is_empty() {
        "the cell is empty; fill it in, with NaN if it has no value".to_owned()
    } else if words::is_missing(cell) {
        format!("{shown} is not a number; write NaN where there is no value")
    } else if words::is_summary(cell) {
        format!("{shown} starts a row that is not data; delete it")
    } else if is_number(cell) {
        format!("{shown} does not suit a file with a decimal {decimal}; write all numbers one way")
    } else {
        format!("{shown} is not a number; correct it, or if its column is text, delete that or set skip_columns")
    }
}

pub fn is_number(cell: &str) -> bool {
    reading(cell, Decimal::Point).or_else(|| reading(cell, Decimal::Comma)).is_some()
}

/// Whether a cell, like `1,234`, has two values.
pub fn is_ambiguous(cell: &str) -> bool {
    reading(cell, Decimal::Point).zip(reading(cell, Decimal::Comma)).is_some_and(|(point, comma)| point != comma)
}

/// The decimal mark, if only one makes the cell a number.
fn shown_decimal(cell: &str) -> Option<Decimal> {
    match (reading(cell, Decimal::Point), reading(cell, Decimal::Comma)) {
        (Some(_), None) => Some(Decimal::Point),
        (None, Some(_)) => Some(Decimal::Comma),
        _ => None,
    }
}

fn reading(cell: &str, decimal: Decimal) -> Option<String> {
    let mut plain = String::new();
    respell(cell, decimal, &mut plain)?;
    plain.parse::<f64>().is_ok().then_some(plain)
}

/// Rewrites a cell as Rust spells numbers. Fails if its thousands are not grouped in threes.
fn respell(cell: &str, decimal: Decimal, plain: &mut String) -> Option<()> {
    const MINUS: [char; 3] = ['-', '−', '–'];
    let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let cell = cell.trim();
    plain.clear();
    if let Some(truth) = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)) {
        plain.push(['0', '1'][truth]);
        return Some(());
    }
    let magnitude = cell.strip_prefix(MINUS).or_else(|| cell.strip_prefix('+')).unwrap_or(cell);
    plain.extend(cell.starts_with(MINUS).then_some('-'));

    let groups = |c| c == other || matches!(c, ' ' | '\u{a0}' | '\u{2009}' | '\u{202f}' | '\'' | '’');
    let end = magnitude.find(|c: char| !c.is_ascii_digit() && !groups(c)).unwrap_or(magnitude.len());
    let (whole, rest) = magnitude.split_at(end);
    let mut thousands = whole.split(groups);
    let first = thousands.next()?;
    plain.push_str(first);
    for group in thousands {
        let regular = (1..=3).contains(&first.len()) && !first.starts_with('0') && group.len() == 3;
        plain.push_str(regular.then_some(group)?);
    }
    // A point may end a number, but a comma that does is a separator.
    if rest == "," || rest.starts_with('+') || rest.starts_with(MINUS) {
        return None;
    }
    for c in rest.chars() {
        plain.push(match c {
            _ if c == mark => '.',
            _ if c == other => return None,
            '−' => '-',
            // Fortran's exponent for double precision.
            'd' | 'D' => 'e',
            _ => c,
        });
    }
    Some(())
}
