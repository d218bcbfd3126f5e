use serde_json::json;

use super::{base64_of, hours, seconds};
use crate::{
    provider::{Field, Handshake, Provider, TimeFormat, secret_formats},
    scheme::Hmac,
};

/// Senders that sign a timestamp and the body with an HMAC.
impl Provider {
    /// Stripe.
    pub fn stripe() -> Self {
        let scheme = Hmac::sha256("{timestamp}.{body}").prefix("v1=").separator(",");
        Self::new("stripe", "stripe-signature", scheme)
            .secret_format(secret_formats::stripe())
            .timestamp(Field::header_entry("stripe-signature", "t="), TimeFormat::Seconds)
            .id(Field::body("id"))
            .event_type([Field::body("type")])
            .event_time(Field::body("created"), TimeFormat::Seconds)
            .data_path("data")
            .retry_window(hours(72))
    }

    /// Slack's events, slash commands and interactions. `url_verification` and `ssl_check` are
    /// answered for you.
    pub fn slack() -> Self {
        Self::new("slack", "x-slack-signature", hmac_v0())
            .secret_format(secret_formats::slack())
            .timestamp(Field::header("x-slack-request-timestamp"), TimeFormat::Seconds)
            .retries_reuse_timestamp()
            .id(Field::body("event_id"))
            .optional_id()
            .event_type(["event.type", "command", "type"].map(Field::body))
            .event_time(Field::body("event_time"), TimeFormat::Seconds)
            .data_path("event")
            .needs_200()
            .reply_deadline(seconds(3))
            // An app can ask for hourly retries over a day, after the usual three.
            .retry_window(hours(25))
            .unsigned_post_handshake(|request| request.field("ssl_check").map(|_| String::new()))
            .handshake(|delivery| match (delivery.event_type(), delivery.document()) {
                (Some("url_verification"), body) => body.text_at("challenge").map(Handshake::text),
                (None, body) => body.text_at("ssl_check").map(|_| Handshake::text("")),
                _ => None,
            })
    }

    /// Paddle Billing.
    pub fn paddle() -> Self {
        let scheme = Hmac::sha256("{timestamp}:{body}").prefix("h1=").separator(";");
        Self::new("paddle", "paddle-signature", scheme)
            .secret_format(secret_formats::paddle())
            .timestamp(Field::header_entry("paddle-signature", "ts="), TimeFormat::Seconds)
            .retries_reuse_timestamp()
            .id(Field::body("event_id"))
            .event_type([Field::body("event_type")])
            .event_time(Field::body("occurred_at"), TimeFormat::Rfc3339)
            .data_path("data")
            .needs_200()
            .reply_deadline(seconds(5))
            .retry_window(hours(72))
    }

    /// Zoom, whose secret is the secret token. Its URL validation request is verified and then
    /// answered for you. It sends no id.
    pub fn zoom() -> Self {
        Self::new("zoom", "x-zm-signature", hmac_v0())
            .timestamp(Field::header("x-zm-request-timestamp"), TimeFormat::Seconds)
            .retries_reuse_timestamp()
            .event_type([Field::body("event")])
            .event_time(Field::body("event_ts"), TimeFormat::Milliseconds)
            .data_path("payload")
            .needs_200()
            .drops_on_4xx()
            .reply_deadline(seconds(3))
            .retry_window(hours(2))
            .keyed_handshake(|delivery, key| {
                delivery.event_type().filter(|name| *name == "endpoint.url_validation")?;
                let token = delivery.document().text_at("payload.plainToken")?;
                let mac = const_hex::encode(key.mac(token.as_bytes())?);
                Some(Handshake::json(
                    json!({ "plainToken": token, "encryptedToken": mac }).to_string(),
                ))
            })
    }

    /// Twitch's EventSub. Its challenge is answered for you. The notice that a subscription has
    /// ended has the type `revocation`.
    pub fn twitch() -> Self {
        let scheme = Hmac::sha256("{id}{timestamp}{body}").prefix("sha256=");
        Self::new("twitch", "twitch-eventsub-message-signature", scheme)
            .timestamp(Field::header("twitch-eventsub-message-timestamp"), TimeFormat::Rfc3339)
            .tolerance(seconds(600))
            .id(Field::header("twitch-eventsub-message-id"))
            // The headers that hold the message and subscription types are not signed, so the type
            // is read from the body.
            .event_type([Field::body("subscription.type")])
            .event_type_with(|delivery| {
                let status = delivery.document().text_at("subscription.status")?;
                (status != "enabled").then(|| "revocation".to_owned())
            })
            .data_path("event")
            .reply_deadline(seconds(3))
            .retry_window(seconds(600))
            .handshake(|delivery| {
                let status = delivery.document().text_at("subscription.status");
                status.is_none_or(|status| status != "enabled").then_some(())?;
                delivery.document().text_at("challenge").map(Handshake::text)
            })
    }

    /// WorkOS.
    pub fn workos() -> Self {
        Self::new("workos", "workos-signature", Hmac::sha256("{timestamp}.{body}").prefix("v1="))
            .timestamp(Field::header_entry("workos-signature", "t="), TimeFormat::Milliseconds)
            .id(Field::body("id"))
            .event_type([Field::body("event")])
            .event_time(Field::body("created_at"), TimeFormat::Rfc3339)
            .data_path("data")
            .needs_200()
            .retry_window(hours(72))
    }

    /// Zendesk. The id is the invocation id header. You write a trigger's body yourself, so an `id`
    /// there may be a ticket's rather than the event's.
    pub fn zendesk() -> Self {
        Self::new("zendesk", "x-zendesk-webhook-signature", base64_of("{timestamp}{body}"))
            .timestamp(Field::header("x-zendesk-webhook-signature-timestamp"), TimeFormat::Rfc3339)
            .retries_reuse_timestamp()
            .id(Field::header("x-zendesk-webhook-invocation-id"))
            .event_type([Field::body("type")])
            .event_time(Field::body("time"), TimeFormat::Rfc3339)
            .retry_window(hours(1))
    }
}

fn hmac_v0() -> Hmac {
    Hmac::sha256("v0:{timestamp}:{body}").prefix("v0=")
}
