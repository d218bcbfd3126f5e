//! Formats numbers, times and actions for the pages. Arguments are references, because that is how
//! templates pass them.

use std::time::{Duration, SystemTime};

use hookward::inbox::{Action, Entry};
use jiff::Timestamp;

pub(crate) fn verb(action: &Action) -> &'static str {
    match action {
        Action::Retry => "Retry",
        Action::Erase => "Erase",
        Action::Delete => "Delete",
    }
}

pub(crate) fn past(action: &Action) -> &'static str {
    match action {
        Action::Retry => "Retried",
        Action::Erase => "Erased",
        Action::Delete => "Deleted",
    }
}

pub(crate) fn state(entry: &Entry) -> &'static str {
    if entry.is_erased { "erased" } else { entry.state.as_str() }
}

/// Formats with thousands separators.
pub(crate) fn number(number: &u64) -> String {
    match *number {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", self::number(&(large / 1000)), large % 1000),
    }
}

pub(crate) fn deliveries(count: &u64) -> String {
    format!("{} {}", number(count), if *count == 1 { "delivery" } else { "deliveries" })
}

pub(crate) fn span(span: &Duration) -> String {
    match span.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(crate) fn relative(time: &SystemTime) -> String {
    match time.elapsed() {
        Ok(ago) => format!("{} ago", span(&ago)),
        Err(ahead) => format!("in {}", span(&ahead.duration())),
    }
}

pub(crate) fn exact(time: &SystemTime) -> String {
    let time = Timestamp::try_from(*time);
    time.map(|time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()).unwrap_or_default()
}

/// Truncates a field from a request, which may be as long as a body.
pub(crate) fn short(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
