use base64::{
    Engine, alphabet,
    engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT, STANDARD},
};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::Material;
use crate::{SecretError, secret::without_version};

const MIN_DECODED_BYTES: usize = 16;

pub(super) type KeyBytes = Zeroizing<Vec<u8>>;

/// How a secret's text becomes an HMAC key.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KeyFormat {
    /// The text itself, any prefix included.
    Text,
    /// Base64, after an optional `whsec_`.
    Base64,
    /// Hexadecimal.
    Hex,
    /// The lower-case hex of the text's SHA-256, as Davi does it.
    Sha256Hex,
    /// `Base64` if the text starts with `whsec_`, otherwise `Text`, as OpenAI does it.
    Base64IfPrefixed,
    /// Both `Base64` and `Text`, for Polar, whose secrets do not show which one applies.
    Base64OrText,
    /// Your own derivation.
    #[serde(skip)]
    Custom(fn(&str) -> Result<Vec<u8>, SecretError>),
}

impl KeyFormat {
    /// The key that a sender uses, and a second one where it may use either.
    pub(super) fn derive(
        self,
        secret: Material<'_>,
    ) -> Result<(KeyBytes, Option<KeyBytes>), SecretError> {
        let text = match secret {
            Material::Exact(key) => return Ok((key.to_vec().into(), None)),
            Material::Text(text) => text,
        };
        if after_label(text, "whsk_").is_some() {
            return Err(SecretError::PrivateKey);
        }
        let whole = || KeyBytes::new(text.into());
        let encoded = after_label(text, "whsec_");
        let base64 = || decode_base64(encoded.unwrap_or(without_version(text)));
        let key = match self {
            Self::Base64 => base64()?,
            Self::Base64IfPrefixed if encoded.is_some() => base64()?,
            Self::Base64OrText if encoded.is_some() => match base64() {
                Ok(key) if key.len() >= MIN_DECODED_BYTES => return Ok((key, Some(whole()))),
                _ => whole(),
            },
            Self::Text | Self::Base64IfPrefixed | Self::Base64OrText => whole(),
            Self::Hex => decode_hex(text)?,
            Self::Sha256Hex => const_hex::encode(Sha256::digest(text)).into_bytes().into(),
            Self::Custom(derive) => derive(text)?.into(),
        };
        if key.is_empty() { Err(SecretError::Empty) } else { Ok((key, None)) }
    }

    /// A sender that encodes its keys makes them itself, and none makes them short.
    pub(super) fn check_length(self, text: &str) -> Result<(), SecretError> {
        let is_encoded = match self {
            Self::Base64 | Self::Hex => true,
            Self::Base64IfPrefixed => after_label(text, "whsec_").is_some(),
            _ => false,
        };
        if is_encoded && self.derive(Material::Text(text))?.0.len() < MIN_DECODED_BYTES {
            return Err(SecretError::TooShort);
        }
        Ok(())
    }

    pub(super) fn generate(self, random: &[u8; 32]) -> String {
        match self {
            Self::Base64 | Self::Base64IfPrefixed | Self::Base64OrText => {
                format!("whsec_{}", STANDARD.encode(random))
            }
            _ => const_hex::encode(random),
        }
    }
}

/// What follows a label such as `whsec_`. Case is ignored because `WHSEC_` is itself URL-safe
/// base64, and would otherwise decode to a wrong key in silence.
pub(super) fn after_label<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let (start, rest) = without_version(text).split_at_checked(label.len())?;
    start.eq_ignore_ascii_case(label).then_some(rest)
}

pub(super) fn decode_base64(text: &str) -> Result<KeyBytes, SecretError> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &alphabet::URL_SAFE,
        PAD_INDIFFERENT.with_decode_allow_trailing_bits(true),
    );
    let url_safe = |byte| match byte {
        b'+' => b'-',
        b'/' => b'_',
        other => other,
    };
    let text = KeyBytes::new(text.bytes().map(url_safe).collect());
    LENIENT.decode(&*text).map(KeyBytes::new).map_err(|_| SecretError::Encoding("base64"))
}

pub(super) fn decode_hex(text: &str) -> Result<KeyBytes, SecretError> {
    const_hex::decode(text).map(KeyBytes::new).map_err(|_| SecretError::Encoding("hexadecimal"))
}

/// A public or private key, given as base64 or as its bytes.
#[cfg(any(feature = "ecdsa", feature = "fetched-keys"))]
pub(super) fn decode_der(secret: Material<'_>) -> Result<KeyBytes, SecretError> {
    match secret {
        Material::Text(text) => decode_base64(text),
        Material::Exact(key) => Ok(key.to_vec().into()),
    }
}
