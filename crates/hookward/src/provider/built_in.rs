use std::time::Duration;

use super::{Field, Handshake, Provider, TimeFormat, secret_forms};
use crate::{
    Delivery,
    scheme::{Encoding, Hmac, KeyFormat, Standard},
};

/// The built-in providers. The manual's provider table says what each signs and retries.
impl Provider {
    /// [Doquill](crate::doquill): Standard Webhooks, under `webhook-*` names only.
    pub fn doquill() -> Self {
        Self { id_echo: Some("id"), ..Self::standard_as("doquill", "webhook-", KeyFormat::Base64) }
            .event_time(Field::body("created_at"), TimeFormat::Rfc3339)
    }

    /// Davi. Its envelope is unpublished, so read it as your own type or as JSON.
    ///
    /// Its events arrive out of order, and the body's `timestamp` is the attempt's time, not the
    /// event's: where order matters, read the resource again from Davi's API.
    pub fn davi() -> Self {
        let scheme = Hmac::sha256("{body}").prefix("sha256=").key_format(KeyFormat::Sha256Hex);
        Self::new("davi", "x-webhook-signature", scheme)
            .id(Field::header("x-webhook-delivery"))
            .waits_for(Duration::from_secs(30))
            .drops_on_4xx()
    }

    /// Any Standard Webhooks sender, under `webhook-*` or `svix-*` header names.
    /// A `whpk_` public key checks `v1a` signatures, and needs the `ed25519` feature.
    pub fn standard() -> Self {
        Self::standard_as("standard", "webhook-", KeyFormat::Base64)
            .header_alias("webhook-", "svix-")
            .retry_window(Duration::from_hours(76))
    }

    /// Svix, and those who send through it, such as Clerk and Resend.
    pub fn svix() -> Self {
        Self::standard_as("svix", "svix-", KeyFormat::Base64)
            .header_alias("svix-", "webhook-")
            .retry_window(Duration::from_hours(28))
    }

    /// OpenAI.
    pub fn openai() -> Self {
        Self::standard_as("openai", "webhook-", KeyFormat::Base64IfPrefixed)
            .secret_form(secret_forms::STANDARD_OR_TEXT)
            // OpenAI says only "a few seconds".
            .waits_for(Duration::from_secs(5))
            .retry_window(Duration::from_hours(72))
    }

    /// Polar, with either of its key derivations.
    pub fn polar() -> Self {
        Self::standard_as("polar", "webhook-", KeyFormat::Base64OrText)
            .secret_form(secret_forms::STANDARD_OR_TEXT)
            .waits_for(Duration::from_secs(10))
            .retry_window(Duration::from_hours(4))
    }

    /// Stripe.
    pub fn stripe() -> Self {
        Self::new("stripe", "stripe-signature", Hmac::sha256("{timestamp}.{body}").prefix("v1="))
            .secret_form(secret_forms::STRIPE)
            .event_time(Field::body("created"), TimeFormat::Seconds)
            .timestamp(Field::header_entry("stripe-signature", "t="), TimeFormat::Seconds)
            .id(Field::body("id"))
            .event_type([Field::body("type")])
            .data_path("data")
            .retry_window(Duration::from_hours(72))
    }

    /// GitHub. It never retries by itself, so prefer the inbox.
    ///
    /// One event has the same GUID at every hook that gets it, so the id is `GUID:hook id`.
    pub fn github() -> Self {
        let github =
            Self::new("github", "x-hub-signature-256", Hmac::sha256("{body}").prefix("sha256="))
                .id(Field::header("x-github-delivery"))
                .event_type([Field::header("x-github-event")])
                .keep_headers(["x-github-hook-id"])
                .body_limit(25 << 20)
                .retry_window(Duration::ZERO);
        Self { id_scope: Some(Field::header("x-github-hook-id")), ..github }
    }

    /// Shopify, under `x-shopify-*` or `shopify-*` header names.
    pub fn shopify() -> Self {
        Self::new(
            "shopify",
            "x-shopify-hmac-sha256",
            Hmac::sha256("{body}").encoding(Encoding::Base64),
        )
        .id(Field::header("x-shopify-webhook-id"))
        .secret_form(secret_forms::SHOPIFY)
        .event_type([Field::header("x-shopify-topic")])
        .keep_headers([
            "x-shopify-shop-domain",
            "x-shopify-event-id",
            "x-shopify-triggered-at",
            "x-shopify-api-version",
        ])
        .header_alias("x-shopify-", "shopify-")
        .body_limit(10 << 20)
        .waits_for(Duration::from_secs(5))
        .retry_window(Duration::from_hours(4))
    }

