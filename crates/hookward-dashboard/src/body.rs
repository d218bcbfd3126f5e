//! Formats a delivery's body for display. JSON is indented token by token, because parsing and
//! printing it would reorder its keys and round its numbers.

use serde::de::IgnoredAny;

const MAX_SHOWN_BYTES: usize = 64 << 10;
/// Deeper levels are not indented further, so that deep nesting cannot inflate the page.
const MAX_INDENT: usize = 12;

pub(crate) struct Body {
    /// Runs of text, each with its CSS class, which may be empty.
    pub(crate) pieces: Vec<(&'static str, String)>,
    pub(crate) size: u64,
    pub(crate) is_truncated: bool,
}

impl Body {
    pub(crate) fn new(body: &[u8]) -> Self {
        let is_truncated = body.len() > MAX_SHOWN_BYTES;
        let text = String::from_utf8_lossy(&body[..body.len().min(MAX_SHOWN_BYTES)]);
        let is_json = serde_json::from_str::<IgnoredAny>(&text)
            .map_or_else(|error| is_truncated && error.is_eof(), |_| true);
        let pieces = if is_json { indent(&text) } else { vec![("", text.into_owned())] };
        Self { pieces, size: body.len() as u64, is_truncated }
    }
}

fn indent(json: &str) -> Vec<(&'static str, String)> {
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_INDENT)));
    let (mut pieces, mut depth, mut rest) = (Vec::new(), 0, json.trim_start());
    let mut is_just_opened = false;
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after.trim_start();
        pieces.push(match token {
            "{" | "[" if rest.starts_with(['}', ']']) => ("", token.to_owned()),
            "}" | "]" if is_just_opened => ("", token.to_owned()),
            "{" | "[" => {
                depth += 1;
                ("", token.to_owned() + &line(depth))
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                ("", line(depth) + token)
            }
            "," => ("", token.to_owned() + &line(depth)),
            ":" => ("", ": ".to_owned()),
            _ if rest.starts_with(':') => ("key", token.to_owned()),
            _ if token.starts_with('"') => ("string", token.to_owned()),
            _ => ("literal", token.to_owned()),
        });
        is_just_opened = matches!(token, "{" | "[");
    }
    pieces
}

fn token_length(json: &str) -> usize {
    const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    if json.starts_with(PUNCTUATION) {
        return 1;
    }
    let mut is_escaped = false;
    let closes = |next| {
        let was_escaped = is_escaped;
        is_escaped = next == '\\' && !was_escaped;
        next == '"' && !was_escaped
    };
    let end = match json.strip_prefix('"') {
        Some(string) => string.find(closes).map(|quote| quote + 2),
        None => json.find(|next: char| PUNCTUATION.contains(&next) || next.is_whitespace()),
    };
    end.unwrap_or(json.len())
}
