use std::time::Duration;

use super::{base64_of, hex_of_body, hours, seconds};
use crate::provider::{Field, Provider, TimeFormat, secret_formats};

/// Shops, payment services and ledgers that send an HMAC of the body.
impl Provider {
    /// Shopify, under `x-shopify-*` or `shopify-*` header names.
    pub fn shopify() -> Self {
        Self::new("shopify", "x-shopify-hmac-sha256", base64_of("{body}"))
            .id(Field::header("x-shopify-webhook-id"))
            .secret_format(secret_formats::shopify())
            .event_type([Field::header("x-shopify-topic")])
            .event_time(Field::header("x-shopify-triggered-at"), TimeFormat::Rfc3339)
            .keep_headers(["x-shopify-shop-domain", "x-shopify-event-id", "x-shopify-api-version"])
            .header_alias("x-shopify-", "shopify-")
            .body_limit(10 << 20)
            .reply_deadline(seconds(5))
            .retry_window(hours(4))
    }

    /// WooCommerce. Its ping is answered for you. Its delivery id is not unique, so deliveries have
    /// no id and are not deduplicated.
    pub fn woocommerce() -> Self {
        Self::new("woocommerce", "x-wc-webhook-signature", base64_of("{body}"))
            .event_type([Field::header("x-wc-webhook-topic")])
            .keep_headers(["x-wc-webhook-source", "x-wc-webhook-id", "x-wc-webhook-delivery-id"])
            .needs_200()
            .retry_window(Duration::ZERO)
            .unsigned_post_handshake(|request| {
                let is_ping = request.header("x-wc-webhook-topic").is_none();
                request.field("webhook_id").filter(|_| is_ping).map(|_| String::new())
            })
    }

    /// Lemon Squeezy. It sends no id, and stops retrying within three minutes.
    pub fn lemon_squeezy() -> Self {
        Self::new("lemon-squeezy", "x-signature", hex_of_body())
            .event_type([Field::body("meta.event_name")])
            .data_path("data")
            .needs_200()
            .retry_window(seconds(180))
    }

    /// Razorpay. Retries are signed with the secret of the first attempt, so keep the old secret
    /// for a day after a rotation.
    pub fn razorpay() -> Self {
        Self::new("razorpay", "x-razorpay-signature", hex_of_body())
            .id(Field::header("x-razorpay-event-id"))
            .event_type([Field::body("event")])
            .event_time(Field::body("created_at"), TimeFormat::Seconds)
            .data_path("payload")
            .reply_deadline(seconds(5))
    }

    /// QuickBooks, whose secret is the verifier token. Each CloudEvent is a delivery. A body in
    /// the older format is one delivery, with no id or type.
    pub fn quickbooks() -> Self {
        Self::new("quickbooks", "intuit-signature", base64_of("{body}"))
            .batch("*")
            .id(Field::body("id"))
            .id_scope(["intuitaccountid", "intuitentityid", "type"].map(Field::body))
            .optional_id()
            .event_type([Field::body("type")])
            .event_time(Field::body("time"), TimeFormat::Rfc3339)
            .needs_200()
            .reply_deadline(seconds(3))
    }
}
