//! The optional string escapes that common JSON libraries write.

#[derive(Clone, Copy)]
pub(super) struct Escapes {
    pub(super) name: &'static str,
    non_ascii: bool,
    /// Written as `\/`.
    slash: bool,
    /// Written as `\uXXXX`.
    others: &'static str,
    upper_case: bool,
}

const PLAIN: Escapes = Escapes {
    name: "with no needless escapes",
    non_ascii: false,
    slash: false,
    others: "",
    upper_case: false,
};
const HTML: &str = "<>&\u{2028}\u{2029}";

impl Escapes {
    pub(super) const ALL: [Self; 11] = [
        PLAIN,
        // Python.
        Self { name: r"with escapes like \u00e9", non_ascii: true, others: "\u{7f}", ..PLAIN },
        // Jackson, when asked for ASCII.
        Self { name: r"with escapes like \u00E9", non_ascii: true, upper_case: true, ..PLAIN },
        // PHP, by default and with JSON_UNESCAPED_UNICODE.
        Self { name: r"with escapes like \u00e9 and \/", non_ascii: true, slash: true, ..PLAIN },
        Self { name: r"with escapes like \/", slash: true, others: "\u{2028}\u{2029}", ..PLAIN },
        // Go and Rails, alone and combined with the escapes above.
        Self { name: r"with escapes like \u003c", others: HTML, ..PLAIN },
        Self { name: r"with escapes like \u003c and \/", others: HTML, slash: true, ..PLAIN },
        Self {
            name: r"with escapes like \u003c and \u00e9",
            others: HTML,
            non_ascii: true,
            ..PLAIN
        },
        Self {
            name: r"with escapes like \u003c, \u00e9 and \/",
            others: HTML,
            non_ascii: true,
            slash: true,
            ..PLAIN
        },
        // Gson.
        Self {
            name: r"with escapes like \u003c and \u003d",
            others: "<>&='\u{2028}\u{2029}",
            ..PLAIN
        },
        // .NET.
        Self {
            name: r"with escapes like \u003C and \u00E9",
            others: "<>&'\"+`\u{7f}",
            non_ascii: true,
            upper_case: true,
            ..PLAIN
        },
    ];

    pub(super) fn could_change(self, json: &str) -> bool {
        // A quote inside a string has a backslash before it.
        json.contains(|c| c == '\\' || (c == '/' && self.slash) || (c != '"' && self.takes_hex(c)))
    }

    /// Appends a string literal, in this style.
    pub(super) fn rewrite(self, literal: &str, output: &mut String) {
        // A string with a lone surrogate cannot be decoded, so it is copied unchanged.
        let Ok(text) = serde_json::from_str::<String>(literal) else {
            return output.push_str(literal);
        };
        output.push('"');
        for character in text.chars() {
            match character {
                _ if self.takes_hex(character) => self.push_hex(character, output),
                '/' if self.slash => output.push_str(r"\/"),
                '"' | '\\' | '\n' | '\r' | '\t' => output.extend(character.escape_default()),
                '\u{8}' => output.push_str(r"\b"),
                '\u{c}' => output.push_str(r"\f"),
                ..' ' => self.push_hex(character, output),
                _ => output.push(character),
            }
        }
        output.push('"');
    }

    fn takes_hex(self, character: char) -> bool {
        (self.non_ascii && !character.is_ascii()) || self.others.contains(character)
    }

    fn push_hex(self, character: char, output: &mut String) {
        for unit in character.encode_utf16(&mut [0; 2]) {
            output.push_str(&match self.upper_case {
                true => format!(r"\u{unit:04X}"),
                false => format!(r"\u{unit:04x}"),
            });
        }
    }
}
