//! All output. Results go to stdout and remarks to stderr, and nobody's text can steer a terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use clap::Args;
use comfy_table::{Table, presets};
use jiff::{Timestamp, tz::TimeZone};
use oclave_protocol::Size;
use serde::Serialize;

/// Prints a line of results.
pub fn print(line: impl Display) -> Result<()> {
    Ok(write(io::stdout(), format!("{line}\n"))?)
}

/// Prints a remark, if anyone still listens.
pub fn note(line: impl Display) {
    write(io::stderr(), format!("{line}\n")).ok();
}

/// Pipes and files get the text as it is.
pub fn write(mut stream: impl Write + IsTerminal, mut text: String) -> io::Result<()> {
    if stream.is_terminal() {
        text.retain(|c| matches!(c, '\n' | '\t') || is_visible(c));
    }
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// For a table's cell or a progress line, which must stay one line wherever it goes.
pub fn one_line(text: &str) -> String {
    text.replace(|c| !is_visible(c), " ")
}

fn is_visible(c: char) -> bool {
    let turns_text_around = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    !c.is_control() && !turns_text_around
}

/// Prints things for people, or for programs.
#[derive(Args, Clone, Copy, Default)]
pub struct Style {
    /// Print JSON, as the API gives it
    #[arg(long)]
    json: bool,
}

impl Style {
    /// `empty` says what to do when there is nothing to list.
    pub fn list<T: Serialize, const COLUMNS: usize>(
        self,
        items: impl Iterator<Item = Result<T, oclave_client::Error>>,
        empty: &str,
        header: [&str; COLUMNS],
        row: impl Fn(&T) -> [String; COLUMNS],
    ) -> Result<()> {
        let items = items.collect::<Result<Vec<_>, _>>()?;
        if items.is_empty() && !self.json {
            note(empty);
            return Ok(());
        }
        self.show(&items, || table(std::iter::once(header.map(String::from)).chain(items.iter().map(row))))
    }

    pub fn show(self, item: &impl Serialize, plain: impl FnOnce() -> String) -> Result<()> {
        print(if self.json { serde_json::to_string_pretty(item)? } else { plain() })
    }
}

pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Names beside their values, leaving out those that have none.
pub fn fields(fields: impl IntoIterator<Item = (impl Display, String)>) -> String {
    table(fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.to_string(), value]))
}

pub fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn time(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%F %T").to_string()
}

pub fn seconds(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.1} s") }
}

pub fn size(bytes: u64) -> String {
    Size(bytes).rounded().to_string()
}

pub fn percent(share: f32) -> String {
    format!("{:.0}%", share * 100.0)
}
