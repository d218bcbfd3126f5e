use super::{base64_of, seconds};
use crate::provider::{Field, Provider, TimeFormat};

/// Senders that sign the URL that they call. You configure that URL: it is never taken from a
/// request's headers, which a client controls.
impl Provider {
    /// Twilio.
    ///
    /// `public_url` is the URL as it is entered in Twilio's console. A request's query, if it has
    /// one, replaces that URL's. If `public_url` has no path, the request's is used.
    #[cfg(feature = "sha1")]
    pub fn twilio(public_url: &str) -> Self {
        Self::new("twilio", "x-twilio-signature", crate::scheme::Twilio::new(public_url))
            .secret_format(crate::provider::secret_formats::twilio())
            .id(Field::header("i-twilio-idempotency-token"))
            .reply_deadline(seconds(15))
            .retry_window(seconds(60))
    }

    /// Square. `public_url` is the subscription's [notification URL](crate::scheme::Hmac::public_url).
    pub fn square(public_url: &str) -> Self {
        let scheme = base64_of("{url}{body}").public_url(public_url);
        Self::new("square", "x-square-hmacsha256-signature", scheme)
            .id(Field::body("event_id"))
            .event_type([Field::body("type")])
            .event_time(Field::body("created_at"), TimeFormat::Rfc3339)
            .data_path("data")
    }

    /// HubSpot's v3 signature, whose secret is the client secret. `public_url` is the app's
    /// [target URL](crate::scheme::Hmac::public_url). Each event of a batch is a delivery.
    pub fn hubspot(public_url: &str) -> Self {
        let scheme = base64_of("{method}{url}{body}{timestamp}").public_url(public_url);
        // `eventId` alone is not unique.
        let subject = ["objectId", "propertyName", "fromObjectId", "toObjectId", "messageId"];
        let association = [
            "objectTypeId",
            "associationType",
            "associationTypeId",
            "associationRemoved",
            "isPrimaryAssociation",
        ];
        Self::new("hubspot", "x-hubspot-signature-v3", scheme)
            .timestamp(Field::header("x-hubspot-request-timestamp"), TimeFormat::Milliseconds)
            .batch("*")
            .id_from(["eventId", "portalId", "subscriptionId", "occurredAt"].map(Field::body))
            .id_scope(subject.into_iter().chain(association).map(Field::body))
            .event_type([Field::body("subscriptionType")])
            .event_time(Field::body("occurredAt"), TimeFormat::Milliseconds)
            .reply_deadline(seconds(5))
    }
}
