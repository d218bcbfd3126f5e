//! Changes to many deliveries.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Entry, Filter, InboxAdmin};
use crate::{BoxError, inbox::State};

/// Batches grow while they take less than this. Large bodies make them slow.
const BATCH_TIME: Duration = Duration::from_millis(25);
const FIRST_BATCH: usize = 8;
const MAX_BATCH: usize = 512;

/// What an operator can do to a delivery that is not running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Makes it pending now, with no attempts. A done one is then handled again.
    Retry,
    /// Removes its body, headers and errors, and keeps its id, so that a repeat is still dropped.
    /// It can never be retried. A pending or dead one becomes done without being handled.
    Erase,
    /// Deletes it, so that a repeat of it counts as new.
    Delete,
}

/// An [`Action`] on the deliveries that matched a filter when it was planned.
///
/// ```
/// use hookward::inbox::{Action, Bulk, Filter, InboxAdmin};
///
/// async fn replay_timeouts(admin: &dyn InboxAdmin) -> Result<(), hookward::BoxError> {
///     let filter = Filter { error: Some("timed out".into()), ..Filter::default() };
///     let bulk = Bulk::plan(admin, Action::Retry, filter).await?;
///     println!("replaying {} dead letters", bulk.total());
///     bulk.run(admin, |tally| println!("{} so far", tally.changed)).await?;
///     Ok(())
/// }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Bulk {
    action: Action,
    state: Option<State>,
    deliveries: Vec<(i64, State)>,
}

/// How far a [`Bulk`] has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Deliveries that it changed.
    pub changed: u64,
    /// Deliveries that it passed over, because they were running, gone or no longer in the state.
    pub skipped: u64,
}

impl Bulk {
    /// Finds all that match, whatever the filter's limit, and changes nothing. A retry takes only
    /// dead deliveries unless the filter names a state. Only a deletion takes erased ones.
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

    /// The same for one delivery, which is changed only if it is still in this entry's state.
    pub fn of(action: Action, entry: &Entry) -> Self {
        let is_open = action == Action::Delete || !entry.is_erased;
        let deliveries = Vec::from_iter(is_open.then_some((entry.number, entry.state)));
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

    /// The highest of their numbers.
    pub fn newest(&self) -> Option<i64> {
        self.deliveries.iter().map(|(number, _)| *number).max()
    }

    /// Works in short batches, and calls `progress` after each. It rests for as long as it works, so
    /// that deliveries are stored meanwhile. After an error, the batches before it stand.
    pub async fn run(
        self,
        admin: &dyn InboxAdmin,
        mut progress: impl FnMut(Tally),
    ) -> Result<Tally, BoxError> {
        let (mut tally, mut size, mut left) = (Tally::default(), FIRST_BATCH, &self.deliveries[..]);
        while !left.is_empty() {
            let (batch, start);
            ((batch, left), start) = (left.split_at(size.min(left.len())), Instant::now());
            let numbers = Vec::from_iter(batch.iter().map(|(number, _)| *number));
            let changed = admin.apply(self.action, &numbers, self.state).await?;
            let time = start.elapsed();
            tally.changed += changed;
            tally.skipped += (numbers.len() as u64).saturating_sub(changed);
            progress(tally);
            size =
                if time < BATCH_TIME { size * 2 } else { size / 2 }.clamp(FIRST_BATCH, MAX_BATCH);
            sleep(time).await;
        }
        Ok(tally)
    }
}
