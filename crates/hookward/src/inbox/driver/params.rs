//! The parameters of every step except `claim`.

use std::time::Duration;

use crate::{
    dedupe::{Key, Token},
    inbox::{Record, State},
};

/// The parameters of [`store`](super::InboxStore::store).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct StoreParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The deliveries, in order of arrival. A key may appear more than once.
    pub deliveries: &'a [NewDelivery],
}

/// A delivery to store.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewDelivery {
    /// Its dedupe key, or `None` if it has no id.
    pub key: Option<Key>,
    /// Its contents.
    pub record: Record,
    /// Its order key and event time, if it has a key.
    pub order: Option<Order>,
}

/// A delivery's position in the queue of its order key.
///
/// Of the unfinished deliveries that share an endpoint, tenant and key, only the *head* can be
/// claimed. The head is the one that has been claimed before, if any. Otherwise it is the one with
/// the earliest time, with ties going to the lowest number.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Order {
    /// The key.
    pub key: String,
    /// When the event happened, in microseconds since the Unix epoch. If `None`, the time of
    /// arrival is used.
    pub event_micros: Option<i64>,
}

/// The parameters of [`renew`](super::InboxStore::renew).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RenewParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The tokens of the leases to extend.
    pub tokens: &'a [Token],
    /// How long from now the leases last.
    pub lease: Duration,
}

/// The parameters of [`settle`](super::InboxStore::settle).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct SettleParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The changes. There is at most one for each pair of delivery and token.
    pub changes: &'a [Change],
}

/// An update to a running delivery.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Change {
    /// The delivery's number.
    pub number: i64,
    /// The fencing token: the change applies only if the delivery still has this lease.
    pub token: Token,
    /// Its next state. With `Running`, it keeps its lease and only the other fields are written.
    pub state: State,
    /// How long until it is due again. It is zero for a delivery that becomes done or dead.
    pub delay: Duration,
    /// Its new last error. `None` keeps the old one.
    pub error: Option<String>,
    /// Its new retry counters.
    pub progress: Progress,
}

impl Change {
    /// The error to add to the delivery's [failed attempts](crate::inbox::FailedAttempt), if this
    /// change ends an attempt with one.
    pub fn failure(&self) -> Option<&str> {
        self.error.as_deref().filter(|_| self.state != State::Running)
    }
}

/// A delivery's retry counters. The worker computes them, and the store keeps all of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// How many attempts it has used. A claim does not count as one.
    pub attempts: u32,
    /// How many times in a row its lease expired.
    pub lost_leases: u32,
    /// The sum of its handler's [`retry_after`](crate::inbox::HandlerError::retry_after) waits.
    pub postponed: Duration,
}

/// The parameters of [`rescue`](super::InboxStore::rescue). A rescued delivery keeps its due time,
/// and stays marked as handled if it was.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RescueParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The caller's own leases. They are skipped even if expired, because the caller will still
    /// settle their deliveries.
    pub held: &'a [Token],
    /// The tokens of claims whose reply was lost. Their deliveries are rescued at once, with their
    /// counters and last error unchanged.
    pub abandoned: &'a [Token],
    /// The last error to set on deliveries whose lease expired. Their `lost_leases` also goes up by
    /// one.
    pub error: &'a str,
}

/// The parameters of [`prune`](super::InboxStore::prune).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct PruneParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// Only deliveries that have been done for at least this long are pruned.
    pub age: Duration,
    /// The most deliveries to prune.
    pub limit: u32,
    /// If set, deliveries are [erased](crate::inbox::Action::Erase) instead of deleted, and those
    /// that are already erased are skipped.
    pub only_erase: bool,
}

/// The parameters of [`begin`](super::InboxStore::begin).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BeginParams {
    /// The deliveries that the handler was given.
    pub numbers: Vec<i64>,
    /// The fencing token of the lease that covers them all.
    pub token: Token,
    /// If set, the transaction must not take part in a group commit.
    pub commit_alone: bool,
}
