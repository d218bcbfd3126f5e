use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::{Record, State};
use crate::BoxError;

/// What an operator can do with an inbox store. Where the endpoint is `None`, all are meant.
///
/// It works as `dyn InboxAdmin`. To implement it, use the `async-trait` crate.
#[async_trait]
pub trait InboxAdmin: Send + Sync {
    /// How many deliveries are in `state`.
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError>;

    /// How long ago the oldest pending delivery arrived.
    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError>;

    /// The deliveries that match, newest first.
    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError>;

    /// One delivery, with its headers and body.
    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError>;

    /// Makes a delivery pending now, with no attempts. A done one is then handled again.
    /// Returns `false` if it is running or does not exist.
    async fn retry(&self, number: i64) -> Result<bool, BoxError>;

    /// Deletes a delivery, so that a repeat of it counts as new.
    /// Returns `false` if it is running or does not exist.
    async fn delete(&self, number: i64) -> Result<bool, BoxError>;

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

/// How many deliveries are in each [`State`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Waiting for an attempt.
    pub pending: u64,
    /// With a worker.
    pub running: u64,
    /// Handled.
    pub done: u64,
    /// Given up on.
    pub dead: u64,
    /// How long ago the oldest pending one arrived.
    pub oldest_pending: Option<Duration>,
}

/// Which deliveries to list. The default is the newest 100.
#[derive(Debug, Clone)]
pub struct Filter {
    /// Only this endpoint's.
    pub endpoint: Option<String>,
    /// Only those in this state.
    pub state: Option<State>,
    /// Only those with this id.
    pub id: Option<String>,
    /// Only those with a lower number, to get the next page.
    pub before: Option<i64>,
    /// At most this many.
    pub limit: u32,
}

impl Default for Filter {
    fn default() -> Self {
        Self { endpoint: None, state: None, id: None, before: None, limit: 100 }
    }
}

/// A stored delivery and its progress, without its headers and body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its number in the store, which is never used again.
    pub number: i64,
    /// The endpoint that it arrived at.
    pub endpoint: String,
    /// Its tenant.
    pub tenant: Option<String>,
    /// The id that the provider gave it.
    pub id: Option<String>,
    /// Its event type.
    pub event_type: Option<String>,
    /// Its [order key](super::Inbox::order_by).
    pub order_key: Option<String>,
    /// Where it stands.
    pub state: State,
    /// How many attempts it has spent. One that is running now counts when it ends.
    pub attempts: u32,
    /// When it arrived.
    pub received_at: SystemTime,
    /// If pending, when it is due. If running, when its lease ends. Otherwise, when it ended.
    pub due_at: SystemTime,
    /// The last attempt's error.
    pub last_error: Option<String>,
}
