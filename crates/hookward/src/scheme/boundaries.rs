//! Signed parts are joined with little or nothing between them. A replay could move text from one
//! to the next and keep the signature, and so pass off text from inside a body as a new event.

use serde::de::IgnoredAny;

/// Whether the id has swallowed an older timestamp. What is then left of the body is never JSON.
pub(super) fn id_holds_timestamp(id: &str, joint: &str, body: &[u8]) -> bool {
    let is_timestamp = |part: &str| part.len() >= 10 && is_number(part);
    id.contains(joint)
        && id.split(joint).skip(1).any(is_timestamp)
        && serde_json::from_slice::<IgnoredAny>(body).is_err()
}

/// Whether a timestamp and a body, signed with nothing between them, can be split only here.
pub(super) fn timestamp_ends(timestamp: &str, body: &[u8]) -> bool {
    if is_number(timestamp) {
        return !body.first().is_some_and(u8::is_ascii_digit);
    }
    // The parser also takes `+01`, which would leave `:00` to the body.
    let has_whole_offset =
        matches!(timestamp.as_bytes(), [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    json_starts_after(timestamp, body)
        || (has_whole_offset && timestamp.parse::<jiff::Timestamp>().is_ok())
}

/// Whether the body opens an object or an array, and `before` does not.
pub(super) fn json_starts_after(before: &str, body: &[u8]) -> bool {
    matches!(body.first(), Some(b'{' | b'[')) && !before.contains(['{', '['])
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
