//! The lines of a file that are neither skipped, blank nor comments.

use std::io::{BufRead, Read};

use memchr::{memchr2, memrchr2};
use oclave_protocol::Size;

use super::words::is_comment;
use crate::{Error, stream::PIECE_BYTES};

const LINE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// From 1, as an editor counts.
    pub number: u64,
    pub text: &'a str,
}

pub struct Lines<'a> {
    input: &'a mut dyn BufRead,
    skip: u64,
    /// Whole lines, of which those from `position` on are still to come.
    text: String,
    position: usize,
    /// The start of the line after them.
    unfinished: Vec<u8>,
    number: u64,
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a mut dyn BufRead, skip: u64) -> Self {
        Self { input, skip, text: String::new(), position: 0, unfinished: Vec::new(), number: 0, after_return: false }
    }

    pub fn next(&mut self) -> Result<Option<Line<'_>>, Error> {
        while self.position < self.text.len() || self.refill()? {
            let (start, rest) = (self.position, &self.text.as_bytes()[self.position..]);
            let length = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            let ends_crlf = self.after_return && rest[0] == b'\n';
            self.after_return = rest.get(length) == Some(&b'\r');
            self.position += length + 1;
            self.number += u64::from(!ends_crlf);
            let content = self.text[start..start + length].trim_ascii_start();
            if self.number > self.skip && !content.is_empty() && !is_comment(content) {
                return Ok(Some(Line { number: self.number, text: &self.text[start..start + length] }));
            }
        }
        Ok(None)
    }

    /// Returns false at the end of the file.
    fn refill(&mut self) -> Result<bool, Error> {
        let end = loop {
            let known = self.unfinished.len();
            if known > LINE_BYTES {
                let (line, limit) = (self.number + 1, Size(LINE_BYTES as u64).rounded());
                return Err(Error::TooLarge(format!(
                    "line {line} is longer than the limit of {limit}; save it as .npy"
                )));
            }
            if self.input.take(PIECE_BYTES as u64).read_to_end(&mut self.unfinished)? == 0 {
                break known;
            }
            if let Some(last) = memrchr2(b'\n', b'\r', &self.unfinished[known..]) {
                break known + last + 1;
            }
        };
        self.text = String::from_utf8_lossy(&self.unfinished[..end]).into_owned();
        self.unfinished.drain(..end);
        self.position = self.text.len() - self.text.trim_start_matches('\u{feff}').len();
        Ok(self.position < self.text.len())
    }
}
