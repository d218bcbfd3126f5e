//! The operator's API. The `hookward` command and the dashboard are both built on it.

mod bulk;
mod filter;
mod views;

use std::time::Duration;

use async_trait::async_trait;
pub use bulk::{Action, BulkAction, BulkProgress};
pub use filter::Filter;
pub use views::{EndpointOverview, Entry, ErrorGroup, FailedAttempt, HourlyActivity, Stats};

use super::{Record, State};
use crate::BoxError;

/// Inspects and changes the deliveries in an inbox store. An `endpoint` of `None` means every
/// endpoint. To change every delivery that matches a filter, use [`BulkAction`].
///
/// It can be used as `dyn InboxAdmin`. To implement it, use the `async-trait` crate.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// sender.request("{}").deliver(&inbox, None).await;
/// drain(Worker::new(inbox, async |_: Delivery| Err(HandlerError::permanent("no account")))).await;
///
/// let dead = store.list(&Filter { state: Some(State::Dead), ..Filter::default() }).await?;
/// assert_eq!(dead[0].last_error.as_deref(), Some("no account"));
///
/// assert!(store.retry(dead[0].number).await?);
/// let stats = store.stats(Some("renders")).await?;
/// assert_eq!((stats.pending, stats.dead), (1, 0));
/// # Ok(()) }
/// ```
#[async_trait]
pub trait InboxAdmin: Send + Sync {
    /// How many deliveries are in `state`.
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError>;

    /// How long ago the oldest pending delivery arrived.
    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError>;

    /// A summary of each endpoint that has deliveries, sorted by name.
    async fn overview(&self) -> Result<Vec<EndpointOverview>, BoxError>;

    /// The deliveries that match, newest first.
    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError>;

    /// The number and state of every delivery that matches, ignoring the filter's limit. Deliveries
    /// that share an order key are listed in the order in which they are handled.
    async fn find(&self, filter: &Filter) -> Result<Vec<(i64, State)>, BoxError>;

    /// Groups the matching dead deliveries by endpoint and last error, largest group first. The
    /// filter's state is ignored, and its limit applies to the number of groups.
    async fn dead_by_error(&self, filter: &Filter) -> Result<Vec<ErrorGroup>, BoxError>;

    /// One delivery, with its headers and body.
    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError>;

    /// A delivery's latest failed attempts, newest first, up to [`FailedAttempt::MAX_KEPT`].
    async fn failures(&self, number: i64) -> Result<Vec<FailedAttempt>, BoxError>;

    /// Applies `action` to a small batch of deliveries atomically, and returns how many changed.
    ///
    /// It skips running deliveries, and those that are not in `state` if one is given. Only
    /// [`Action::Delete`] applies to erased deliveries.
    async fn apply(
        &self,
        action: Action,
        numbers: &[i64],
        state: Option<State>,
    ) -> Result<u64, BoxError>;

    /// Stops all workers from claiming the deliveries in `scope`. New deliveries are still stored,
    /// and those that are already claimed still run.
    async fn pause(&self, scope: &PauseScope) -> Result<(), BoxError>;

    /// Lifts the pause with exactly this scope. Returns `false` if there was none.
    async fn resume(&self, scope: &PauseScope) -> Result<bool, BoxError>;

    /// The scopes that are paused, sorted by endpoint and then tenant.
    async fn pauses(&self) -> Result<Vec<PauseScope>, BoxError>;

    /// One delivery, without reading its headers and body.
    async fn entry(&self, number: i64) -> Result<Option<Entry>, BoxError> {
        let up_to =
            Filter { before: Some(number.saturating_add(1)), limit: 1, ..Filter::default() };
        Ok(self.list(&up_to).await?.pop().filter(|entry| entry.number == number))
    }

    /// Applies [`Action::Retry`]. Returns `false` if the delivery is running, erased or not there.
    async fn retry(&self, number: i64) -> Result<bool, BoxError> {
        Ok(self.apply(Action::Retry, &[number], None).await? == 1)
    }

    /// Applies [`Action::Erase`]. Returns `false` if the delivery is running, erased or not there.
    async fn erase(&self, number: i64) -> Result<bool, BoxError> {
        Ok(self.apply(Action::Erase, &[number], None).await? == 1)
    }

    /// Applies [`Action::Delete`]. Returns `false` if the delivery is running or not there.
    async fn delete(&self, number: i64) -> Result<bool, BoxError> {
        Ok(self.apply(Action::Delete, &[number], None).await? == 1)
    }

    /// Every count, and the age of the oldest pending delivery.
    async fn stats(&self, endpoint: Option<&str>) -> Result<Stats, BoxError> {
        Ok(Stats {
            pending: self.count(endpoint, State::Pending).await?,
            running: self.count(endpoint, State::Running).await?,
            done: self.count(endpoint, State::Done).await?,
            dead: self.count(endpoint, State::Dead).await?,
            oldest_pending: self.oldest_pending(endpoint).await?,
        })
    }
}

/// What a pause covers: an endpoint, a tenant at every endpoint, or a tenant at one endpoint.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// store.pause(&PauseScope::new(None, Some("acme"))?).await?;
/// for tenant in ["acme", "globex"] {
///     sender.request("{}").deliver(&inbox, Some(tenant)).await;
/// }
/// let entries = drain(Worker::new(inbox, async |_: Delivery| Ok(()))).await;
/// assert_eq!([entries[0].state, entries[1].state], [State::Pending, State::Done]);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PauseScope {
    endpoint: Option<String>,
    tenant: Option<String>,
}

impl PauseScope {
    /// Fails if both are `None` or if a name is empty, so that a mistake cannot pause everything.
    pub fn new(endpoint: Option<&str>, tenant: Option<&str>) -> Result<Self, BoxError> {
        if endpoint.or(tenant).is_none() || endpoint == Some("") || tenant == Some("") {
            return Err("a pause needs the name of an endpoint, of a tenant, or of both".into());
        }
        let stored = super::record::storable;
        Ok(Self { endpoint: endpoint.map(stored), tenant: tenant.map(stored) })
    }

    /// The endpoint, or `None` for all.
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// The tenant, or `None` for all.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }
}

impl std::fmt::Display for PauseScope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.tenant(), self.endpoint()) {
            (Some(tenant), Some(endpoint)) => write!(f, "tenant {tenant} at {endpoint}"),
            (Some(tenant), None) => write!(f, "tenant {tenant}"),
            (None, endpoint) => write!(f, "endpoint {}", endpoint.unwrap_or_default()),
        }
    }
}
