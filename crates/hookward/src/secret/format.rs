//! The form in which a provider issues its secrets, and what people paste in their place.

use std::ops::RangeInclusive;

use super::without_version;
use crate::SecretError;

/// What dashboards show near the signing secret, by how it starts.
const LOOKALIKES: [(&str, &[&str]); 4] = [
    (
        "an API key",
        &[
            "sk_live_",
            "sk_test_",
            "rk_live_",
            "rk_test_",
            "pk_live_",
            "pk_test_",
            "sk-",
            "re_",
            "pdl_live_",
            "pdl_sdbx_",
            "lin_api_",
        ],
    ),
    ("an access token", &["xoxb-", "xoxp-", "xapp-", "shpat_", "polar_oat_", "lin_oauth_"]),
    ("an endpoint's id", &["we_", "ep_", "ntfset_"]),
    ("a URL", &["https://", "http://"]),
];

/// The form in which a provider issues its secrets. Any other text is refused at start-up, with the
/// likely mistake named. Keep it loose: it must pass every secret that the provider may issue.
///
/// ```
/// use hookward::provider::{Alphabet, Provider, SecretFormat};
/// use hookward::{Secret, Verifier, scheme::Hmac};
///
/// let form = SecretFormat::new(Alphabet::Hex, 32..=64).prefix("acme_");
/// let acme = Provider::new("acme", "acme-signature", Hmac::sha256("{body}")).secret_format(form);
/// assert!(Verifier::new(acme, [Secret::new("acme_4f1c")]).is_err());
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct SecretFormat {
    label: String,
    prefix: Prefix,
    alphabet: Alphabet,
    /// In characters, after the prefix.
    length: RangeInclusive<usize>,
    /// Completes "is not".
    description: &'static str,
}

/// Whether a secret starts with the form's label.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Prefix {
    Required,
    Optional,
    /// It marks the secrets that the provider makes. Any other text may be one that a user chose.
    IfIssued,
}

/// The characters of a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Alphabet {
    /// Hexadecimal digits, in either letter case.
    Hex,
    /// ASCII letters and digits.
    Alphanumeric,
    /// Base64: standard or URL-safe, padded or not.
    Base64,
}

impl SecretFormat {
    /// Secrets of `length` characters from `alphabet`, not counting a prefix.
    pub fn new(alphabet: Alphabet, length: RangeInclusive<usize>) -> Self {
        let description = "in the form that the provider issues";
        Self { label: String::new(), prefix: Prefix::Required, alphabet, length, description }
    }

    /// Every secret starts with `prefix`.
    pub fn prefix(self, prefix: &str) -> Self {
        self.labelled(Prefix::Required, prefix)
    }

    pub(crate) fn fits_nothing(&self) -> bool {
        self.length.is_empty()
    }

    pub(crate) fn labelled(self, prefix: Prefix, label: &str) -> Self {
        Self { prefix, label: label.to_owned(), ..self }
    }

    pub(crate) fn described(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub(crate) fn check(&self, text: &str) -> Result<(), SecretError> {
        for (what, prefixes) in LOOKALIKES {
            let is_lookalike =
                |start: &&str| text.starts_with(start) && !self.label.starts_with(start);
            if prefixes.iter().any(is_lookalike) {
                return Err(SecretError::WrongKind(what));
            }
        }
        let is_users_own = self.prefix == Prefix::IfIssued && !text.contains(&self.label);
        if is_users_own || self.fits(text) { Ok(()) } else { Err(self.mistake_in(text)) }
    }

    /// A secret of this form, made from random bytes.
    #[cfg(feature = "testing")]
    pub(crate) fn generate(&self, random: &[u8; 32]) -> String {
        let mut digits =
            const_hex::encode(random).repeat(self.length.start().div_ceil(64).clamp(1, 64));
        digits.truncate(*self.length.end());
        match self.prefix {
            Prefix::Required => format!("{}{digits}", self.label),
            _ => digits,
        }
    }

    fn fits(&self, text: &str) -> bool {
        let unversioned = without_version(text);
        let rest = match self.prefix {
            Prefix::Required => text.strip_prefix(&self.label),
            Prefix::Optional => unversioned.strip_prefix(&self.label).or(Some(unversioned)),
            Prefix::IfIssued => unversioned.strip_prefix(&self.label),
        };
        rest.is_some_and(|rest| self.length.contains(&rest.len()) && self.alphabet.spells(rest))
    }

    fn mistake_in(&self, text: &str) -> SecretError {
        let is_assignment = text.split_once(['=', ':']).is_some_and(|(name, value)| {
            let name = name.trim_start_matches("export ").trim_end();
            let mut words = value.split([' ', '"', '\'']);
            // A padded secret has an `=` too, but mixes its letter case.
            let is_name = |is_letter: fn(&u8) -> bool| {
                name.bytes().all(|byte| is_letter(&byte) || byte.is_ascii_digit() || byte == b'_')
            };
            (is_name(u8::is_ascii_uppercase) || is_name(u8::is_ascii_lowercase))
                && words.any(|word| self.is_whole_secret(word))
        });
        let has_comment =
            text.split_once('#').is_some_and(|(value, _)| self.is_whole_secret(value.trim_end()));
        if is_assignment {
            SecretError::VariableAssignment
        } else if has_comment {
            SecretError::TrailingComment
        } else if text.split([',', ';', ' ']).filter(|part| self.is_whole_secret(part)).count() > 1
        {
            SecretError::SeveralSecrets
        } else {
            SecretError::Encoding(self.description)
        }
    }

    /// Some forms leave the length to the scheme, and any short word would fit those.
    fn is_whole_secret(&self, text: &str) -> bool {
        text.len() >= 16 && self.fits(text)
    }
}

impl Alphabet {
    fn spells(self, text: &str) -> bool {
        match self {
            Self::Hex => text.bytes().all(|byte| byte.is_ascii_hexdigit()),
            Self::Alphanumeric => text.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            Self::Base64 => {
                let mut digits = text.trim_end_matches('=').bytes();
                digits.all(|byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte))
            }
        }
    }
}
