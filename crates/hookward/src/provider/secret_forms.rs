//! The built-in providers' secrets. GitHub's is the user's own choice, and Davi's form is unpublished.

use crate::secret::{Alphabet, Prefix, SecretForm};

/// The scheme decodes it, and checks the key's length.
pub(super) const STANDARD: SecretForm = SecretForm {
    prefix: Prefix::Optional("whsec_"),
    alphabet: Alphabet::Base64,
    length: 0..=usize::MAX,
    description: "base64",
};

/// OpenAI's SDK and Polar also take a secret of any other text.
pub(super) const STANDARD_OR_TEXT: SecretForm =
    SecretForm { prefix: Prefix::IfIssued("whsec_"), ..STANDARD };

pub(super) const STRIPE: SecretForm = SecretForm {
    prefix: Prefix::Required("whsec_"),
    alphabet: Alphabet::Base64,
    length: 16..=usize::MAX,
    description: "`whsec_` and then 16 or more letters and digits",
};

pub(super) const SHOPIFY: SecretForm = SecretForm {
    prefix: Prefix::Optional("shpss_"),
    alphabet: Alphabet::Hex,
    length: 32..=usize::MAX,
    description: "32 or more hex digits, with or without `shpss_`",
};

pub(super) const SLACK: SecretForm = SecretForm {
    prefix: Prefix::None,
    alphabet: Alphabet::Alphanumeric,
    length: 32..=32,
    description: "a signing secret, which has 32 letters and digits",
};

pub(super) const PADDLE: SecretForm = SecretForm {
    prefix: Prefix::Required("pdl_ntfset_"),
    alphabet: Alphabet::Base64,
    length: 32..=usize::MAX,
    description: "`pdl_ntfset_` and then 32 or more letters and digits",
};

pub(super) const LINEAR: SecretForm = SecretForm {
    prefix: Prefix::IfIssued("lin_wh_"),
    alphabet: Alphabet::Base64,
    length: 16..=usize::MAX,
    description: "`lin_wh_` and then 16 or more letters and digits",
};

#[cfg(feature = "sha1")]
pub(super) const TWILIO: SecretForm = SecretForm {
    prefix: Prefix::None,
    alphabet: Alphabet::Hex,
    length: 32..=32,
    description: "an auth token, which has 32 hex digits",
};

/// The scheme tells a public key from a private one.
#[cfg(feature = "ed25519")]
pub(super) const DISCORD: SecretForm = SecretForm {
    prefix: Prefix::None,
    alphabet: Alphabet::Hex,
    length: 0..=usize::MAX,
    description: "hexadecimal",
};
