use super::{base64_of, hex_of_body, hours, seconds};
use crate::{
    Secret,
    provider::{Field, Handshake, Provider, TimeFormat, secret_formats},
    scheme::{KeyFormat, Token},
};

/// Other senders that sign the body with an HMAC.
impl Provider {
    /// Davi. Its envelope is unpublished, so read it as your own type or as JSON.
    ///
    /// Its events arrive out of order, and the body's `timestamp` is the attempt's time, not the
    /// event's: where order matters, read the resource again from Davi's API.
    pub fn davi() -> Self {
        let scheme = hex_of_body().prefix("sha256=").key_format(KeyFormat::Sha256Hex);
        Self::new("davi", "x-webhook-signature", scheme)
            .id(Field::header("x-webhook-delivery"))
            .reply_deadline(seconds(30))
            .drops_on_4xx()
    }

    /// Linear.
    pub fn linear() -> Self {
        Self::new("linear", "linear-signature", hex_of_body())
            .secret_format(secret_formats::linear())
            .timestamp(Field::body("webhookTimestamp"), TimeFormat::Milliseconds)
            .tolerance(seconds(60))
            .retries_reuse_timestamp()
            .id(Field::header("linear-delivery"))
            .event_type([Field::body("type")])
            .event_time(Field::body("createdAt"), TimeFormat::Rfc3339)
            .body_limit(5 << 20)
            .needs_200()
            .reply_deadline(seconds(5))
            .retry_window(hours(8))
    }

    /// Meta: WhatsApp, Messenger, Instagram and Facebook. The receiver's secret is the app secret.
    ///
    /// `verify_token` is the text that you give Meta for its `GET`
    /// [handshake](Self::unsigned_get_handshake). Each `entry` is a delivery, whose type is the request's
    /// `object`. It has no id.
    pub fn meta(verify_token: Secret) -> Self {
        match verify_token.material().map(Token::matcher) {
            Ok(matches) => Self::meta_without_token().unsigned_get_handshake(move |request| {
                let is_ours = request.query("hub.mode")? == "subscribe"
                    && matches(&request.query("hub.verify_token")?);
                request.query("hub.challenge").filter(|_| is_ours)
            }),
            Err(cause) => Self {
                argument_error: Some(format!("the verify token {cause}")),
                ..Self::meta_without_token()
            },
        }
    }

    pub(in crate::provider) fn meta_without_token() -> Self {
        Self::new("meta", "x-hub-signature-256", hex_of_body().prefix("sha256="))
            .batch("entry.*")
            .event_type([Field::body("object")])
            .body_limit(5 << 20)
            .needs_200()
            .reply_deadline(seconds(5))
            .retry_window(hours(7 * 24))
            .unsigned_get_handshake(|_| None)
    }

    /// Dropbox, whose secret is the app secret. Its `GET` [handshake](Self::unsigned_get_handshake)
    /// is answered for you. Its notifications have no id or type.
    pub fn dropbox() -> Self {
        Self::new("dropbox", "x-dropbox-signature", hex_of_body())
            .needs_200()
            .retry_window(seconds(600))
            .unsigned_get_handshake(|request| request.query("challenge"))
    }

    /// Sentry's integrations, whose secret is the client secret. A type is the resource and the
    /// action, as in `issue.created`. It waits only 1 s, so prefer the inbox.
    pub fn sentry() -> Self {
        Self::new("sentry", "sentry-hook-signature", hex_of_body())
            .id(Field::header("request-id"))
            .keep_headers(["sentry-hook-resource"])
            .event_type_with(|delivery| {
                let resource = delivery.header("sentry-hook-resource")?;
                Some(format!("{resource}.{}", delivery.document().text_at("action")?))
            })
            .data_path("data")
            .reply_deadline(seconds(1))
    }

    /// PagerDuty's v3 webhooks.
    pub fn pagerduty() -> Self {
        Self::new("pagerduty", "x-pagerduty-signature", hex_of_body().prefix("v1=").separator(","))
            .id(Field::body("event.id"))
            .event_type([Field::body("event.event_type")])
            .event_time(Field::body("event.occurred_at"), TimeFormat::Rfc3339)
            .data_path("event.data")
            .drops_on_4xx()
            .reply_deadline(seconds(5))
            .retry_window(hours(48))
    }

    /// Notion, whose secret is the verification token.
    ///
    /// Notion delivers that token in a request to the endpoint. The receiver answers 200, but never
    /// uses or logs the token, because anyone can send such a request. Read it with `hookward
    /// listen`.
    pub fn notion() -> Self {
        const TOKEN: &str = "verification_token";
        Self::new("notion", "x-notion-signature", hex_of_body().prefix("sha256="))
            .id(Field::body("id"))
            .event_type([Field::body("type")])
            .event_time(Field::body("timestamp"), TimeFormat::Rfc3339)
            .unsigned_post_handshake(|request| request.field(TOKEN).map(|_| String::new()))
            .handshake(|delivery| match delivery.id() {
                None => delivery.document().text_at(TOKEN).map(|_| Handshake::text("")),
                Some(_) => None,
            })
    }

    /// DocuSign Connect, with any of its HMAC keys. It sends no id.
    pub fn docusign() -> Self {
        Self::new("docusign", "x-docusign-signature-{n}", base64_of("{body}"))
            .event_type([Field::body("event")])
            .data_path("data")
            .body_limit(25 << 20)
            .needs_200()
    }

    /// Vercel.
    #[cfg(feature = "sha1")]
    pub fn vercel() -> Self {
        Self::new("vercel", "x-vercel-signature", crate::scheme::Hmac::sha1("{body}"))
            .id(Field::body("id"))
            .event_type([Field::body("type")])
            .event_time(Field::body("createdAt"), TimeFormat::Milliseconds)
            .data_path("payload")
            .reply_deadline(seconds(30))
    }

    /// Intercom, whose secret is the app's client secret. Its `ping` has no id.
    #[cfg(feature = "sha1")]
    pub fn intercom() -> Self {
        Self::new(
            "intercom",
            "x-hub-signature",
            crate::scheme::Hmac::sha1("{body}").prefix("sha1="),
        )
        .id(Field::body("id"))
        .optional_id()
        .event_type([Field::body("topic")])
        .event_time(Field::body("created_at"), TimeFormat::Seconds)
        .data_path("data.item")
        .reply_deadline(seconds(5))
    }
}
