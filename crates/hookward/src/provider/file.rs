//! Deserializes a provider, from any format that serde reads. Keys are named after builder methods.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Deserializer, de::Error};

use super::{Alphabet, Field, Handshake, Provider, SecretFormat, TimeFormat};
use crate::scheme::{Encoding, Hmac, KeyFormat, Scheme, SignaturePlace, Template, Token};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProviderFile {
    name: String,
    signature: Signature,
    scheme: CheckedScheme,
    secret_format: Option<SecretFormatTable>,
    timestamp: Option<TimeTable>,
    tolerance: Option<u32>,
    #[serde(default)]
    retries_reuse_timestamp: bool,
    id: Option<Fields>,
    id_scope: Option<Fields>,
    #[serde(default)]
    optional_id: bool,
    event_type: Option<Fields>,
    event_time: Option<TimeTable>,
    data_path: Option<String>,
    batch: Option<String>,
    #[serde(default)]
    keep_headers: Vec<String>,
    header_alias: Option<(String, String)>,
    body_limit: Option<NonZeroUsize>,
    retry_window: Option<u32>,
    reply_deadline: Option<NonZeroU32>,
    #[serde(default)]
    drops_on_4xx: bool,
    #[serde(default)]
    gives_up_on: Vec<u16>,
    success_status: Option<u16>,
    #[serde(default)]
    empty_reply: bool,
    handshake: Option<EchoHandshake>,
    unsigned_get_handshake: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TimeTable {
    field: Field,
    format: TimeFormat,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretFormatTable {
    #[serde(default)]
    prefix: String,
    alphabet: Alphabet,
    min_length: u16,
    max_length: Option<u16>,
}

/// A handshake: an event of type `event_type` is answered with the text at the body path `echo`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EchoHandshake {
    event_type: String,
    echo: String,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "write header:NAME, header:NAME:PREFIX or body:PATH, or a list of them"
)]
enum Fields {
    One(Field),
    Many(Vec<Field>),
}

