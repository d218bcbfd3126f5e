//! JSON allows an unpaired UTF-16 surrogate, which a sender emits when it truncates a string in the
//! middle of an emoji. A Rust string cannot hold one.

const ESCAPE_BYTES: usize = 6;

/// A copy with U+FFFD for each unpaired surrogate escape, or `None` if there is none.
pub(super) fn replace_unpaired(json: &[u8]) -> Option<Vec<u8>> {
    let mut repaired: Option<Vec<u8>> = None;
    let mut next_escape = 0;
    for start in memchr::memchr_iter(b'\\', json) {
        if start < next_escape {
            continue;
        }
        let end = start + ESCAPE_BYTES;
        next_escape = match code_unit(json, start) {
            Some(0xd800..=0xdbff) if matches!(code_unit(json, end), Some(0xdc00..=0xdfff)) => {
                end + ESCAPE_BYTES
            }
            Some(0xd800..=0xdfff) => {
                let copy = repaired.get_or_insert_with(|| json.to_vec());
                copy.get_mut(start..end)?.copy_from_slice(br"\ufffd");
                end
            }
            // The escaped character may itself be a backslash.
            _ => start + 2,
        };
    }
    repaired
}

fn code_unit(json: &[u8], start: usize) -> Option<u16> {
    let digits = json.get(start..start + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    const_hex::decode_to_array(digits).ok().map(u16::from_be_bytes)
}
