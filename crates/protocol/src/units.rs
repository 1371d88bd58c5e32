use std::{fmt, str::FromStr, time::Duration};

use bytesize::ByteSize;

use crate::text::{as_text, quoted};

/// A duration that reads `"90s"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unreadable = |_| format!("{} is not a duration; write it like \"90s\", \"15m\" or \"2h\"", quoted(text));
        humantime::parse_duration(text).map(Self).map_err(unreadable)
    }
}

as_text!(Span, "a duration", "90s");

/// A number of bytes that reads `"8GiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// For people: `1.5 GiB`. `Display` is exact, so that a size survives being stored.
    pub fn rounded(self) -> impl fmt::Display {
        ByteSize(self.0).display().iec()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.trailing_zeros() / 10).min(4);
        write!(f, "{}{}", self.0 >> (10 * power), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unreadable = |_| format!("{} is not a size; write it like \"512MiB\" or \"8GiB\"", quoted(text));
        text.parse().map(|ByteSize(bytes)| Self(bytes)).map_err(unreadable)
    }
}

as_text!(Size, "a size", "8GiB");
