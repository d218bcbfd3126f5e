//! Detects requests in which the boundary between two signed parts is ambiguous.
//!
//! Senders concatenate the parts with a weak separator, or none. An attacker who captures a request
//! can move bytes from one part to the next without changing the signed content. Text from inside
//! the body could then be replayed as a new event, with another id or timestamp.

use serde::de::IgnoredAny;

/// Detects `{id}.{timestamp}.{body}` split at a later point: the id then contains the original
/// timestamp, and the body is only a tail of the original, which is never valid JSON.
pub(super) fn id_contains_timestamp(id: &str, separator: &str, body: &[u8]) -> bool {
    let is_timestamp = |part: &str| part.len() >= 10 && is_number(part);
    id.contains(separator)
        && id.split(separator).skip(1).any(is_timestamp)
        && serde_json::from_slice::<IgnoredAny>(body).is_err()
}

/// Whether `{timestamp}{body}` can be split into a timestamp and a body at this point only.
pub(super) fn timestamp_end_is_unambiguous(timestamp: &str, body: &[u8]) -> bool {
    if is_number(timestamp) {
        return !body.first().is_some_and(u8::is_ascii_digit);
    }
    // The parser also accepts an offset of `+01`, which would let `:00` move into the body.
    let has_whole_offset =
        matches!(timestamp.as_bytes(), [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    json_starts_after(timestamp, body)
        || (has_whole_offset && timestamp.parse::<jiff::Timestamp>().is_ok())
}

/// Whether the body starts with `{` or `[` and `before` contains neither. The body then starts at
/// the first such character of the signed content, which is unambiguous.
pub(super) fn json_starts_after(before: &str, body: &[u8]) -> bool {
    matches!(body.first(), Some(b'{' | b'[')) && !before.contains(['{', '['])
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
