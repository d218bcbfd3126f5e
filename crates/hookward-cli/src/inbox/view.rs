//! What the inbox commands print.

use std::time::SystemTime;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use hookward::inbox::{Entry, ErrorGroup, FailedAttempt, PauseScope, Record, Stats};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::output;

/// Longer cells are truncated, to keep the table readable. `show` and `--json` print them in full.
const MAX_CELL_CHARS: usize = 60;

/// A command's output, as text and as JSON. The text is already escaped for the terminal.
pub(super) struct View {
    pub(super) text: String,
    pub(super) json: Value,
}

type Field = (&'static str, Value);

pub(super) fn stats(stats: &Stats, pauses: &[PauseScope]) -> Result<View> {
    let mut view = fields(vec![
        ("pending", stats.pending.into()),
        ("running", stats.running.into()),
        ("done", stats.done.into()),
        ("dead", stats.dead.into()),
        ("oldest_pending_seconds", stats.oldest_pending.map(|age| age.as_secs()).into()),
    ])?;
    view.text.extend(
        pauses.iter().map(|pause| format!("\n{} is paused", output::escape(&pause.to_string()))),
    );
    view.json["paused"] = pauses
        .iter()
        .map(|pause| json!({ "endpoint": pause.endpoint(), "tenant": pause.tenant() }))
        .collect();
    Ok(view)
}

pub(super) fn errors(groups: &[ErrorGroup]) -> Result<View> {
    let columns = ["count", "endpoint", "last_died_at", "newest", "error"];
    let rows = Vec::from_iter(groups.iter().map(|group| {
        let ErrorGroup { endpoint, error, count, newest, last_died_at, .. } = group;
        let values =
            [json!(count), json!(endpoint), time(*last_died_at), json!(newest), json!(error)];
        Value::from_iter(columns.into_iter().zip(values))
    }));
    let cells = rows.iter().map(|row| columns.map(|column| plain(&row[column])));
    let table = output::table([columns.map(str::to_uppercase)].into_iter().chain(cells))?;
    let text = if groups.is_empty() { "no dead deliveries".to_owned() } else { table };
    Ok(View { text, json: rows.into() })
}

pub(super) fn list(entries: &[Entry], limit: u32) -> Result<View> {
    let columns =
        ["number", "state", "attempts", "received_at", "endpoint", "type", "id", "last_error"];
    let rows: Vec<Value> =
        entries.iter().map(|entry| entry_fields(entry).into_iter().collect()).collect();
    let cells = rows.iter().map(|row| columns.map(|column| shorten(plain(&row[column]))));
    let table = output::table([columns.map(str::to_uppercase)].into_iter().chain(cells))?;
    let text = match entries.last() {
        None => "no deliveries".to_owned(),
        Some(last) if entries.len() == limit as usize => {
            format!("{table}\nfor older ones, add --before {}", last.number)
        }
        Some(_) => table,
    };
    Ok(View { text, json: rows.into() })
}

pub(super) fn delivery(entry: &Entry, record: &Record, failures: &[FailedAttempt]) -> Result<View> {
    let headers = serde_json::from_str(&record.headers).unwrap_or_else(|_| json!(record.headers));
    let mut all = entry_fields(entry);
    all.extend([("secret_name", json!(record.secret_name)), ("headers", headers)]);
    let View { mut text, mut json } = fields(all)?;
    for FailedAttempt { failed_at, error, .. } in failures {
        text += &format!("\nfailed at {}: {}", plain(&time(*failed_at)), output::escape(error));
    }
    json["failures"] = failures
        .iter()
        .map(|failure| json!({ "failed_at": time(failure.failed_at), "error": failure.error }))
        .collect();
    match str::from_utf8(&record.body) {
        Ok(body) => json["body"] = body.into(),
        Err(_) => json["body_base64"] = BASE64.encode(&record.body).into(),
    }
    Ok(View { text: format!("{text}\nbody\n{}", output::quote(&record.body, usize::MAX)), json })
}

fn time(time: SystemTime) -> Value {
    json!(Timestamp::try_from(time).ok().map(|time| format!("{time:.0}")))
}

fn entry_fields(entry: &Entry) -> Vec<Field> {
    vec![
        ("number", entry.number.into()),
        ("state", entry.state.as_str().into()),
        ("attempts", entry.attempts.into()),
        ("received_at", time(entry.received_at)),
        ("due_at", time(entry.due_at)),
        ("endpoint", json!(entry.endpoint)),
        ("provider", json!(entry.provider)),
        ("tenant", json!(entry.tenant)),
        ("type", json!(entry.event_type)),
        ("id", json!(entry.id)),
        ("order_key", json!(entry.order_key)),
        ("erased", entry.is_erased.into()),
        ("last_error", json!(entry.last_error)),
    ]
}

fn fields(fields: Vec<Field>) -> Result<View> {
    let text =
        output::table(fields.iter().map(|(name, value)| [(*name).to_owned(), plain(value)]))?;
    Ok(View { text, json: fields.into_iter().collect() })
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn shorten(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CELL_CHARS) {
        text.replace_range(end.., "…");
    }
    text
}
