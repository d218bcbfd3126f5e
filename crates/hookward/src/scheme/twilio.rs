use std::borrow::Cow;

use hmac::Mac;
use http::Uri;
use sha2::{Digest, Sha256};

use super::{
    Encoding, KeyFormat, Material, Message, Scheme, SignatureKey,
    encoding::Syntax,
    hmac::{digests_equal, keyed},
};
use crate::{Provider, SecretError, VerifyError, event::looks_like_json};

/// Fields are sorted before anything is verified, so their number is bounded.
const MAX_FORM_FIELDS: usize = 4096;
const SYNTAX: Syntax = Syntax { prefix: "", encoding: Encoding::Base64, max_entries: 4 };

type HmacSha1 = hmac::Hmac<sha1::Sha1>;
type Fields<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// HMAC-SHA1 over the public URL and the sorted form fields, or over a URL that holds the
/// body's hash.
#[derive(Clone)]
pub(crate) struct Twilio {
    /// Scheme and host as configured, then with the port added or removed: Twilio signs either.
    /// Empty if the URL is unusable.
    origins: Vec<String>,
    url: Uri,
}

impl Twilio {
    pub(crate) fn new(public_url: &str) -> Self {
        let url = public_url.trim().parse::<Uri>().unwrap_or_default();
        let origins = match (url.scheme_str(), url.authority()) {
            (Some(scheme @ ("http" | "https")), Some(authority)) => {
                let other = match authority.port() {
                    Some(_) => authority.host().to_owned(),
                    None => format!("{authority}:{}", if scheme == "https" { 443 } else { 80 }),
                };
                vec![format!("{scheme}://{authority}"), format!("{scheme}://{other}")]
            }
            _ => Vec::new(),
        };
        Self { origins, url }
    }

    fn query<'a>(&'a self, message: &Message<'a>) -> Option<&'a str> {
        message.head.query().or(self.url.query())
    }

    fn digest(
        &self,
        mac: &HmacSha1,
        origin: &str,
        message: &Message<'_>,
        fields: &Fields<'_>,
    ) -> [u8; 20] {
        let path = match (self.url.path(), message.head.path()) {
            ("/", requested) if !requested.is_empty() => requested,
            (configured, _) => configured,
        };
        let mut mac = mac.clone().chain_update(origin).chain_update(path);
        if let Some(query) = self.query(message) {
            mac = mac.chain_update("?").chain_update(query);
        }
        for (name, value) in fields {
            mac = mac.chain_update(&**name).chain_update(&**value);
        }
        mac.finalize().into_bytes().into()
    }

    fn body_hash<'a>(&'a self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        let mut query = form_urlencoded::parse(self.query(message)?.as_bytes());
        query.find(|(name, _)| name == "bodySHA256").map(|(_, hash)| hash)
    }
}

impl Scheme for Twilio {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ok(Box::new(AuthToken {
            mac: keyed(&KeyFormat::Text.derive(secret)?.0)?,
            scheme: self.clone(),
        }))
    }

    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        let mac = keyed(&KeyFormat::Text.derive(secret)?.0)?;
        let fields = if self.body_hash(message).is_some() {
            Vec::new()
        } else {
            sorted(form_urlencoded::parse(message.body).collect())
        };
        let origin = self.origins.first().map_or("", String::as_str);
        Ok(SYNTAX.write(&self.digest(&mac, origin, message, &fields)))
    }

    fn check(&self, _: &Provider) -> Result<(), String> {
        if self.origins.is_empty() {
            Err("the public URL must look like https://host/path".into())
        } else {
            Ok(())
        }
    }

    fn query_for(&self, body: &[u8]) -> Option<String> {
        let hash = || format!("bodySHA256={}", const_hex::encode(Sha256::digest(body)));
        match self.url.query() {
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
        let digest = |origin: &String| self.scheme.digest(&self.mac, origin, message, &fields);
        let verify_at = |origin| {
            let mut expected = None;
            SYNTAX.any(message, 20, |signature| {
                digests_equal(expected.get_or_insert_with(|| digest(origin)), signature)
            })
        };
        let mut result = Err(VerifyError::Mismatch);
        for origin in &self.scheme.origins {
            result = result.or_else(|_| verify_at(origin));
        }
        result
    }
}

fn sorted(mut fields: Fields<'_>) -> Fields<'_> {
    fields.sort_unstable();
    fields.dedup();
    fields
}
