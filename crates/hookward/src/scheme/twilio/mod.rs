mod url;

use std::borrow::Cow;

use hmac::Mac;
use sha2::{Digest, Sha256};
use url::PublicUrl;

use super::{
    Coverage, Encoding, KeyFormat, Material, Message, Protection, Scheme, SignatureKey, Signer,
    encoding::Syntax, hmac::init_mac,
};
use crate::{SecretError, VerifyError, document::looks_like_json};

/// Fields are sorted before anything is verified, so their number is bounded.
const MAX_FORM_FIELDS: usize = 4096;
static SYNTAX: Syntax = Syntax::new("", Encoding::Base64, 4);

type HmacSha1 = hmac::Hmac<sha1::Sha1>;
type Fields<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// HMAC-SHA1 over the public URL and the sorted form fields. For a JSON body, it is over the URL
/// alone, whose `bodySHA256` parameter holds the body's hash.
#[derive(Clone)]
pub(crate) struct Twilio(PublicUrl);

impl Twilio {
    pub(crate) fn new(public_url: &str) -> Self {
        Self(PublicUrl::new(public_url))
    }

    fn body_hash<'a>(&'a self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        let mut query = form_urlencoded::parse(self.0.query(message.head)?.as_bytes());
        query.find(|(name, _)| name == "bodySHA256").map(|(_, hash)| hash)
    }
}

impl Scheme for Twilio {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ok(Box::new(AuthToken {
            mac: init_mac(&KeyFormat::Text.derive(secret)?.0)?,
            scheme: self.clone(),
        }))
    }

    fn coverage(&self) -> Coverage {
        Coverage { url: true, ..Coverage::new(Protection::Body) }
    }

    fn check(&self) -> Result<(), String> {
        if self.0.is_usable() {
            Ok(())
        } else {
            Err("the public URL must look like https://host/path".into())
        }
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Twilio {
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        let mac = init_mac(&KeyFormat::Text.derive(secret)?.0)?;
        let fields = if self.body_hash(message).is_some() {
            Vec::new()
        } else {
            sorted(form_urlencoded::parse(message.body).collect())
        };
        let url = self.0.variants(message.head).next().unwrap_or_default();
        Ok(SYNTAX.write(&mac_over(&mac, &url, &fields).finalize().into_bytes()))
    }

    fn query_for(&self, body: &[u8]) -> Option<String> {
        let hash = || format!("bodySHA256={}", const_hex::encode(Sha256::digest(body)));
        match self.0.configured_query() {
            query if !looks_like_json(body) => query.map(str::to_owned),
            Some(query) if query.contains("bodySHA256=") => Some(query.to_owned()),
            Some(query) => Some(format!("{query}&{}", hash())),
            None => Some(hash()),
        }
    }
}

struct AuthToken {
    mac: HmacSha1,
    scheme: Twilio,
}

impl SignatureKey for AuthToken {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let mut fields = Fields::new();
        if let Some(hash) = self.scheme.body_hash(message) {
            if const_hex::decode_to_array(&*hash)
                != Ok(<[u8; 32]>::from(Sha256::digest(message.body)))
            {
                return Err(VerifyError::Scheme("the body does not match the URL's bodySHA256"));
            }
        } else {
            fields.extend(form_urlencoded::parse(message.body).take(MAX_FORM_FIELDS + 1));
            if fields.len() > MAX_FORM_FIELDS {
                return Err(VerifyError::Scheme("the form has more than 4096 fields"));
            }
            fields = sorted(fields);
        }
        for url in self.scheme.0.variants(message.head) {
            let mut expected = None;
            let verdict = SYNTAX.any(message, 20..=20, |signature| {
                let expected = expected.get_or_insert_with(|| mac_over(&self.mac, &url, &fields));
                expected.clone().verify_slice(signature).is_ok()
            });
            if verdict != Err(VerifyError::Mismatch) {
                return verdict;
            }
        }
        Err(VerifyError::Mismatch)
    }
}

fn mac_over(mac: &HmacSha1, url: &str, fields: &Fields<'_>) -> HmacSha1 {
    let mut mac = mac.clone().chain_update(url);
    for (name, value) in fields {
        mac = mac.chain_update(&**name).chain_update(&**value);
    }
    mac
}

fn sorted(mut fields: Fields<'_>) -> Fields<'_> {
    fields.sort_unstable();
    fields.dedup();
    fields
}
