use std::{env, fmt};

use zeroize::Zeroizing;

use crate::SecretError;

const PLACEHOLDERS: [&str; 6] = ["changeme", "change-me", "change_me", "replace-me", "xxx", "..."];

/// A signing secret or public key. It is wiped when dropped and never printed.
///
/// It is checked when a verifier or receiver is built, because the provider decides how to read it.
#[derive(Clone)]
pub struct Secret {
    name: Option<String>,
    value: Result<Value, SecretError>,
}

#[derive(Clone)]
enum Value {
    Text(Zeroizing<String>),
    Exact(Zeroizing<Vec<u8>>),
}

/// What a [`Scheme`](crate::scheme::Scheme) makes its key from.
#[derive(Clone, Copy)]
pub enum Material<'a> {
    /// The secret as the provider shows it, trimmed and not empty.
    Text(&'a str),
    /// The key itself, not empty.
    Exact(&'a [u8]),
}

impl Secret {
    /// A secret as the provider shows it. Surrounding white space is ignored.
    pub fn new(text: impl Into<String>) -> Self {
        Self::unnamed(Ok(Value::Text(Zeroizing::new(text.into()))))
    }

    /// Reads an environment variable now, and takes its name.
    pub fn from_env(variable: &str) -> Self {
        match env::var(variable) {
            Ok(text) => Self::new(text),
            Err(env::VarError::NotPresent) => Self::unnamed(Err(SecretError::Unset)),
            Err(env::VarError::NotUnicode(_)) => Self::unnamed(Err(SecretError::NotText)),
        }
        .named(variable)
    }

    /// The exact key bytes: nothing is trimmed, decoded or derived.
    pub fn from_bytes(key: impl Into<Vec<u8>>) -> Self {
        Self::unnamed(Ok(Value::Exact(Zeroizing::new(key.into()))))
    }

    /// Names the secret in errors, metrics and [`Delivery::secret_name`](crate::Delivery::secret_name).
    /// The default is its position: `secret 1`, `secret 2`.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    fn unnamed(value: Result<Value, SecretError>) -> Self {
        Self { name: None, value }
    }

    pub(crate) fn name_at(&self, index: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("secret {}", index + 1))
    }

    pub(crate) fn material(&self) -> Result<Material<'_>, SecretError> {
        match self.value.as_ref().map_err(Clone::clone)? {
            Value::Text(text) => clean(text).map(Material::Text),
            Value::Exact(key) if key.is_empty() => Err(SecretError::Empty),
            Value::Exact(key) => Ok(Material::Exact(key)),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("name", &self.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for Material<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Material(..)")
    }
}

fn clean(text: &str) -> Result<&str, SecretError> {
    // Editors and web pages add a byte order mark or a zero-width space that nobody can see.
    let text =
        text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    let is_quote = |c| matches!(c, '"' | '\'' | '`' | '“' | '”' | '‘' | '’');
    if text.is_empty() || text.eq_ignore_ascii_case("whsec_") {
        Err(SecretError::Empty)
    } else if text.starts_with(is_quote) && text.ends_with(is_quote) {
        Err(SecretError::Quoted)
    } else if text.contains(char::is_control) {
        Err(SecretError::SeveralLines)
    } else if is_placeholder(text) {
        Err(SecretError::Placeholder)
    } else {
        Ok(text)
    }
}

/// A stock word, or the name of the variable that should have been expanded.
fn is_placeholder(text: &str) -> bool {
    let word = text.strip_prefix("whsec_").unwrap_or(text);
    let name = text.trim_matches(['$', '{', '}', '%', '<', '>']);
    let is_variable = name.ends_with("_SECRET")
        && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    PLACEHOLDERS.iter().any(|stock| word.eq_ignore_ascii_case(stock))
        || (is_variable && (name != text || name.contains("WEBHOOK")))
}
