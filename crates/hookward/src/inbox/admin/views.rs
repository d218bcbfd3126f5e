//! The values that [`InboxAdmin`](super::InboxAdmin) returns. A store builds each from its `new` or
//! `default`, and then sets the other fields.

use std::time::{Duration, SystemTime};

use crate::inbox::State;

/// How many deliveries are in each [`State`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Waiting for an attempt.
    pub pending: u64,
    /// Claimed by a worker.
    pub running: u64,
    /// Handled, or erased.
    pub done: u64,
    /// Failed permanently, or out of attempts.
    pub dead: u64,
    /// How long ago the oldest pending one arrived.
    pub oldest_pending: Option<Duration>,
}

/// A summary of one endpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EndpointOverview {
    /// The endpoint's name.
    pub endpoint: String,
    /// How many of its deliveries are in each state.
    pub stats: Stats,
    /// When its newest delivery arrived.
    pub last_received_at: Option<SystemTime>,
    /// The last 24 clock hours, oldest first. The last is the current, incomplete hour.
    pub hours: [HourlyActivity; 24],
}

/// What happened in one hour. Deliveries that were deleted since are not counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HourlyActivity {
    /// Deliveries that arrived.
    pub arrivals: u64,
    /// Attempts that failed.
    pub failures: u64,
}

/// A stored delivery and its progress, without its headers and body.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its number in the store. Numbers are never reused.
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
    /// Its state.
    pub state: State,
    /// Whether it was [erased](super::Action::Erase). An erased delivery is always done.
    pub is_erased: bool,
    /// How many attempts it has used. A running attempt is counted when it ends.
    pub attempts: u32,
    /// When it arrived.
    pub received_at: SystemTime,
    /// When it is due if it is pending, when its lease expires if it is running, and otherwise when
    /// it finished.
    pub due_at: SystemTime,
    /// The last attempt's error.
    pub last_error: Option<String>,
}

impl Entry {
    /// A pending delivery that is due from its arrival, with no optional field set.
    pub fn new(number: i64, endpoint: String, provider: String, received_at: SystemTime) -> Self {
        Self {
            number,
            endpoint,
            provider,
            tenant: None,
            id: None,
            event_type: None,
            order_key: None,
            state: State::Pending,
            is_erased: false,
            attempts: 0,
            received_at,
            due_at: received_at,
            last_error: None,
        }
    }
}

/// An attempt that ended in an error.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// When it was recorded.
    pub failed_at: SystemTime,
    /// Its error.
    pub error: String,
}

impl FailedAttempt {
    /// How many failed attempts a store keeps for each delivery.
    pub const MAX_KEPT: usize = 10;

    /// An attempt that ended with `error`.
    pub fn new(failed_at: SystemTime, error: String) -> Self {
        Self { failed_at, error }
    }
}

/// One endpoint's dead deliveries that have the same last error.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErrorGroup {
    /// The endpoint.
    pub endpoint: String,
    /// The last error, or an empty string if they have none.
    pub error: String,
    /// How many there are.
    pub count: u64,
    /// The highest delivery number in the group.
    pub newest: i64,
    /// When a delivery in the group last became dead.
    pub last_died_at: SystemTime,
}

impl ErrorGroup {
    /// An empty group.
    pub fn new(endpoint: String, error: String) -> Self {
        Self { endpoint, error, count: 0, newest: 0, last_died_at: SystemTime::UNIX_EPOCH }
    }
}
