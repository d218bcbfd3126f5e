//! Store first, acknowledge, and work later.
//!
//! An adapter's `store_in` commits each delivery to an [`Inbox`] before it answers 200, and a
//! [`Worker`], in this process or another, handles it at least once. `hookward-sqlx` has the stores.
//!
//! ```text
//! pending ─ claim ─► running ─ success ─► done ─ 31 days ─► deleted
//!                      ├─ error, panic, timeout, lease ran out ─► pending after a backoff,
//!                      │                                          or dead when out of attempts
//!                      ├─ permanent error ─► dead
//!                      └─ cut short by shutdown ─► pending, attempt refunded
//! dead ─ an operator's retry, or the provider delivers it again ─► pending
//! ```

mod admin;
mod attempt;
mod chores;
mod commit;
mod record;
mod run;
mod store;
mod transaction;
mod worker;

use std::{fmt, sync::Arc};

pub use admin::{Entry, Filter, InboxAdmin, Stats};
pub use attempt::HandlerError;
pub use record::Record;
pub use store::{Attempt, Change, InboxStore, State};
use tokio::sync::watch;
pub use transaction::Transaction;
pub use worker::Worker;

/// One endpoint's deliveries in a store. Clones share their commits.
pub struct Inbox<S>(Arc<Shared<S>>);

struct Shared<S> {
    store: S,
    endpoint: String,
    queue: commit::Queue,
    /// Tells this process's workers of new deliveries.
    arrivals: watch::Sender<()>,
}

impl<S: InboxStore> Inbox<S> {
    /// The inbox of `endpoint`. Its replicas and workers give the same name. Other endpoints must
    /// give another, because a provider sends one id to all of them.
    pub fn new(store: S, endpoint: &str) -> Self {
        Self(Arc::new(Shared {
            store,
            endpoint: endpoint.to_owned(),
            queue: commit::Queue::default(),
            arrivals: watch::Sender::new(()),
        }))
    }
}

impl<S> Clone for Inbox<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for Inbox<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.0.endpoint).finish()
    }
}
