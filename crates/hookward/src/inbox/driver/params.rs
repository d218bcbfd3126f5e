//! What each step but a claim is given.

use std::time::Duration;

use crate::{
    dedupe::{Key, Token},
    inbox::{Record, State},
};

/// For [`store`](super::InboxStore::store).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct StoreParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// In order of arrival. A key may appear more than once.
    pub deliveries: &'a [NewDelivery],
}

/// A delivery to store.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewDelivery {
    /// What its repeats share, if it has an id.
    pub key: Option<Key>,
    /// What arrived.
    pub record: Record,
    /// Its place among the deliveries that are handled one at a time.
    pub order: Option<Order>,
}

/// Among the unfinished deliveries of one endpoint, tenant and key, only the *head* can be claimed:
/// the one that was claimed before, or else the one with the earliest time and then lowest number.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Order {
    /// The key.
    pub key: String,
    /// When the event happened, in microseconds since 1970. `None` stands for its time of arrival.
    pub event_micros: Option<i64>,
}

/// For [`renew`](super::InboxStore::renew).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RenewParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The leases.
    pub tokens: &'a [Token],
    /// How long from now they last.
    pub lease: Duration,
}

/// For [`settle`](super::InboxStore::settle).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct SettleParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// At most one for each delivery and token.
    pub changes: &'a [Change],
}

/// What becomes of a running delivery.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Change {
    /// The delivery's number.
    pub number: i64,
    /// The lease that must still hold it.
    pub token: Token,
    /// Its next state. `Running` keeps the lease, and writes the rest.
    pub state: State,
    /// How long until it is due again. It is zero for a delivery that becomes done or dead.
    pub delay: Duration,
    /// Its new last error. `None` keeps the old one.
    pub error: Option<String>,
    /// Its new counts.
    pub progress: Progress,
}

impl Change {
    /// The error to keep as a [`Failure`](crate::inbox::Failure), if this ends an attempt with one.
    pub fn failure(&self) -> Option<&str> {
        self.error.as_deref().filter(|_| self.state != State::Running)
    }
}

/// The counts that a worker keeps with a delivery.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// The attempts that it has spent. A claim spends none.
    pub attempts: u32,
    /// How many times in a row its lease ran out.
    pub lost_leases: u32,
    /// The total that its handler has asked to wait.
    pub postponed: Duration,
}

/// For [`rescue`](super::InboxStore::rescue). A rescued delivery keeps its due time and its mark.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RescueParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// Leases to leave alone, even if they have run out: the caller has outcomes for them.
    pub held: &'a [Token],
    /// Leases of claims whose reply was lost. Their deliveries are rescued at once, and unchanged.
    pub abandoned: &'a [Token],
    /// The last error of the others, which also count one more lost lease.
    pub error: &'a str,
}

/// For [`prune`](super::InboxStore::prune).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct PruneParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// How long ago a delivery must have been done.
    pub age: Duration,
    /// The most to delete.
    pub limit: u32,
    /// Whether to [erase](crate::inbox::Action::Erase) those that are not erased yet, and delete none.
    pub only_erase: bool,
}

/// For [`begin`](super::InboxStore::begin).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BeginParams {
    /// The deliveries that the handler was given.
    pub numbers: Vec<i64>,
    /// The lease that holds them all.
    pub token: Token,
    /// Whether the transaction must not share its commit with another.
    pub alone: bool,
}
