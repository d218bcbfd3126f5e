//! Order keys: deliveries that share a key are handled one at a time.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use super::{driver::Order, record::storable};
use crate::{Delivery, telemetry::LogLimit};

/// Longer keys are hashed, because databases limit the size of an index entry.
const MAX_KEY_BYTES: usize = 200;

/// The argument of [`Inbox::order_by`](super::Inbox::order_by): a dotted path, or a function from
/// `&Delivery` to `Option<String>`. `Kind` is an inferred marker that keeps the two implementations
/// from overlapping.
pub trait OrderBy<Kind>: Send + Sync + 'static {
    /// The delivery's key, if it has one.
    fn key(&self, delivery: &Delivery) -> Option<String>;
}

impl OrderBy<&'static str> for &'static str {
    fn key(&self, delivery: &Delivery) -> Option<String> {
        delivery.document().text_at(self)
    }
}

impl<F: Fn(&Delivery) -> Option<String> + Send + Sync + 'static> OrderBy<fn()> for F {
    fn key(&self, delivery: &Delivery) -> Option<String> {
        self(delivery)
    }
}

type KeyOf = dyn Fn(&Delivery) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(super) struct KeyFunction(Arc<KeyOf>);

impl KeyFunction {
    pub(super) fn new<Kind>(key: impl OrderBy<Kind>) -> Self {
        Self(Arc::new(move |delivery| key.key(delivery)))
    }

    pub(super) fn order_of(&self, delivery: &Delivery) -> Option<Order> {
        static LOG_LIMIT: LogLimit = LogLimit::new();
        let key = catch_unwind(AssertUnwindSafe(|| self.0(delivery))).unwrap_or_else(|_| {
            if let Some(suppressed) = LOG_LIMIT.admit() {
                let id = delivery.id();
                tracing::error!(
                    id,
                    suppressed,
                    "the order_by function panicked, so the delivery is stored without an order key"
                );
            }
            None
        });
        let key = key.filter(|key| !key.is_empty())?;
        Some(Order {
            key: match key.len() {
                ..=MAX_KEY_BYTES => storable(&key),
                _ => const_hex::encode(Sha256::digest(key)),
            },
            event_micros: delivery.event_time().and_then(|time| time.as_micros().try_into().ok()),
        })
    }
}
