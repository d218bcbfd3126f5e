//! A durable inbox: store each delivery, acknowledge it, and handle it later.
//!
//! An adapter's `store_in` commits each delivery to an [`Inbox`] before it answers 200, and a
//! [`Worker`], in this process or another, handles it at least once. `hookward-sqlx` has the stores.
//!
//! ```text
//! pending ─ claim ─► running ─ success ─► done ─ 31 days ─► deleted
//!                      ├─ error, panic, timeout ─► pending after a backoff, or dead when out of attempts
//!                      ├─ permanent error ─► dead
//!                      └─ retry_after, shutdown, lease lost ─► pending, without using an attempt
//! dead ─ an operator's retry, or the provider delivers it again ─► pending
//! ```
//!
//! ```
//! use hookward::inbox::{HandlerError, Inbox, InboxAdmin, Worker};
//! use hookward::testing::{MemoryInboxStore, Sender, doquill};
//! use hookward::{Provider, WebhookEvent};
//!
//! async fn on_render(webhook: WebhookEvent) -> Result<(), HandlerError> {
//!     println!("{:?}", webhook.event);
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! let store = MemoryInboxStore::new();
//! let inbox = Inbox::new(store.clone(), "renders");
//!
//! // The provider sends one event twice. In a server, `store_in` would receive it.
//! let sender = Sender::random(Provider::doquill());
//! for _ in 0..2 {
//!     sender.request(doquill::render_succeeded()).id("msg_1").deliver(&inbox, None).await;
//! }
//!
//! Worker::new(inbox, on_render).run_until_idle().await?;
//! let stats = store.stats(None).await?;
//! assert_eq!((stats.done, stats.pending), (1, 0));
//! # Ok(()) }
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
    Action, BulkAction, BulkProgress, EndpointOverview, Entry, ErrorGroup, FailedAttempt, Filter,
    HourlyActivity, InboxAdmin, PauseScope, Stats,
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

/// One endpoint's deliveries in a store. Clones share one group commit queue.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let sender = Sender::random(Provider::doquill());
/// # let (request, secret) = (sender.request(doquill::ping()).sign(), sender.secret());
/// let store = MemoryInboxStore::new();
/// let inbox = Inbox::new(store.clone(), "renders");
///
/// let verifier = hookward::Verifier::new(Provider::doquill(), [secret])?;
/// let delivery = verifier.verify(&request.headers, request.body)?;
/// inbox.enqueue(&delivery).await?;
/// inbox.enqueue(&delivery).await?; // A repeat succeeds, and is not stored again.
/// assert_eq!(store.count(Some("renders"), State::Pending).await?, 1);
/// # Ok(()) }
/// ```
pub struct Inbox<S> {
    shared: Arc<Shared<S>>,
    order: Option<order::KeyFunction>,
}

struct Shared<S> {
    store: S,
    endpoint: String,
    provider: OnceLock<String>,
    queue: commit::Queue,
    /// Wakes this process's workers when deliveries are stored.
    arrivals: watch::Sender<()>,
}

impl<S: InboxStore> Inbox<S> {
    /// Opens the inbox named `endpoint`. All of an endpoint's replicas and workers must use the
    /// same name. Different endpoints must use different names: ids are deduplicated by name, and a
    /// provider sends the same id to each of its endpoints.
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
    /// `&Delivery` to `Option<String>`. Keys are scoped to the tenant, and a delivery with no key
    /// is not ordered. The key is computed when a delivery is stored, so set it on the inbox that
    /// receives requests; workers do not need it.
    ///
    /// ```
    /// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let store = MemoryInboxStore::new();
    /// # let inbox = Inbox::new(store.clone(), "renders");
    /// # let sender = Sender::random(Provider::doquill());
    /// let inbox = inbox.order_by("customer");
    /// for (id, day) in [("newer", 2), ("older", 1)] {
    ///     let body = format!(r#"{{"customer":"cus_1","created_at":"2026-01-0{day}T00:00:00Z"}}"#);
    ///     sender.request(body).id(id).deliver(&inbox, None).await;
    /// }
    ///
    /// let (record, handled) = std::sync::mpsc::channel();
    /// drain(Worker::new(inbox, move |delivery: Delivery| {
    ///     record.send(delivery.id().unwrap().to_owned()).unwrap();
    ///     async { Ok(()) }
    /// }))
    /// .await;
    /// assert_eq!(Vec::from_iter(handled.try_iter()), ["older", "newer"]);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn order_by<Kind>(mut self, key: impl OrderBy<Kind>) -> Self {
        self.order = Some(order::KeyFunction::new(key));
        self
    }

    /// Stores a delivery that you verified yourself. `Ok` means that it is durable, or is a
    /// duplicate: answer 200. On an error, answer 503. It keeps retrying while the database is
    /// locked, so wrap it in a timeout that is shorter than the sender's.
    pub async fn enqueue(&self, delivery: &Delivery) -> Result<(), BoxError> {
        self.enqueue_all(std::slice::from_ref(delivery)).await
    }

    /// Like [`enqueue`](Self::enqueue), for several deliveries at once: either all are stored, or
    /// none.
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

    /// Binds the inbox to one provider, because two providers could use the same id for different
    /// events.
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
