//! Reads the last member of a JSON object without scanning the rest.
//!
//! Stripe, and any sender that sorts its keys, puts `type` after `data`. The type decides how the
//! data is parsed, so searching for it from the start would read every such body twice.

/// The value, if `json` ends with `, "key": "value" }` and the value has no escapes.
///
/// In valid JSON the final brace closes the top-level object. None of the four quotes follows a
/// backslash, so each one delimits a string, and the match cannot lie inside another string.
pub(super) fn last_string_member<'a>(json: &'a [u8], key: &str) -> Option<&'a str> {
    let before_brace = strip_token(json, "}")?;
    let before_quote = strip_token(before_brace, "\"")?;
    let (before_value, value) = before_quote.split_at(memchr::memrchr(b'"', before_quote)?);
    let before_colon = strip_token(before_value, ":")?;
    let before_key = strip_token(before_colon, "\"")?.strip_suffix(key.as_bytes())?;
    strip_token(before_key.strip_suffix(b"\"")?, ",")?;

    let value = str::from_utf8(value.get(1..)?).ok()?;
    // A dotted key is a path into nested objects.
    let is_plain = !key.contains(['.', '"', '\\']) && !value.contains(|c| c == '\\' || c < ' ');
    is_plain.then_some(value)
}

fn strip_token<'a>(json: &'a [u8], token: &str) -> Option<&'a [u8]> {
    json.trim_ascii_end().strip_suffix(token.as_bytes())
}
