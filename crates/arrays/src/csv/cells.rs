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
        let separators = if self == Self::Space { [b' ', b'\t'] } else { [self.byte().unwrap_or(b'\n'); 2] };
        let mut rest = Some(if self == Self::Space { line.trim_ascii_end() } else { line });
        std::iter::from_fn(move || {
            let text = rest?;
            let text = &text[span(text.as_bytes(), |byte| byte == b' ' || (byte == b'\t' && self != Self::Tab))..];
            let quoted = quoted_length(text);
            let length =
                quoted + span(&text.as_bytes()[quoted..], |byte| byte != separators[0] && byte != separators[1]);
            rest = text.get(length + 1..);
            let cell = text[..length].trim_ascii_end();
            Some(if quoted > 0 && quoted == cell.len() { cell[1..quoted - 1].trim_ascii() } else { cell })
        })
    }
}

/// Cells are too short for a vectorized search to pay.
fn span(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !belongs(byte)).unwrap_or(bytes.len())
}

/// The length of the quotation that `text` starts with, or 0. Inside it, a quote is doubled.
#[inline]
fn quoted_length(text: &str) -> usize {
    let mut length = 0;
    while let Some(end) = text[length..].strip_prefix('"').and_then(|inside| inside.find('"')) {
        length += end + 2;
    }
    length
}
