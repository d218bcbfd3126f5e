//! What an operator is shown. Stores build these.

use std::time::{Duration, SystemTime};

use crate::inbox::State;

/// How many deliveries are in each [`State`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Waiting for an attempt.
    pub pending: u64,
    /// With a worker.
    pub running: u64,
    /// Handled, or erased.
    pub done: u64,
    /// Given up on.
    pub dead: u64,
    /// How long ago the oldest pending one arrived.
    pub oldest_pending: Option<Duration>,
}

/// One endpoint at a glance.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overview {
    /// Its name.
    pub endpoint: String,
    /// Its counts.
    pub stats: Stats,
    /// When its newest delivery arrived.
    pub last_received_at: Option<SystemTime>,
    /// The last day by the hours of the clock, ending with the one that is under way.
    pub hours: [Activity; 24],
}

/// What happened in one hour, as far as it is still stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// Deliveries that arrived.
    pub arrivals: u64,
    /// Attempts that failed.
    pub failures: u64,
}

/// A stored delivery and its progress, without its headers and body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its number in the store, which is never used again.
    pub number: i64,
    /// The endpoint that it arrived at.
    pub endpoint: String,
    /// The provider's name.
    pub provider: String,
    /// Its tenant.
    pub tenant: Option<String>,
    /// The id that the provider gave it.
    pub id: Option<String>,
    /// Its event type.
    pub event_type: Option<String>,
    /// Its [order key](crate::inbox::Inbox::order_by).
    pub order_key: Option<String>,
    /// Where it stands.
    pub state: State,
    /// Whether it was [erased](super::Action::Erase). If so, it is done.
    pub is_erased: bool,
    /// How many attempts it has spent. One that is running now counts when it ends.
    pub attempts: u32,
    /// When it arrived.
    pub received_at: SystemTime,
    /// If pending, when it is due. If running, when its lease ends. Otherwise, when it ended.
    pub due_at: SystemTime,
    /// The last attempt's error.
    pub last_error: Option<String>,
}

/// An attempt that ended in an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// When it was recorded.
    pub failed_at: SystemTime,
    /// Its error.
    pub error: String,
}

impl Failure {
    /// How many a store keeps for each delivery.
    pub const KEPT: usize = 10;
}

/// One endpoint's dead deliveries that have the same last error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ErrorGroup {
    /// The endpoint.
    pub endpoint: String,
    /// The error, which is empty if they have none.
    pub error: String,
    /// How many there are.
    pub count: u64,
    /// The highest of their numbers.
    pub newest: i64,
    /// When the latest of them died.
    pub last_died_at: SystemTime,
}
