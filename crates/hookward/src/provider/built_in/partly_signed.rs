use super::{base64_of, hours};
use crate::{
    provider::{Field, Provider, TimeFormat, secret_formats},
    scheme::{Hmac, KeyFormat},
};

/// Senders that put an HMAC in the body, and sign only some fields.
impl Provider {
    /// Mailgun's events, whose secret is the webhook signing key. It signs a time and a token, and
    /// **not the event**.
    pub fn mailgun() -> Self {
        let scheme = Hmac::sha256("{field:signature.timestamp}{field:signature.token}");
        Self::signed_in_body("mailgun", "signature.signature", scheme)
            .timestamp(Field::body("signature.timestamp"), TimeFormat::Seconds)
            .retries_reuse_timestamp()
            // The id is unique only within a day.
            .id_from(["event-data.id", "event-data.timestamp"].map(Field::body))
            .event_type([Field::body("event-data.event")])
            .event_time(Field::body("event-data.timestamp"), TimeFormat::Seconds)
            .data_path("event-data")
            .needs_200()
            .gives_up_on([406])
            .retry_window(hours(9))
    }

    /// Adyen's payment notifications, as JSON. Each `NotificationRequestItem` is a delivery, of
    /// which **only eight fields** are signed.
    pub fn adyen() -> Self {
        let content = "{field:pspReference}:{field:originalReference}:{field:merchantAccountCode}:\
            {field:merchantReference}:{field:amount.value}:{field:amount.currency}:\
            {field:eventCode}:{field:success}";
        let scheme = base64_of(content).key_format(KeyFormat::Hex);
        // `pspReference` is not unique: some events put a stored token or a file name in it.
        let other_signed = [
            "merchantAccountCode",
            "amount.value",
            "amount.currency",
            "originalReference",
            "merchantReference",
        ];
        Self::signed_in_body("adyen", "additionalData.hmacSignature", scheme)
            .secret_format(secret_formats::hex())
            .batch("notificationItems.*.NotificationRequestItem")
            .id_from(["pspReference", "eventCode", "success"].map(Field::body))
            .id_scope(other_signed.map(Field::body))
            .event_type([Field::body("eventCode")])
            .event_time(Field::body("eventDate"), TimeFormat::Rfc3339)
            .retry_window(hours(30 * 24))
    }
}
