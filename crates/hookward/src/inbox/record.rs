use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;

use crate::{
    Attempt, Delivery,
    delivery::{Contents, Origin},
};

/// A delivery as a store keeps it. No text in it holds a NUL.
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
    /// The provider's [data path](crate::Provider::data_path), so that workers need no provider.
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

    /// Private, because only what was verified may become a delivery.
    pub(super) fn into_delivery(self, attempt: Attempt) -> Delivery {
        let Self { provider, tenant, id, event_type, secret_name, data_path, headers, body } = self;
        // Only an edit by hand can damage them, and they are hints: the signature never covered them.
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

/// Postgres refuses a NUL in text, and would refuse the delivery on every retry.
pub(super) fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
