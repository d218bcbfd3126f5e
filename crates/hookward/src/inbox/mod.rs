//! Store first, acknowledge, and work later.
//!
//! An adapter's `store_in` commits each delivery to an [`Inbox`] before it answers 200, and a
//! [`Worker`], in this process or another, handles it at least once. `hookward-sqlx` has the stores.
//!
//! ```text
//! pending ─ claim ─► running ─ success ─► done ─ 31 days ─► deleted
//!                      ├─ error, panic, timeout ─► pending after a backoff, or dead when out of attempts
//!                      ├─ permanent error ─► dead
//!                      └─ retry_after, shutdown, lease lost ─► pending, with no attempt spent
//! dead ─ an operator's retry, or the provider delivers it again ─► pending
//! ```

mod admin;
mod commit;
pub mod driver;
mod handler_error;
mod order;
mod record;
mod state;
#[cfg(feature = "opentelemetry")]
mod trace;
mod transaction;
mod worker;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

pub use admin::{
    Action, Activity, Bulk, Entry, ErrorGroup, Failure, Filter, InboxAdmin, Overview, Pause, Stats,
    Tally,
};
pub use driver::InboxStore;
pub use handler_error::HandlerError;
pub use order::OrderBy;
pub use record::Record;
pub use state::State;
use tokio::sync::watch;
pub use transaction::Transaction;
pub use worker::{DeadLetter, Health, Worker};

use self::driver::NewDelivery;
use crate::{BoxError, ConfigError, Delivery, dedupe::Key};

const MAX_ENDPOINT_BYTES: usize = 500;

/// One endpoint's deliveries in a store. Clones share their commits.
pub struct Inbox<S> {
    shared: Arc<Shared<S>>,
    order: Option<order::KeyFunction>,
}

struct Shared<S> {
    store: S,
    endpoint: String,
    provider: OnceLock<String>,
    queue: commit::Queue,
    /// Tells this process's workers of new deliveries.
    arrivals: watch::Sender<()>,
}

impl<S: InboxStore> Inbox<S> {
    /// The inbox of `endpoint`. Its replicas and workers give the same name. Other endpoints must
    /// give another, because a provider sends one id to all of them.
    ///
    /// # Panics
    /// If the name is blank, has a control character, or is over 500 bytes.
    #[track_caller]
    pub fn new(store: S, endpoint: &str) -> Self {
        assert!(
            !endpoint.trim().is_empty()
                && !endpoint.contains(char::is_control)
                && endpoint.len() <= MAX_ENDPOINT_BYTES,
            "an inbox needs an endpoint name of 1 to {MAX_ENDPOINT_BYTES} bytes, on one line"
        );
        let shared = Shared {
            store,
            endpoint: endpoint.to_owned(),
            provider: OnceLock::new(),
            queue: commit::Queue::default(),
            arrivals: watch::Sender::new(()),
        };
        Self { shared: Arc::new(shared), order: None }
    }

    /// Handles deliveries with the same key one at a time, oldest first, across all replicas.
    ///
    /// `key` is a dotted path into the body, such as `"data.object.customer"`, or a function from
    /// `&Delivery` to `Option<String>`. Keys are scoped to the tenant. A delivery with no key waits
    /// for no other. The key is worked out when a delivery is stored, so set it on the inbox that
    /// receives; workers need not know it.
    #[must_use]
    pub fn order_by<Kind>(mut self, key: impl OrderBy<Kind>) -> Self {
        self.order = Some(order::KeyFunction::new(key));
        self
    }

    /// Stores a delivery that you verified yourself. `Ok` means that it is durable, or was already
    /// there: answer 200. On an error answer 503. It waits while the database is locked, so give it
    /// a timeout below the sender's.
    pub async fn enqueue(&self, delivery: &Delivery) -> Result<(), BoxError> {
        self.enqueue_all(std::slice::from_ref(delivery)).await
    }

    /// Like [`enqueue`](Self::enqueue), for the events of a batch: all are stored, or none.
    pub async fn enqueue_all(&self, deliveries: &[Delivery]) -> Result<(), BoxError> {
        let mut rows = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            self.reserve_for(delivery.provider())?;
            rows.push(NewDelivery {
                key: delivery.id().map(|id| Key::new(&self.shared.endpoint, delivery.tenant(), id)),
                record: Record::new(delivery),
                order: self.order.as_ref().and_then(|key| key.order_of(delivery)),
            });
        }
        if rows.is_empty() { Ok(()) } else { commit::submit(&self.shared, rows).await }
    }

    /// An inbox takes one provider, because two could use the same id for different events.
    pub(crate) fn reserve_for(&self, provider: &str) -> Result<(), ConfigError> {
        match self.shared.provider.get_or_init(|| provider.to_owned()) {
            first if first == provider => Ok(()),
            first => Err(ConfigError::Setting(format!(
                "the inbox {:?} is given to both {first} and {provider}, whose ids could collide; \
                 give each an inbox with its own endpoint name",
                self.shared.endpoint
            ))),
        }
    }
}

impl<S> Clone for Inbox<S> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), order: self.order.clone() }
    }
}

impl<S> fmt::Debug for Inbox<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.shared.endpoint).finish()
    }
}
