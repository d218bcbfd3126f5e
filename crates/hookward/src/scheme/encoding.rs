use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};

use super::Message;
use crate::VerifyError;

/// How a signature is written in its header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
    pub(super) prefix: &'static str,
    pub(super) encoding: Encoding,
    pub(super) max_entries: usize,
}

impl Syntax {
    pub(super) fn write(&self, signature: &[u8]) -> String {
        let encoded = match self.encoding {
            Encoding::Hex => const_hex::encode(signature),
            Encoding::Base64 => BASE64.encode(signature),
        };
        format!("{}{encoded}", self.prefix)
    }

    /// Offers each well-formed signature of `length` bytes to `is_right`, until one is.
    #[inline]
    pub(super) fn any(
        &self,
        message: &Message<'_>,
        length: usize,
        mut is_right: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), VerifyError> {
        let mut refusal = VerifyError::MalformedSignature;
        let mut buffer = [0; 64];
        for (index, entry) in message.signatures(self.prefix).enumerate() {
            if index == self.max_entries {
                return Err(VerifyError::TooManySignatures(index));
            }
            let Some(signature) = buffer.get_mut(..length) else { break };
            let decoded = match self.encoding {
                Encoding::Hex => const_hex::decode_to_slice(entry, signature).is_ok(),
                Encoding::Base64 => BASE64.decode_slice(entry, signature) == Ok(length),
            };
            if decoded {
                if is_right(signature) {
                    return Ok(());
                }
                refusal = VerifyError::Mismatch;
            }
        }
        Err(refusal)
    }
}
