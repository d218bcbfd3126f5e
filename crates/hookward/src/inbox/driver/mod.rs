//! The contract between the inbox and a store. You need this module only to write a store.
//!
//! The [`Worker`](super::Worker) decides each state change, and the store applies it in one atomic
//! *step*, which is a method of [`InboxStore`]. Three rules keep a stuck handler, replica or
//! database session from stopping the healthy ones:
//!
//! 1. [`store`](InboxStore::store) and [`renew`](InboxStore::renew) never wait for a lock or
//!    connection that a handler can hold for long.
//! 2. Every wait is bounded. A step ends within 15 s, and leaves nothing locked if its future is
//!    dropped.
//! 3. One bad row does not fail its batch. Steps skip rows that another session has locked, and
//!    when a step is [rejected](StoreError::Rejected), its caller splits the batch to isolate the
//!    row.
//!
//! `testing::check_inbox_store` is the conformance suite, and `testing::MemoryInboxStore` is a
//! short reference implementation. These are the steps that one delivery goes through:
//!
//! ```
//! # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
//! use StoreStep::*;
//! let (record, steps) = std::sync::mpsc::channel();
//! let store = MemoryInboxStore::new().with_faults(move |step| {
//!     record.send(step).unwrap();
//!     None
//! });
//! let inbox = Inbox::new(store, "renders");
//! Sender::random(Provider::doquill()).request("{}").deliver(&inbox, None).await;
//! drain(Worker::transactional(inbox, async |_: Delivery, mut transaction: Transaction<_>| {
//!     transaction.connection().await?;
//!     Ok(())
//! }))
//! .await;
//!
//! // Leaves out the worker's polling.
//! let steps = steps.try_iter().filter(|step| !matches!(step, Rescue | Claim | Prune));
//! assert_eq!(Vec::from_iter(steps), [Store, Begin, Commit, Settle]);
//! # Ok(()) }
//! ```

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

/// Storage for an inbox. Each step is atomic and durable, and takes its time from the store's own
/// clock. See [the module's rules](self).
pub trait InboxStore: Clone + Send + Sync + 'static {
    /// A handler's open transaction, which rolls back when dropped. It dereferences to the
    /// connection that the handler writes through.
    type Transaction: DerefMut<Target: Send> + Send + 'static;

    /// Inserts deliveries as pending, numbered in the order given. A duplicate key inserts nothing,
    /// but if the existing delivery is dead, it becomes pending again with its counters reset.
    fn store(&self, params: StoreParams<'_>)
    -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Claims due deliveries: they become running, under a new lease. [`ClaimParams`] describes how
    /// they are chosen.
    fn claim(
        &self,
        params: ClaimParams<'_>,
    ) -> impl Future<Output = Result<Claimed, StoreError>> + Send;

    /// Extends leases, and returns the numbers of the deliveries that are still running under them.
    /// It must not write to any row that [`commit`](Self::commit) writes to, or the two could
    /// conflict.
    fn renew(
        &self,
        params: RenewParams<'_>,
    ) -> impl Future<Output = Result<Vec<i64>, StoreError>> + Send;

    /// Records outcomes. A change applies only if its delivery is still running under the change's
    /// token. A delivery that [`commit`](Self::commit) marked as handled becomes done, whatever the
    /// change says. When a delivery with an order key becomes done or dead, the next one with that
    /// key is unblocked.
    ///
    /// Returns the number and resulting state of each delivery, except those that were deleted or
    /// are running under another token. A delivery whose row is locked is skipped, and returned as
    /// running.
    fn settle(
        &self,
        params: SettleParams<'_>,
    ) -> impl Future<Output = Result<Vec<(i64, State)>, StoreError>> + Send;

    /// Makes deliveries whose lease has expired pending again, and returns how many. The expiry
    /// check and the write are atomic, so a concurrent renewal cannot be overwritten.
    fn rescue(
        &self,
        params: RescueParams<'_>,
    ) -> impl Future<Output = Result<u64, StoreError>> + Send;

    /// Deletes or erases old done deliveries, and returns how many.
    fn prune(
        &self,
        params: PruneParams<'_>,
    ) -> impl Future<Output = Result<u64, StoreError>> + Send;

    /// Begins a transaction for a handler. As an exception to rule 2, it may wait indefinitely for
    /// other handlers.
    fn begin(
        &self,
        params: &BeginParams,
    ) -> impl Future<Output = Result<Self::Transaction, StoreError>> + Send;

    /// Returns a future that completes if the store needs this transaction to end early. The worker
    /// then cancels the handler, and uses the future's output as the handler's error.
    fn revoked(&self, transaction: &Self::Transaction) -> Revocation;

    /// Marks the handler's deliveries as handled, and commits that together with its writes. The
    /// deliveries stay running until they are settled.
    fn commit(
        &self,
        transaction: Self::Transaction,
    ) -> impl Future<Output = Result<CommitOutcome, StoreError>> + Send;

    /// Rolls back this handler's writes. Handlers that share its commit are not affected.
    fn rollback(&self, transaction: Self::Transaction) -> impl Future<Output = ()> + Send;

    /// Calls `wake` soon after any process stores a delivery, until the future is dropped. This
    /// only lowers latency: workers also poll, so a missed call loses nothing.
    fn watch(
        &self,
        endpoint: &str,
        wake: impl Fn() + Send + Sync,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// The endpoints that seem to have no worker: a delivery has been due for a second, none is
    /// running, none was done in the last minute, and no pause applies.
    fn unattended_endpoints(&self) -> impl Future<Output = Result<Vec<String>, StoreError>> + Send;

    /// The operator's API to the same deliveries.
    fn admin(&self) -> &dyn InboxAdmin;
}

/// What [`InboxStore::revoked`] returns.
pub type Revocation = Pin<Box<dyn Future<Output = HandlerError> + Send>>;

/// The result of committing a handler's transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommitOutcome {
    /// It is durable.
    Committed,
    /// It was rolled back, because one of its deliveries is no longer running under its token, or
    /// is already marked as handled.
    LeaseLost,
    /// It was rolled back because of another transaction. The handler runs again with
    /// [`commit_alone`](BeginParams::commit_alone), and this does not count as an attempt.
    Conflict,
}

/// Why a step failed. The variant tells the caller whether the step may have taken effect, and
/// whether one of its rows may be the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store is down, read-only or did not answer. The step may still take effect.
    #[error(transparent)]
    Unavailable(BoxError),
    /// The store answered with an error, such as a constraint violation. The step had no effect.
    #[error(transparent)]
    Rejected(BoxError),
    /// The step timed out on another session's lock, or deadlocked. It had no effect.
    #[error(transparent)]
    Locked(BoxError),
}

/// Runs a step, and turns a panic or a hang in the store into [`StoreError::Unavailable`].
pub(super) async fn step<T>(
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let deadline = tokio::time::Instant::now() + std::time::Duration::from_secs(30);
    let result = crate::guard::guarded(call, deadline).await;
    result.map_err(|why| StoreError::Unavailable(format!("the store {why}").into()))?
}
