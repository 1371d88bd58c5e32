//! Splits a line. A number never spans lines, so a quotation ends with its line: a stray quote in a
//! title or a comment cannot swallow the rows below.

use crate::Separator;

impl Separator {
    /// The character that separates, where it is a single one.
    pub(super) fn byte(self) -> Option<u8> {
        match self {
            Self::Tab => Some(b'\t'),
            Self::Semicolon => Some(b';'),
            Self::Pipe => Some(b'|'),
            Self::Comma => Some(b','),
            Self::None | Self::Space => None,
        }
    }

    /// The cells of a line, without their quotes and the space around them.
    pub(super) fn cells(self, line: &str) -> impl Iterator<Item = &str> + Clone {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let text = rest?.trim_start_matches(|c| c == ' ' || (c == '\t' && self != Self::Tab));
            let quoted = quoted_length(text);
            let after = &text.as_bytes()[quoted..];
            let length = match self.byte() {
                Some(separator) => memchr::memchr(separator, after),
                None if self == Self::Space => memchr::memchr2(b' ', b'\t', after),
                None => None,
            };
            let (cell, next) = text.split_at(quoted + length.unwrap_or(after.len()));
            rest = next.get(1..).filter(|next| self != Self::Space || !next.trim_ascii_start().is_empty());
            let cell = cell.trim_ascii_end();
            Some(if quoted > 0 && quoted == cell.len() { cell[1..quoted - 1].trim_ascii() } else { cell })
        })
    }
}

/// The length of the quotation that `text` starts with, or 0. Inside it, a quote is doubled.
fn quoted_length(text: &str) -> usize {
    let mut length = 0;
    while let Some(end) = text[length..].strip_prefix('"').and_then(|inside| inside.find('"')) {
        length += end + 2;
    }
    length
}
