//! Tells harmless text from text that stands where a number should.

use super::numbers::is_number;

pub fn is_comment(line: &str) -> bool {
    match line.as_bytes() {
        [b'#', ..] => !line.split([',', ';', '\t', '|', ' ']).next().is_some_and(is_formula_error),
        [b'%', ..] | [b'/', b'/', ..] => true,
        _ => false,
    }
}

/// What a spreadsheet saves for a failed formula, in any language: `#N/A`, `#DIV/0!`, `#WERT!`.
fn is_formula_error(cell: &str) -> bool {
    let shouted = cell.starts_with('#') && cell.contains(char::is_uppercase) && !cell.contains(char::is_lowercase);
    shouted && (cell.ends_with(['!', '?']) || cell.contains('/') || cell == "#NV")
}

/// Whether a cell says that there is no value.
pub fn is_missing(cell: &str) -> bool {
    is_any_of(cell, &["", "na", "n/a", "<na>", "null", "none", "missing", "-", "–", "—", "?", "."])
        || is_formula_error(cell)
}

pub fn is_summary(cell: &str) -> bool {
    is_any_of(
        cell.trim_end_matches(':'),
        &["total", "totals", "subtotal", "grand total", "sum", "mean", "average", "all"],
    )
}

fn is_any_of(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether a cell is a number or could have been meant as one: `1.5x`, `l.5`, `$5` or `5 kg`, but not `x1` or `2nd run`.
pub fn resembles_number(cell: &str) -> bool {
    let count = |belongs: fn(char) -> bool| cell.chars().filter(|&c| belongs(c)).count();
    let (digits, letters) = (count(char::is_numeric), count(char::is_alphabetic));
    let mistyped = if cell.starts_with(char::is_alphabetic) {
        letters == 1 && (cell.contains(['.', ',']) || digits > 2)
    } else {
        letters <= digits.max(2)
    };
    (digits > 0 && mistyped) || is_number(cell)
}
