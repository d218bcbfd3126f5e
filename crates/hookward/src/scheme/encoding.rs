use std::{borrow::Cow, ops::RangeInclusive};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};

use super::Message;
use crate::VerifyError;

/// How a signature is written in its header.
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
    max_entries: usize,
}

impl Syntax {
    pub(super) const fn new(prefix: &'static str, encoding: Encoding, max_entries: usize) -> Self {
        Self { prefix: Cow::Borrowed(prefix), encoding, max_entries }
    }

    pub(super) fn write(&self, signature: &[u8]) -> String {
        let encoded = match self.encoding {
            Encoding::Hex => const_hex::encode(signature),
            Encoding::Base64 => BASE64.encode(signature),
        };
        format!("{}{encoded}", self.prefix)
    }

    /// Offers each well-formed signature whose bytes number `lengths` to `is_right`, until one is.
    #[inline]
    pub(super) fn any(
        &self,
        message: &Message<'_>,
        lengths: RangeInclusive<usize>,
        mut is_right: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), VerifyError> {
        let mut refusal = VerifyError::MalformedSignature;
        let mut buffer = [0; 72];
        for (index, entry) in message.signatures(&self.prefix).enumerate() {
            if index == self.max_entries {
                return Err(VerifyError::TooManySignatures(index));
            }
            let length = match self.encoding {
                Encoding::Hex => {
                    let digits = entry.strip_prefix(b"0x").unwrap_or(entry);
                    let room = buffer.get_mut(..digits.len() / 2).unwrap_or_default();
                    const_hex::decode_to_slice(entry, room).ok().map(|()| room.len())
                }
                Encoding::Base64 => BASE64.decode_slice(entry, &mut buffer).ok(),
            };
            let length = length.filter(|length| lengths.contains(length));
            if let Some(signature) = length.and_then(|length| buffer.get(..length)) {
                if is_right(signature) {
                    return Ok(());
                }
                refusal = VerifyError::Mismatch;
            }
        }
        Err(refusal)
    }
}
