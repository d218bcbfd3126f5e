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

/// Kept loose: it must pass every secret that the provider has issued, or is likely to.
#[derive(Debug, Clone)]
pub(crate) struct SecretForm {
    pub(crate) prefix: Prefix,
    pub(crate) alphabet: Alphabet,
    /// In characters, after the prefix.
    pub(crate) length: RangeInclusive<usize>,
    /// Completes "is not".
    pub(crate) description: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Prefix {
    None,
    Required(&'static str),
    Optional(&'static str),
    /// Marks the secrets that the provider makes. Any other text may be one that a user chose.
    IfIssued(&'static str),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Alphabet {
    Hex,
    Alphanumeric,
    /// Standard or URL-safe, padded or not.
    Base64,
}

impl SecretForm {
    pub(crate) fn check(&self, text: &str) -> Result<(), SecretError> {
        for (what, prefixes) in LOOKALIKES {
            if prefixes.iter().any(|prefix| text.starts_with(prefix)) {
                return Err(SecretError::WrongKind(what));
            }
        }
        let is_users_own =
            matches!(self.prefix, Prefix::IfIssued(prefix) if !text.contains(prefix));
        if is_users_own || self.fits(text) { Ok(()) } else { Err(self.mistake_in(text)) }
    }

    /// A secret of this form, made from random bytes.
    #[cfg(feature = "testing")]
    pub(crate) fn generate(&self, random: &[u8; 32]) -> String {
        let mut digits = const_hex::encode(random);
        digits.truncate(*self.length.end());
        match self.prefix {
            Prefix::Required(prefix) => format!("{prefix}{digits}"),
            _ => digits,
        }
    }

    fn fits(&self, text: &str) -> bool {
        let unversioned = without_version(text);
        let rest = match self.prefix {
            Prefix::None => Some(text),
            Prefix::Required(prefix) => text.strip_prefix(prefix),
            Prefix::Optional(prefix) => unversioned.strip_prefix(prefix).or(Some(unversioned)),
            Prefix::IfIssued(prefix) => unversioned.strip_prefix(prefix),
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
            SecretError::Assignment
        } else if has_comment {
            SecretError::Comment
        } else if text.split([',', ';', ' ']).filter(|part| self.is_whole_secret(part)).count() > 1
        {
            SecretError::Several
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
