//! The formats of the built-in providers' secrets. A provider has none if the user chooses its
//! secret, or if the format is unpublished.

use crate::secret::{Alphabet, PrefixRule, SecretFormat};

/// Any length passes here, because the scheme checks the decoded key's length.
pub(super) fn standard() -> SecretFormat {
    SecretFormat::new(Alphabet::Base64, 0..=usize::MAX)
        .with_prefix(PrefixRule::Optional, "whsec_")
        .described("base64")
}

/// OpenAI's SDK and Polar also take a secret of any other text.
pub(super) fn standard_or_text() -> SecretFormat {
    standard().with_prefix(PrefixRule::IfGenerated, "whsec_")
}

pub(super) fn stripe() -> SecretFormat {
    SecretFormat::new(Alphabet::Base64, 16..=usize::MAX)
        .prefix("whsec_")
        .described("`whsec_` and then 16 or more letters and digits")
}

pub(super) fn shopify() -> SecretFormat {
    SecretFormat::new(Alphabet::Hex, 32..=usize::MAX)
        .with_prefix(PrefixRule::Optional, "shpss_")
        .described("32 or more hex digits, with or without `shpss_`")
}

pub(super) fn slack() -> SecretFormat {
    SecretFormat::new(Alphabet::Alphanumeric, 32..=32)
        .described("a signing secret, which has 32 letters and digits")
}

pub(super) fn paddle() -> SecretFormat {
    SecretFormat::new(Alphabet::Base64, 32..=usize::MAX)
        .prefix("pdl_ntfset_")
        .described("`pdl_ntfset_` and then 32 or more letters and digits")
}

pub(super) fn linear() -> SecretFormat {
    SecretFormat::new(Alphabet::Base64, 16..=usize::MAX)
        .with_prefix(PrefixRule::IfGenerated, "lin_wh_")
        .described("`lin_wh_` and then 16 or more letters and digits")
}

#[cfg(feature = "sha1")]
pub(super) fn twilio() -> SecretFormat {
    SecretFormat::new(Alphabet::Hex, 32..=32).described("an auth token, which has 32 hex digits")
}

/// Any length passes here, because the scheme checks the decoded key.
pub(super) fn hex() -> SecretFormat {
    SecretFormat::new(Alphabet::Hex, 0..=usize::MAX).described("hexadecimal")
}

/// This refuses the bot's API token, a likely mix-up, because that contains a colon.
pub(super) fn telegram() -> SecretFormat {
    SecretFormat::new(Alphabet::Base64, 1..=256)
        .described("a secret_token, which has up to 256 letters, digits, `_` or `-`")
}
