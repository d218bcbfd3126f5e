//! Writing to the terminal. Text from outside goes through [`escape`] or [`to_json`] first.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde_json::Value;

pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

/// Adds colour codes. [`print`] strips them unless stdout is a terminal.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints a line. A closed pipe, as after `| head`, is ignored and does not change the exit status.
pub(crate) fn print(text: &str) -> Result<()> {
    match try_print(text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

pub(crate) fn try_print(text: &str) -> io::Result<()> {
    writeln!(anstream::stdout().lock(), "{text}")
}

/// Prints one escaped line on stderr.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", escape(text));
}

/// Escapes control and invisible characters, so that text stays on one line and cannot control the
/// terminal.
pub(crate) fn escape(text: &str) -> String {
    replace_unsafe(text, |c| c.escape_default().to_string())
}

/// One line of JSON. serde_json alone would let C1 controls and bidi overrides through.
pub(crate) fn to_json(value: &Value) -> String {
    replace_unsafe(&value.to_string(), |c| format!("\\u{:04x}", u32::from(c)))
}

/// The first `limit` bytes of a body, escaped. It is indented so that none of its lines can be
/// mistaken for this program's own output.
pub(crate) fn quote(body: &[u8], limit: usize) -> String {
    let (shown, rest) = body.split_at(limit.min(body.len()));
    let mut lines: Vec<_> = String::from_utf8_lossy(shown)
        .lines()
        .map(|line| format!("    {}", escape(line)))
        .collect();
    if !rest.is_empty() {
        lines.push(format!("  and {} more bytes", rest.len()));
    }
    lines.join("\n")
}

/// Escapes the cells and aligns them in columns.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<String> {
    let mut table = tabwriter::TabWriter::new(Vec::new());
    for row in rows {
        writeln!(table, "{}", row.map(|cell| escape(&cell)).join("\t").trim_end())?;
    }
    Ok(String::from_utf8(table.into_inner()?)?.trim_end().to_owned())
}

/// Milliseconds, to a tenth.
pub(crate) fn millis(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e4).round() / 10.0
}

fn replace_unsafe(text: &str, replacement: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        // Characters that reorder text, break a line or are invisible.
        let is_deceptive =
            matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
                || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}');
        if c.is_control() || is_deceptive {
            safe.push_str(&replacement(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
