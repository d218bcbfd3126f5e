//! Reformats JSON token by token. Going through a `Value` would sort keys and round numbers.

use serde::de::IgnoredAny;

use super::escapes::Escapes;

/// Limits both input and output, since indentation grows quadratically with nesting.
const MAX_BYTES: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    name: &'static str,
    comma: &'static str,
    colon: &'static str,
    indent: Option<&'static str>,
    /// `None` leaves strings as they are.
    escapes: Option<Escapes>,
}

pub(super) fn all() -> impl Iterator<Item = Layout> {
    let layouts = [
        ("compact", ",", ":", None),
        ("with a space after each comma and colon", ", ", ": ", None),
        ("pretty, indented by 2 spaces", ",", ": ", Some("  ")),
        ("pretty, indented by 4 spaces", ",", ": ", Some("    ")),
        ("pretty, indented by tabs", ",", ": ", Some("\t")),
    ];
    let styles = [None].into_iter().chain(Escapes::ALL.map(Some));
    styles.flat_map(move |escapes| {
        layouts.map(|(name, comma, colon, indent)| Layout { name, comma, colon, indent, escapes })
    })
}

impl Layout {
    pub(super) fn describe(self) -> String {
        match self.escapes {
            Some(escapes) => format!("{}, {}", self.name, escapes.name),
            None => self.name.to_owned(),
        }
    }

    /// Returns `None` if the text is not JSON, or if the input or output exceeds [`MAX_BYTES`].
    pub(super) fn apply(self, json: &str) -> Option<String> {
        if json.len() > MAX_BYTES || serde_json::from_str::<IgnoredAny>(json).is_err() {
            return None;
        }
        // Such a style gives the same text as leaving the strings alone, which is tried first.
        if self.escapes.is_some_and(|escapes| !escapes.could_change(json)) {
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
                _ => match self.escapes {
                    Some(escapes) if token.starts_with('"') => escapes.rewrite(token, &mut output),
                    _ => output.push_str(token),
                },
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