    /// Slack's events, slash commands and interactions. `url_verification` is answered for you.
    pub fn slack() -> Self {
        let slack = Self::new(
            "slack",
            "x-slack-signature",
            Hmac::sha256("v0:{timestamp}:{body}").prefix("v0="),
        )
        .timestamp(Field::header("x-slack-request-timestamp"), TimeFormat::Seconds)
        .id(Field::body("event_id"))
        .secret_form(secret_forms::SLACK)
        .event_type(["event.type", "command", "type"].map(Field::body))
        .data_path("event")
        .needs_200()
        .waits_for(Duration::from_secs(3))
        // An app can ask for hourly retries over a day, after the usual three.
        .retry_window(Duration::from_hours(25))
        .handshake(slack_handshake);
        Self { retries_keep_time: true, id_is_optional: true, ..slack }
    }

    /// Paddle Billing.
    pub fn paddle() -> Self {
        let paddle = Self::new(
            "paddle",
            "paddle-signature",
            Hmac::sha256("{timestamp}:{body}").prefix("h1="),
        )
        .timestamp(Field::header_entry("paddle-signature", "ts="), TimeFormat::Seconds)
        .id(Field::body("event_id"))
        .event_type([Field::body("event_type")])
        .secret_form(secret_forms::PADDLE)
        .data_path("data")
        .needs_200()
        .waits_for(Duration::from_secs(5))
        .retry_window(Duration::from_hours(72));
        Self { entry_separator: ";", retries_keep_time: true, ..paddle }
    }

    /// Linear.
    pub fn linear() -> Self {
        let linear = Self::new("linear", "linear-signature", Hmac::sha256("{body}"))
            .secret_form(secret_forms::LINEAR)
            .timestamp(Field::body("webhookTimestamp"), TimeFormat::Milliseconds)
            .tolerance(Duration::from_secs(60))
            .id(Field::header("linear-delivery"))
            .event_type([Field::body("type")])
            .body_limit(5 << 20)
            .needs_200()
            .waits_for(Duration::from_secs(5))
            .retry_window(Duration::from_hours(8));
        Self { retries_keep_time: true, ..linear }
    }

    /// Twilio, which signs the URL that it calls.
    ///
    /// `public_url` is that URL, as Twilio's console has it. The query is taken from each request
    /// that has one, and so is the path if `public_url` has none.
    #[cfg(feature = "sha1")]
    pub fn twilio(public_url: &str) -> Self {
        Self::new("twilio", "x-twilio-signature", crate::scheme::Twilio::new(public_url))
            .secret_form(secret_forms::TWILIO)
            .id(Field::header("i-twilio-idempotency-token"))
            .waits_for(Duration::from_secs(15))
            .retry_window(Duration::from_secs(60))
    }

    /// Discord's interactions, whose reply carries content: use an inline handler.
    /// The secret is the app's public key. Pings are answered for you.
    #[cfg(feature = "ed25519")]
    pub fn discord_interactions() -> Self {
        Self::discord_as("discord-interactions")
            .id(Field::body("id"))
            .event_type([Field::body("type")])
            .retry_window(Duration::ZERO)
            .handshake(|delivery| discord_handshake(delivery, "1", 200, r#"{"type":1}"#))
    }

    /// Discord's webhook events. The secret is the app's public key. Pings are answered for you.
    #[cfg(feature = "ed25519")]
    pub fn discord_events() -> Self {
        Self::discord_as("discord-events")
            .event_type([Field::body("event.type")])
            .data_path("event.data")
            .handshake(|delivery| discord_handshake(delivery, "0", 204, ""))
    }

    #[cfg(feature = "ed25519")]
    fn discord_as(name: &str) -> Self {
        Self::new(name, "x-signature-ed25519", crate::scheme::Discord)
            .secret_form(secret_forms::DISCORD)
            // Discord documents neither the unit nor whether a retry gets a new one.
            .timestamp(Field::header("x-signature-timestamp"), TimeFormat::Unchecked)
            .waits_for(Duration::from_secs(3))
    }

    fn standard_as(name: &str, prefix: &str, key_format: KeyFormat) -> Self {
        Self::new(name, &format!("{prefix}signature"), Standard::new(key_format))
            .secret_form(secret_forms::STANDARD)
            .timestamp(Field::header(&format!("{prefix}timestamp")), TimeFormat::Seconds)
            .id(Field::header(&format!("{prefix}id")))
            .event_type([Field::body("type")])
            .data_path("data")
            .waits_for(Duration::from_secs(15))
    }
}

fn slack_handshake(delivery: &Delivery) -> Option<Handshake> {
    let field = |name| delivery.document().text_at(name);
    let body = match delivery.event_type() {
        Some("url_verification") => field("challenge")?,
        None => field("ssl_check").map(|_| String::new())?,
        Some(_) => return None,
    };
    Some(Handshake { status: 200, content_type: "text/plain; charset=utf-8", body })
}

#[cfg(feature = "ed25519")]
fn discord_handshake(
    delivery: &Delivery,
    ping: &str,
    status: u16,
    body: &str,
) -> Option<Handshake> {
    let is_ping = delivery.document().text_at("type")? == ping;
    is_ping.then(|| Handshake { status, content_type: "application/json", body: body.to_owned() })
}
