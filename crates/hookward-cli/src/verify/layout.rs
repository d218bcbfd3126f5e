//! Lays JSON out again token by token. Going through a `Value` would sort keys and round numbers.

use serde::de::IgnoredAny;

/// Bounds the work, and the indentation that deep nesting calls for.
const MAX_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) name: &'static str,
    comma: &'static str,
    colon: &'static str,
    indent: Option<&'static str>,
    /// Whether to undo needless escapes, such as Python's `\u00e9` or PHP's `\/`.
    plain_strings: bool,
}

pub(super) fn all() -> impl Iterator<Item = Layout> {
    let layouts = [
        ("compact", ",", ":", None),
        ("with a space after each comma and colon", ", ", ": ", None),
        ("pretty, indented by 2 spaces", ",", ": ", Some("  ")),
        ("pretty, indented by 4 spaces", ",", ": ", Some("    ")),
        ("pretty, indented by tabs", ",", ": ", Some("\t")),
    ];
    layouts.into_iter().flat_map(|(name, comma, colon, indent)| {
        [false, true].map(|plain_strings| Layout { name, comma, colon, indent, plain_strings })
    })
}

impl Layout {
    /// `None` if the text is not JSON, or is too long before or after.
    pub(super) fn apply(self, json: &str) -> Option<String> {
        if json.len() > MAX_BYTES || serde_json::from_str::<IgnoredAny>(json).is_err() {
            return None;
        }
        let (mut output, mut depth, mut previous) = (String::new(), 0, "");
        for token in tokens(json) {
            let (just_opened, closes) = (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
            depth = depth + usize::from(just_opened) - usize::from(closes);
            // An empty object or array stays on one line.
            if let Some(indent) = self.indent
                && (previous == "," || just_opened != closes)
            {
                output.extend(["\n", &indent.repeat(depth)]);
            }
            match token {
                "," => output.push_str(self.comma),
                ":" => output.push_str(self.colon),
                _ if self.plain_strings && token.contains('\\') => {
                    let text: String = serde_json::from_str(token).ok()?;
                    output.push_str(&serde_json::to_string(&text).ok()?);
                }
                _ => output.push_str(token),
            }
            if output.len() > MAX_BYTES {
                return None;
            }
            previous = token;
        }
        Some(output)
    }
}

/// Each piece of punctuation, string, number and literal of valid JSON.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = if rest.starts_with(['{', '}', '[', ']', ',', ':']) {
            1
        } else {
            let mut scalars = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
            scalars.next()?.ok()?;
            scalars.byte_offset()
        };
        let token;
        (token, rest) = rest.split_at_checked(length)?;
        Some(token)
    })
}
