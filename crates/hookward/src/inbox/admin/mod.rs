//! What an operator can see and do. The command and the dashboard are both built on this.

mod bulk;
mod filter;
mod views;

use std::time::Duration;

use async_trait::async_trait;
pub use bulk::{Action, Bulk, Tally};
pub use filter::Filter;
pub use views::{Activity, Entry, ErrorGroup, Failure, Overview, Stats};

use super::{Record, State};
use crate::BoxError;

/// What an operator can do with an inbox store. Where the endpoint is `None`, all are meant.
/// To change every delivery that matches a filter, use [`Bulk`].
///
/// It works as `dyn InboxAdmin`. To implement it, use the `async-trait` crate.
#[async_trait]
pub trait InboxAdmin: Send + Sync {
    /// How many deliveries are in `state`.
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError>;

    /// How long ago the oldest pending delivery arrived.
    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError>;

    /// Each endpoint that has a delivery, in order of name.
    async fn overview(&self) -> Result<Vec<Overview>, BoxError>;

    /// The deliveries that match, newest first.
    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError>;

    /// The number and state of every delivery that matches, whatever the filter's limit. Those with
    /// the same order key are in the order in which they are handled.
    async fn find(&self, filter: &Filter) -> Result<Vec<(i64, State)>, BoxError>;

    /// The dead deliveries that match, by endpoint and last error, largest group first. The filter's
    /// state is ignored, and its limit counts groups.
    async fn dead_by_error(&self, filter: &Filter) -> Result<Vec<ErrorGroup>, BoxError>;

    /// One delivery, with its headers and body.
    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError>;

    /// A delivery's last [`Failure::KEPT`] failed attempts, newest first.
    async fn failures(&self, number: i64) -> Result<Vec<Failure>, BoxError>;

    /// Changes a few deliveries in one atomic step, and returns how many. It passes over those that
    /// are running or not in `state`, and erased ones unless it deletes.
    async fn apply(
        &self,
        action: Action,
        numbers: &[i64],
        state: Option<State>,
    ) -> Result<u64, BoxError>;

    /// Stops all workers from claiming these deliveries, which are still stored. Those that are
    /// claimed already still run.
    async fn pause(&self, pause: &Pause) -> Result<(), BoxError>;

    /// Lifts exactly this pause. Returns `false` if there was none.
    async fn resume(&self, pause: &Pause) -> Result<bool, BoxError>;

    /// The pauses in force, in order.
    async fn pauses(&self) -> Result<Vec<Pause>, BoxError>;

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

/// What is paused: an endpoint, a tenant at every endpoint, or a tenant at one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pause {
    endpoint: Option<String>,
    tenant: Option<String>,
}

impl Pause {
    /// It fails if neither is given, or if a name is empty: a slip must not pause everything.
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

impl std::fmt::Display for Pause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.tenant(), self.endpoint()) {
            (Some(tenant), Some(endpoint)) => write!(f, "tenant {tenant} at {endpoint}"),
            (Some(tenant), None) => write!(f, "tenant {tenant}"),
            (None, endpoint) => write!(f, "endpoint {}", endpoint.unwrap_or_default()),
        }
    }
}
