use std::{borrow::Cow, ops::RangeInclusive};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};

use super::Message;
use crate::VerifyError;

/// How a signature is encoded as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Encoding {
    /// Hexadecimal, in either letter case.
    Hex,
    /// Standard base64.
    Base64,
}

/// How the entries of a signature header are written, and how many it may have.
#[derive(Debug, Clone)]
pub(super) struct Syntax {
    pub(super) prefix: Cow<'static, str>,
    pub(super) encoding: Encoding,
    /// Used only for signing.
    pub(super) separator: Option<String>,
    max_entries: usize,
}

impl Syntax {
    pub(super) const fn new(prefix: &'static str, encoding: Encoding, max_entries: usize) -> Self {
        Self { prefix: Cow::Borrowed(prefix), encoding, separator: None, max_entries }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match &self.separator {
            Some(text) if text.is_empty() || !text.chars().all(|c| " ,;".contains(c)) => {
                Err("signatures can be separated only by spaces, commas or semicolons".into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn write(&self, signature: &[u8]) -> String {
        let encoded = match self.encoding {
            Encoding::Hex => const_hex::encode(signature),
            Encoding::Base64 => BASE64.encode(signature),
        };
        format!("{}{encoded}", self.prefix)
    }

    /// Decodes each signature in `message` and passes it to `is_valid`, until one is accepted. An
    /// entry is skipped if it does not decode to a length in `lengths`.
    pub(super) fn any(
        &self,
        message: &Message<'_>,
        lengths: RangeInclusive<usize>,
        mut is_valid: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), VerifyError> {
        let mut refusal = VerifyError::MalformedSignature;
        for (index, entry) in message.signatures(&self.prefix).enumerate() {
            if index == self.max_entries {
                return Err(VerifyError::TooManySignatures(index));
            }
            let decoded = match self.encoding {
                Encoding::Hex => const_hex::decode(entry).ok(),
                Encoding::Base64 => BASE64.decode(entry).ok(),
            };
            if let Some(signature) = decoded.filter(|bytes| lengths.contains(&bytes.len())) {
                if is_valid(&signature) {
                    return Ok(());
                }
                refusal = VerifyError::Mismatch;
            }
        }
        Err(refusal)
    }
}
