//! The contract between the inbox and a store. Read on only to write a store of your own.
//!
//! The store applies changes, and the [`Worker`](super::Worker) decides them. Three rules keep a
//! stuck party from stopping the healthy ones:
//!
//! 1. [`store`](InboxStore::store) and [`renew`](InboxStore::renew) wait for nothing that a
//!    handler can hold for long.
//! 2. No step waits on another party without a bound. Each ends within 15 s, and a step that is
//!    dropped part way leaves nothing locked.
//! 3. One bad row fails alone. Steps pass over rows that another party has locked, and when a step
//!    is [refused](StoreError::Refused), its caller tries the rows one by one.
//!
//! `testing::check_inbox_store` checks an implementation, and `testing::MemoryInboxStore` is a
//! short one to read.

mod claim;
mod params;

use std::{ops::DerefMut, pin::Pin};

pub use claim::{Candidate, ClaimParams, Claimed, ClaimedDelivery, Selection};
pub use params::{
    BeginParams, Change, NewDelivery, Order, Progress, PruneParams, RenewParams, RescueParams,
    SettleParams, StoreParams,
};

use super::{HandlerError, InboxAdmin, State};
use crate::BoxError;

/// Where deliveries are kept. Each step is atomic and durable, and timed by the store's clock.
pub trait InboxStore: Clone + Send + Sync + 'static {
    /// A handler's open transaction, which rolls back when dropped. It dereferences to what the
    /// handler writes through.
    type Transaction: DerefMut<Target: Send> + Send + 'static;

    /// Adds deliveries as pending, numbered in the order given. A key that is already there adds
    /// nothing, but if its delivery is dead, that becomes pending with no progress.
    fn store(&self, params: StoreParams<'_>)
    -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Makes due deliveries running under a new lease. [`ClaimParams`] says which.
    fn claim(
        &self,
        params: ClaimParams<'_>,
    ) -> impl Future<Output = Result<Claimed, StoreError>> + Send;

    /// Extends leases, and returns the numbers of the deliveries that are running under them.
    /// It must not write to a row that [`commit`](Self::commit) writes to.
    fn renew(
        &self,
        params: RenewParams<'_>,
    ) -> impl Future<Output = Result<Vec<i64>, StoreError>> + Send;

    /// Applies each change whose delivery is running under its token. A delivery that is marked as
    /// handled becomes done, whatever the change says. When a delivery with an order key becomes
    /// done or dead, the next with that key can be claimed.
    ///
    /// Returns each delivery's number and state afterwards, leaving out those that are gone or
    /// running under another token. One that is locked stays running.
    fn settle(
        &self,
        params: SettleParams<'_>,
    ) -> impl Future<Output = Result<Vec<(i64, State)>, StoreError>> + Send;

    /// Makes deliveries pending again whose lease has run out, and returns how many. Expiry is
    /// checked in the same atomic step as the write.
    fn rescue(
        &self,
        params: RescueParams<'_>,
    ) -> impl Future<Output = Result<u64, StoreError>> + Send;

    /// Deletes old done deliveries, and returns how many.
    fn prune(
        &self,
        params: PruneParams<'_>,
    ) -> impl Future<Output = Result<u64, StoreError>> + Send;

    /// Opens a transaction for a handler. It may wait for other handlers without a bound.
    fn begin(
        &self,
        params: &BeginParams,
    ) -> impl Future<Output = Result<Self::Transaction, StoreError>> + Send;

    /// A future that completes when the handler must give up this transaction. Its output stands in
    /// for the handler's own error.
    fn revoked(&self, transaction: &Self::Transaction) -> Revocation;

    /// Commits the handler's writes together with a mark on each of its deliveries that it was
    /// handled. They stay running until they are settled.
    fn commit(
        &self,
        transaction: Self::Transaction,
    ) -> impl Future<Output = Result<Commit, StoreError>> + Send;

    /// Undoes the handler's writes, and no one else's.
    fn rollback(&self, transaction: Self::Transaction) -> impl Future<Output = ()> + Send;

    /// Calls `wake` soon after any process adds a delivery, for as long as it is polled.
    /// It serves speed only: workers also poll.
    fn watch(
        &self,
        endpoint: &str,
        wake: impl Fn() + Send + Sync,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// The endpoints where a delivery has been due for a second, though none is running and none
    /// was done in the last minute, and nothing is paused.
    fn unattended(&self) -> impl Future<Output = Result<Vec<String>, StoreError>> + Send;

    /// The operator's view of the same deliveries.
    fn admin(&self) -> &dyn InboxAdmin;
}

/// What [`InboxStore::revoked`] returns.
pub type Revocation = Pin<Box<dyn Future<Output = HandlerError> + Send>>;

/// What became of a handler's transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Commit {
    /// It is durable.
    Committed,
    /// It was rolled back, because a delivery is no longer running under its token, or is marked
    /// as handled already.
    LeaseLost,
    /// It was rolled back because of another transaction. The handler runs again, alone, and spends
    /// no attempt.
    Conflict,
}

/// Why a step failed, sorted by whether its rows can be the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store is down, read-only or did not answer. The step may still take effect.
    #[error(transparent)]
    Unavailable(BoxError),
    /// The store answered with an error, and the step took no effect.
    #[error(transparent)]
    Refused(BoxError),
    /// The step waited in vain for another party's lock, and took no effect.
    #[error(transparent)]
    Locked(BoxError),
}

/// Runs a step with a backstop, in case a store panics or breaks its own bound.
pub(super) async fn step<T>(
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let deadline = || tokio::time::Instant::now() + std::time::Duration::from_secs(30);
    let result = crate::guard::guarded(std::pin::pin!(call), deadline).await;
    result.map_err(|why| StoreError::Unavailable(format!("the store {why}").into()))?
}
