use super::seconds;
use crate::provider::{Field, Provider, TimeFormat};
#[cfg(feature = "ed25519")]
use crate::provider::{Handshake, secret_formats};
#[cfg(feature = "fetched-keys")]
use crate::scheme::vendor::{PayPal, PubSub, Rsa, Sns, Vendor};

/// Discord, whose secret is the app's public key. Pings are answered for you.
#[cfg(feature = "ed25519")]
impl Provider {
    /// Discord's interactions. Discord acts on the response body, so use an inline handler.
    pub fn discord_interactions() -> Self {
        discord("discord-interactions", "1", Handshake::json(r#"{"type":1}"#))
            .id(Field::body("id"))
            .event_type([Field::body("type")])
            .retry_window(seconds(0))
    }

    /// Discord's webhook events.
    pub fn discord_events() -> Self {
        discord("discord-events", "0", Handshake { status: 204, ..Handshake::json("") })
            .event_type([Field::body("event.type")])
            .data_path("event.data")
            .success_status(204)
            .retry_window(seconds(600))
    }
}

#[cfg(feature = "ed25519")]
fn discord(name: &str, ping: &'static str, pong: Handshake) -> Provider {
    Provider::new(name, "x-signature-ed25519", crate::scheme::Discord)
        .secret_format(secret_formats::hex())
        // Discord documents neither the timestamp's unit nor whether a retry gets a new one.
        .timestamp(Field::header("x-signature-timestamp"), TimeFormat::Unchecked)
        .reply_deadline(seconds(3))
        .handshake(move |delivery| {
            (delivery.document().text_at("type")? == ping).then(|| pong.clone())
        })
}

#[cfg(feature = "ecdsa")]
impl Provider {
    /// SendGrid's event webhook, whose secret is the verification key. Each event is a delivery.
    pub fn sendgrid() -> Self {
        let scheme = crate::scheme::EcdsaP256::new("{timestamp}{body}");
        Self::new("sendgrid", "x-twilio-email-event-webhook-signature", scheme)
            .timestamp(Field::header("x-twilio-email-event-webhook-timestamp"), TimeFormat::Seconds)
            .retries_reuse_timestamp()
            .batch("*")
            .id(Field::body("sg_event_id"))
            .event_type([Field::body("event")])
            .event_time(Field::body("timestamp"), TimeFormat::Seconds)
            .retry_window(seconds(25 * 3600))
    }
}

/// Senders whose public keys a receiver [fetches](crate::fetch), so that it needs no secret. One
/// key signs for all of a vendor's customers, so each constructor takes the identifiers of your own
/// account.
#[cfg(feature = "fetched-keys")]
impl Provider {
    /// PayPal, for the webhook with this id. It signs **only a CRC32** of the body.
    pub fn paypal(webhook_id: &str) -> Self {
        let vendor = PayPal { webhook_id: webhook_id.trim().to_owned() };
        with_vendor(vendor, |scheme| Self::new("paypal", "paypal-transmission-sig", scheme))
            .timestamp(Field::header("paypal-transmission-time"), TimeFormat::Rfc3339)
            .retries_reuse_timestamp()
            .id(Field::body("id"))
            .event_type([Field::body("event_type")])
            .event_time(Field::body("create_time"), TimeFormat::Rfc3339)
            .data_path("resource")
            .retry_window(super::hours(76))
    }

    /// Amazon SNS, for one topic, with raw message delivery off. A subscription to that topic is
    /// confirmed for you.
    pub fn sns(topic_arn: &str) -> Self {
        with_vendor(Sns::new(topic_arn), |scheme| Self::signed_in_body("sns", "Signature", scheme))
            .id(Field::body("MessageId"))
            .event_type([Field::body("Type")])
            .event_time(Field::body("Timestamp"), TimeFormat::Rfc3339)
            .gives_up_on(300..500)
            .reply_deadline(seconds(15))
            .retry_window(super::hours(1))
    }

    /// A Google Pub/Sub push subscription with authentication on. Its audience is the endpoint's
    /// URL unless you configured another. The token authenticates the sender, and **does not cover
    /// the body**.
    pub fn google_pubsub(audience: &str, service_account: &str) -> Self {
        let [audience, service_account] =
            [audience, service_account].map(|text| text.trim().to_owned());
        let vendor = PubSub { audience, service_account };
        with_vendor(vendor, |scheme| Self::new("google-pubsub", "authorization", scheme))
            .id(Field::body("message.messageId"))
            // An id is unique only within its topic.
            .id_scope([Field::body("subscription")])
            .event_time(Field::body("message.publishTime"), TimeFormat::Rfc3339)
            .data_path("message")
            .body_limit(16 << 20)
            .needs_200()
            .retry_window(super::hours(7 * 24))
    }
}

#[cfg(feature = "fetched-keys")]
fn with_vendor(vendor: impl Vendor, provider: impl FnOnce(Rsa) -> Provider) -> Provider {
    let scheme = Rsa(std::sync::Arc::new(vendor));
    Provider { vendor: Some(scheme.clone()), ..provider(scheme) }
}
