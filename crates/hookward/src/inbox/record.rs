use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;

use crate::{
    Attempt, Delivery,
    delivery::{Contents, Origin},
};

/// A delivery's contents, as a store keeps them. No string contains a NUL character.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    /// The provider's name.
    pub provider: String,
    /// The tenant.
    pub tenant: Option<String>,
    /// The id.
    pub id: Option<String>,
    /// The event type.
    pub event_type: Option<String>,
    /// The name of the secret that matched.
    pub secret_name: String,
    /// The provider's [data path](crate::Provider::data_path). It is stored so that a worker can
    /// parse the event without a `Provider`.
    pub data_path: String,
    /// The kept headers, as a JSON object.
    pub headers: String,
    /// The raw body.
    pub body: Bytes,
}

impl Record {
    pub(super) fn new(delivery: &Delivery) -> Self {
        let headers = delivery.0.headers.iter().cloned();
        #[cfg(feature = "opentelemetry")]
        let headers = headers.chain(super::trace::header());
        Self {
            provider: storable(delivery.provider()),
            tenant: delivery.tenant().map(storable),
            id: delivery.id().map(storable),
            event_type: delivery.event_type().map(storable),
            secret_name: storable(delivery.secret_name()),
            data_path: delivery.0.origin.data_path.clone(),
            headers: headers.collect::<serde_json::Value>().to_string(),
            body: delivery.body().clone(),
        }
    }

    /// Not public, because that would let unverified data become a `Delivery`.
    pub(super) fn into_delivery(self, attempt: Attempt) -> Delivery {
        let Self { provider, tenant, id, event_type, secret_name, data_path, headers, body } = self;
        // Headers are malformed only if the row was edited by hand. They are dropped then: the
        // signature never covered them, so they are only advisory.
        let headers: BTreeMap<_, _> = serde_json::from_str(&headers).unwrap_or_default();
        Delivery(Arc::new(Contents {
            origin: Arc::new(Origin {
                provider,
                tenant,
                secret_name,
                type_paths: Vec::new(),
                type_rule: None,
                data_path,
                event_time: None,
            }),
            id,
            event_type: event_type.into(),
            headers: headers.into_iter().collect(),
            body,
            attempt: Some(attempt),
        }))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("provider", &self.provider)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// Replaces NUL characters. Postgres rejects them in text, so the delivery could never be stored.
pub(super) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
