//! Applies an action to many deliveries, in batches.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Entry, Filter, InboxAdmin};
use crate::{BoxError, inbox::State};

/// The batch size doubles while a batch takes less than this, and halves otherwise. The cost of a
/// batch depends on the size of its bodies, which is not known in advance.
const BATCH_TIME: Duration = Duration::from_millis(25);
const MIN_BATCH: usize = 8;
const MAX_BATCH: usize = 512;

/// What an operator can do to a delivery that is not running.
// Exhaustive on purpose: a store must implement every action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Makes it due now, and resets its count of attempts. A done delivery is handled again.
    Retry,
    /// Removes its body, headers and errors, but keeps its id, so that a repeat is still dropped.
    /// It can no longer be retried. A pending or dead delivery becomes done without being handled.
    Erase,
    /// Deletes it, so that a repeat of it counts as new.
    Delete,
}

/// An [`Action`] on every delivery that matches a filter.
///
/// It has two phases, so that an operator can confirm the count: [`plan`](Self::plan) fixes the set
/// of deliveries, and [`run`](Self::run) changes them.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// # sender.request("{}").deliver(&inbox, None).await;
/// # drain(Worker::new(inbox, async |_: Delivery| Err("the request timed out".into()))).await;
/// // The store has one dead letter, whose last error is "the request timed out".
/// let filter = Filter { error_contains: Some("timed out".into()), ..Filter::default() };
/// let replay = BulkAction::plan(&store, Action::Retry, filter).await?;
/// assert_eq!(replay.total(), 1);
///
/// let progress = replay.run(&store, |progress| println!("{} so far", progress.changed)).await?;
/// assert_eq!(progress.changed, 1);
/// assert_eq!(store.count(None, State::Pending).await?, 1);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct BulkAction {
    action: Action,
    state: Option<State>,
    deliveries: Vec<(i64, State)>,
}

/// How many deliveries a [`BulkAction`] has processed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BulkProgress {
    /// Deliveries that it changed.
    pub changed: u64,
    /// Deliveries that it skipped, because they were running, deleted or no longer in the filter's
    /// state.
    pub skipped: u64,
}

impl BulkAction {
    /// Finds every delivery that matches, ignoring the filter's limit. It changes nothing.
    ///
    /// A retry selects only dead deliveries, unless the filter names a state. Erased deliveries are
    /// selected only for deletion.
    pub async fn plan(
        admin: &dyn InboxAdmin,
        action: Action,
        mut filter: Filter,
    ) -> Result<Self, BoxError> {
        if action == Action::Retry {
            filter.state.get_or_insert(State::Dead);
        }
        let deliveries = match (action, filter.is_erased) {
            (Action::Delete, _) => admin.find(&filter).await?,
            (_, Some(true)) => Vec::new(),
            _ => admin.find(&Filter { is_erased: Some(false), ..filter }).await?,
        };
        Ok(Self { action, state: filter.state, deliveries })
    }

    /// Plans an action on one delivery. It is skipped if its state has changed since `entry` was
    /// read.
    pub fn single(action: Action, entry: &Entry) -> Self {
        let is_allowed = action == Action::Delete || !entry.is_erased;
        let deliveries = Vec::from_iter(is_allowed.then_some((entry.number, entry.state)));
        Self { action, state: Some(entry.state), deliveries }
    }

    /// How many deliveries matched.
    pub fn total(&self) -> u64 {
        self.deliveries.len() as u64
    }

    /// How many of them were in `state`.
    pub fn count(&self, state: State) -> u64 {
        self.deliveries.iter().filter(|(_, found)| *found == state).count() as u64
    }

    /// The highest delivery number in the plan.
    pub fn max_number(&self) -> Option<i64> {
        self.deliveries.iter().map(|(number, _)| *number).max()
    }

    /// Applies the action in short batches, and calls `on_progress` after each.
    ///
    /// After each batch it sleeps for as long as the batch took, which leaves the database free to
    /// store new deliveries. An error does not undo the batches before it.
    pub async fn run(
        self,
        admin: &dyn InboxAdmin,
        mut on_progress: impl FnMut(BulkProgress),
    ) -> Result<BulkProgress, BoxError> {
        let mut progress = BulkProgress::default();
        let (mut remaining, mut batch_size) = (&self.deliveries[..], MIN_BATCH);
        while !remaining.is_empty() {
            let (batch, rest) = remaining.split_at(batch_size.min(remaining.len()));
            remaining = rest;
            let numbers = Vec::from_iter(batch.iter().map(|(number, _)| *number));
            let start = Instant::now();
            let changed = admin.apply(self.action, &numbers, self.state).await?;
            let elapsed = start.elapsed();
            progress.changed += changed;
            progress.skipped += (numbers.len() as u64).saturating_sub(changed);
            on_progress(progress);
            batch_size = if elapsed < BATCH_TIME { batch_size * 2 } else { batch_size / 2 };
            batch_size = batch_size.clamp(MIN_BATCH, MAX_BATCH);
            sleep(elapsed).await;
        }
        Ok(progress)
    }
}