fn list(fields: Option<Fields>) -> Vec<Field> {
    match fields {
        Some(Fields::One(field)) => vec![field],
        Some(Fields::Many(fields)) => fields,
        None => Vec::new(),
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Signature(SignaturePlace);

impl TryFrom<String> for Signature {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once(':') {
            Some(("header", name)) => Ok(Self(SignaturePlace::header(name.trim()))),
            Some(("body", path)) => Ok(Self(SignaturePlace::Body(path.trim().to_owned()))),
            _ => Err("write header:NAME or body:PATH"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SchemeTable {
    algorithm: Algorithm,
    content: Option<Content>,
    prefix: Option<String>,
    separator: Option<String>,
    encoding: Option<Encoding>,
    key_format: Option<KeyFormat>,
    public_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Algorithm {
    HmacSha256,
    HmacSha512,
    #[cfg(feature = "sha1")]
    HmacSha1,
    #[cfg(feature = "ecdsa")]
    EcdsaP256,
    Token,
    Bearer,
    Basic,
}

/// A template, validated during deserialization so that an error carries its line number.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Content(String);

impl TryFrom<String> for Content {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Template::new(&text).check_parts().map(|()| Self(text))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "SchemeTable")]
struct CheckedScheme(Arc<dyn Scheme>);

impl TryFrom<SchemeTable> for CheckedScheme {
    type Error = String;

    fn try_from(table: SchemeTable) -> Result<Self, String> {
        let SchemeTable { algorithm, content, prefix, separator, encoding, key_format, public_url } =
            table;
        let content = content.as_ref().map(|Content(text)| &**text);
        let signed =
            content.ok_or("content is missing; say what is signed, as in content = \"{body}\"");
        let hmac = |scheme: Hmac| -> Arc<dyn Scheme> {
            let scheme = (scheme.prefix(prefix.as_deref().unwrap_or_default()))
                .encoding(encoding.unwrap_or(Encoding::Hex))
                .key_format(key_format.unwrap_or(KeyFormat::Text));
            let scheme = separator.as_deref().into_iter().fold(scheme, Hmac::separator);
            Arc::new(public_url.iter().fold(scheme, |scheme, url| scheme.public_url(url)))
        };
        let has_settings = content.or(prefix.as_deref()).or(public_url.as_deref()).is_some()
            || separator.is_some()
            || encoding.is_some()
            || key_format.is_some();
        let scheme = match algorithm {
            Algorithm::HmacSha256 => hmac(Hmac::sha256(signed?)),
            Algorithm::HmacSha512 => hmac(Hmac::sha512(signed?)),
            #[cfg(feature = "sha1")]
            Algorithm::HmacSha1 => hmac(Hmac::sha1(signed?)),
            #[cfg(feature = "ecdsa")]
            Algorithm::EcdsaP256 if key_format.is_some() => {
                return Err("key_format is only for an HMAC".into());
            }
            #[cfg(feature = "ecdsa")]
            Algorithm::EcdsaP256 => {
                let scheme = crate::scheme::EcdsaP256::new(signed?)
                    .prefix(prefix.as_deref().unwrap_or_default())
                    .encoding(encoding.unwrap_or(Encoding::Base64));
                let scheme = separator.iter().fold(scheme, |scheme, text| scheme.separator(text));
                Arc::new(public_url.iter().fold(scheme, |scheme, url| scheme.public_url(url)))
            }
            _ if has_settings => {
                return Err("a token scheme signs nothing, so it takes no key but algorithm".into());
            }
            Algorithm::Token => Arc::new(Token::plain()),
            Algorithm::Bearer => Arc::new(Token::bearer()),
            Algorithm::Basic => Arc::new(Token::basic()),
        };
        scheme.check().map(|()| Self(scheme))
    }
}

/// The manual's page "Your own provider" lists the keys. An invalid provider fails to deserialize.
impl<'de> Deserialize<'de> for Provider {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let provider = ProviderFile::deserialize(deserializer)?.into_provider();
        provider.check().map_err(D::Error::custom)?;
        Ok(provider)
    }
}

impl ProviderFile {
    fn into_provider(self) -> Provider {
        let seconds = |count: u32| Duration::from_secs(count.into());
        let defaults = Provider::with_place(&self.name, self.signature.0, self.scheme.0);
        let mut provider = Provider {
            secret_format: self.secret_format.map(
                |SecretFormatTable { prefix, alphabet, min_length, max_length }| {
                    let length = min_length.into()..=max_length.map_or(usize::MAX, usize::from);
                    SecretFormat::new(alphabet, length).prefix(&prefix)
                },
            ),
            tolerance: self.tolerance.map(seconds),
            retries_reuse_timestamp: self.retries_reuse_timestamp,
            id: list(self.id),
            id_scope: list(self.id_scope),
            optional_id: self.optional_id,
            event_type: list(self.event_type),
            data_path: self.data_path.unwrap_or_default(),
            batch: self.batch,
            body_limit: self.body_limit.map_or(defaults.body_limit, NonZeroUsize::get),
            retry_window: self.retry_window.map_or(defaults.retry_window, seconds),
            deadline: self.reply_deadline.map_or(defaults.deadline, |count| seconds(count.get())),
            success_status: self.success_status,
            empty_reply: self.empty_reply,
            ..defaults
        }
        .keep_headers(self.keep_headers.iter().map(String::as_str))
        .gives_up_on(self.gives_up_on);
        if self.drops_on_4xx {
            provider = provider.drops_on_4xx();
        }
        if let Some(TimeTable { field, format }) = self.timestamp {
            provider = provider.timestamp(field, format);
        }
        if let Some(TimeTable { field, format }) = self.event_time {
            provider = provider.event_time(field, format);
        }
        if let Some((prefix, alias)) = self.header_alias {
            provider = provider.header_alias(&prefix, &alias);
        }
        if let Some(parameter) = self.unsigned_get_handshake {
            provider = provider.unsigned_get_handshake(move |request| request.query(&parameter));
        }
        if let Some(EchoHandshake { event_type, echo }) = self.handshake {
            provider = provider.handshake(move |delivery| {
                delivery.event_type().filter(|name| *name == event_type)?;
                delivery.document().text_at(&echo).map(Handshake::text)
            });
        }
        provider
    }
}
