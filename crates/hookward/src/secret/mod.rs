mod format;
mod sample;

use std::{env, fmt};

pub(crate) use format::PrefixRule;
pub use format::{Alphabet, SecretFormat};
pub(crate) use sample::is_sample;
use zeroize::Zeroizing;

use crate::SecretError;

/// A signing secret or public key. It is wiped when dropped and never printed.
///
/// It is validated when a verifier or receiver is built, because the provider decides how it is
/// decoded. Placeholders such as `changeme` are refused, and so is text that is not in the format
/// that the provider issues.
///
/// ```
/// use hookward::{Provider, Secret, Verifier};
///
/// let secret = Secret::new("q8Vn2xLr5TzKd0Wc\n").named("current");
/// assert!(!format!("{secret:?}").contains("q8Vn"));
/// Verifier::new(Provider::github(), [secret])?;
///
/// let error = Verifier::new(Provider::github(), [Secret::new("changeme")]).unwrap_err();
/// assert!(error.to_string().starts_with("secret 1 is a placeholder"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Secret {
    name: Option<String>,
    value: Result<Value, SecretError>,
    allows_any_text: bool,
}

#[derive(Clone)]
enum Value {
    Text(Zeroizing<String>),
    Exact(Zeroizing<Vec<u8>>),
}

/// A secret's value, from which a [`Scheme`](crate::scheme::Scheme) makes its key.
#[derive(Clone, Copy)]
pub enum Material<'a> {
    /// The secret as the provider shows it, trimmed and not empty.
    Text(&'a str),
    /// The key itself, not empty.
    Exact(&'a [u8]),
}

impl<'a> Material<'a> {
    /// The text's bytes, or the key, with no decoding.
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Exact(key) => key,
        }
    }
}

impl Secret {
    /// A secret as the provider shows it. Surrounding white space is ignored.
    pub fn new(text: impl Into<String>) -> Self {
        Self::unnamed(Ok(Value::Text(Zeroizing::new(text.into()))))
    }

    /// Reads an environment variable now, and [names](Self::named) the secret after it. If it is
    /// unset, building the verifier or receiver fails.
    pub fn from_env(variable: &str) -> Self {
        match env::var(variable) {
            Ok(text) => Self::new(text),
            Err(env::VarError::NotPresent) => Self::unnamed(Err(SecretError::Unset)),
            Err(env::VarError::NotUnicode(_)) => Self::unnamed(Err(SecretError::NotText)),
        }
        .named(variable)
    }

    /// The exact key bytes. They are not trimmed, decoded, hashed or checked against a format.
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

    /// Turns off the checks for placeholders and for the provider's format, so that a test can use
    /// the secret of a vendor's published example. Anyone can sign with such a secret, so never use
    /// this on a live endpoint.
    #[must_use]
    pub fn danger_allow_any_text(mut self) -> Self {
        self.allows_any_text = true;
        self
    }

    fn unnamed(value: Result<Value, SecretError>) -> Self {
        Self { name: None, value, allows_any_text: false }
    }

    pub(crate) fn name_at(&self, index: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("secret {}", index + 1))
    }

    /// Returns the value, unless it is text that is a placeholder or fails `check`.
    pub(crate) fn checked_material(
        &self,
        provider: &str,
        check: impl FnOnce(&str) -> Result<(), SecretError>,
    ) -> Result<Material<'_>, SecretError> {
        let material = self.material()?;
        if let (Material::Text(text), false) = (material, self.allows_any_text) {
            if is_sample(text, provider) {
                return Err(SecretError::Placeholder);
            }
            check(text)?;
        }
        Ok(material)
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
    } else {
        Ok(text)
    }
}

/// Strips the signature version that some dashboards show before a secret, as in `v1,whsec_...`.
pub(crate) fn without_version(text: &str) -> &str {
    match text.split_once(',') {
        Some(("v1" | "v1a" | "V1" | "V1A", rest)) => rest,
        _ => text,
    }
}
