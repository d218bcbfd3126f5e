//! Checks a secret against the provider's format, and diagnoses common copy-and-paste mistakes.

use std::ops::RangeInclusive;

use super::without_version;
use crate::SecretError;

/// Values that are easily copied instead of the signing secret, with their prefixes.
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

/// The format of a provider's secrets. Any other text is refused at start-up, with an error that
/// names the likely mistake. Keep it loose: it must accept every secret that the provider may
/// issue.
///
/// ```
/// use hookward::provider::{Alphabet, Provider, SecretFormat};
/// use hookward::{Secret, Verifier, scheme::Hmac};
///
/// let format = SecretFormat::new(Alphabet::Hex, 32..=64).prefix("acme_");
/// let acme = Provider::new("acme", "acme-signature", Hmac::sha256("{body}"));
/// let acme = acme.secret_format(format);
///
/// let accepts = |text| Verifier::new(acme.clone(), [Secret::new(text)]).is_ok();
/// assert!(accepts("acme_4f1c9b07d2e85a36c0f7e41b8d29a653"));
/// assert!(!accepts("acme_4f1c9b07"));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct SecretFormat {
    prefix: String,
    rule: PrefixRule,
    alphabet: Alphabet,
    /// In characters, after the prefix.
    length: RangeInclusive<usize>,
    /// Used in the error "the secret is not ...".
    description: &'static str,
}

/// Whether a secret must start with the format's prefix.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum PrefixRule {
    Required,
    Optional,
    /// Only secrets that the provider generates have the prefix. Text without it may be a secret
    /// that a user chose, so its format is not checked.
    IfGenerated,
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
        let description = "in the format that the provider issues";
        Self { prefix: String::new(), rule: PrefixRule::Required, alphabet, length, description }
    }

    /// Every secret starts with `prefix`.
    pub fn prefix(self, prefix: &str) -> Self {
        self.with_prefix(PrefixRule::Required, prefix)
    }

    pub(crate) fn has_empty_length_range(&self) -> bool {
        self.length.is_empty()
    }

    pub(crate) fn with_prefix(self, rule: PrefixRule, prefix: &str) -> Self {
        Self { rule, prefix: prefix.to_owned(), ..self }
    }

    pub(crate) fn described(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub(crate) fn check(&self, text: &str) -> Result<(), SecretError> {
        for (what, prefixes) in LOOKALIKES {
            let is_lookalike =
                |start: &&str| text.starts_with(start) && !self.prefix.starts_with(start);
            if prefixes.iter().any(is_lookalike) {
                return Err(SecretError::WrongKind(what));
            }
        }
        let is_users_own = self.rule == PrefixRule::IfGenerated && !text.contains(&self.prefix);
        if is_users_own || self.fits(text) { Ok(()) } else { Err(self.diagnose(text)) }
    }

    /// A secret in this format, made from random bytes.
    #[cfg(feature = "testing")]
    pub(crate) fn generate(&self, random: &[u8; 32]) -> String {
        let mut digits =
            const_hex::encode(random).repeat(self.length.start().div_ceil(64).clamp(1, 64));
        digits.truncate(*self.length.end());
        match self.rule {
            PrefixRule::Required => format!("{}{digits}", self.prefix),
            _ => digits,
        }
    }

    fn fits(&self, text: &str) -> bool {
        let unversioned = without_version(text);
        let rest = match self.rule {
            PrefixRule::Required => text.strip_prefix(&self.prefix),
            PrefixRule::Optional => unversioned.strip_prefix(&self.prefix).or(Some(unversioned)),
            PrefixRule::IfGenerated => unversioned.strip_prefix(&self.prefix),
        };
        rest.is_some_and(|rest| {
            self.length.contains(&rest.len()) && self.alphabet.contains_all(rest)
        })
    }

    fn diagnose(&self, text: &str) -> SecretError {
        let is_assignment = text.split_once(['=', ':']).is_some_and(|(name, value)| {
            let name = name.trim_start_matches("export ").trim_end();
            let mut words = value.split([' ', '"', '\'']);
            // Base64 padding is `=` too, but a secret has mixed letter case and a variable name
            // does not.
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

    /// Like `fits`, with a minimum length. Some formats have none, and any short word would fit
    /// those.
    fn is_whole_secret(&self, text: &str) -> bool {
        text.len() >= 16 && self.fits(text)
    }
}

impl Alphabet {
    fn contains_all(self, text: &str) -> bool {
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
