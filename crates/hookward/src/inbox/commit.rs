//! Group commit: deliveries that arrive while a commit is under way share the next one.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

use super::{Inbox, InboxStore, Record};
use crate::{
    BoxError, Delivery,
    adapter::Detach,
    dedupe::Key,
    guard::{Interrupted, call_store},
};

const MAX_WAITING: usize = 4096;
const MAX_WAITING_BYTES: usize = 128 << 20;
const MAX_BATCH: usize = 128;
const MAX_BATCH_BYTES: usize = 8 << 20;

type Row = (Option<Key>, Record);
type Committed = oneshot::Sender<Result<(), String>>;

#[derive(Default)]
pub(super) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    rows: VecDeque<(Row, Committed)>,
    bytes: usize,
    has_committer: bool,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the caller must start a committer.
    fn push(&self, row: Row, committed: Committed) -> Result<bool, BoxError> {
        let mut waiting = self.lock();
        if waiting.rows.len() >= MAX_WAITING || waiting.bytes >= MAX_WAITING_BYTES {
            return Err("its queue is full; the database is too slow for this load".into());
        }
        waiting.bytes += row.1.body.len();
        waiting.rows.push_back((row, committed));
        Ok(!std::mem::replace(&mut waiting.has_committer, true))
    }

    /// An empty batch also tells the committer that it is relieved.
    fn next_batch(&self) -> Vec<(Row, Committed)> {
        let mut waiting = self.lock();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < MAX_BATCH
            && bytes < MAX_BATCH_BYTES
            && let Some((row, committed)) = waiting.rows.pop_front()
        {
            bytes += row.1.body.len();
            batch.push((row, committed));
        }
        waiting.bytes -= bytes;
        waiting.has_committer = !batch.is_empty();
        batch
    }
}

impl<S: InboxStore> Inbox<S> {
    /// Returns once the delivery is durable, or was already there.
    pub(crate) async fn store(&self, delivery: &Delivery) -> Result<(), BoxError> {
        let key = delivery.id().map(|id| Key::new(&self.0.endpoint, delivery.tenant(), id));
        let (committed, result) = oneshot::channel();
        if self.0.queue.push((key, Record::new(delivery)), committed)? {
            // Run here, which spares a lone request two task switches. If this sender hangs up,
            // the commit goes on for the others.
            let committing = Box::pin(Committer { inbox: self.clone(), relieved: false }.run());
            Detach::new(committing, |rest| drop(tokio::spawn(rest))).await;
        }
        call_store(async { Ok(result.await??) }).await
    }
}

struct Committer<S> {
    inbox: Inbox<S>,
    relieved: bool,
}

impl<S: InboxStore> Committer<S> {
    /// Commits one batch, and leaves any further ones to a task.
    async fn run(mut self) {
        let first = self.next_batch();
        self.commit(first).await;
        let mut batch = self.next_batch();
        if !self.relieved {
            tokio::spawn(async move {
                while !self.relieved {
                    self.commit(batch).await;
                    batch = self.next_batch();
                }
            });
        }
    }

    fn next_batch(&mut self) -> Vec<(Row, Committed)> {
        let batch = self.inbox.0.queue.next_batch();
        self.relieved = batch.is_empty();
        batch
    }

    async fn commit(&self, mut batch: Vec<(Row, Committed)>) {
        // One order in every replica keeps their batches from deadlocking.
        batch.sort_by_key(|((key, _), _)| *key);
        let (mut rows, mut waiters) = (Vec::<Row>::new(), Vec::new());
        for (row, committed) in batch {
            if row.0.is_none() || rows.last().is_none_or(|last| last.0 != row.0) {
                rows.push(row);
            }
            waiters.push((rows.len() - 1, committed));
        }
        let results = self.insert(&rows).await;
        for (row, committed) in waiters {
            let _ = committed.send(results[row].clone());
        }
    }

    /// One result for each row. A batch that is refused is tried row by row, so that a bad row
    /// does not fail its neighbours; a store that hangs is not asked again.
    async fn insert(&self, rows: &[Row]) -> Vec<Result<(), String>> {
        let shared = &self.inbox.0;
        let mut results = Vec::new();
        let mut step = rows.len();
        while let Some(part) = rows[results.len()..].get(..step).filter(|part| !part.is_empty()) {
            match call_store(shared.store.insert(&shared.endpoint, part)).await {
                Ok(()) => {
                    results.resize(results.len() + step, Ok(()));
                    shared.arrivals.send_replace(());
                }
                Err(error) if matches!(error.downcast_ref(), Some(Interrupted::TimedOut)) => {
                    results.resize(rows.len(), Err(error.to_string()));
                }
                Err(_) if step > 1 => step = 1,
                Err(error) => results.push(Err(error.to_string())),
            }
        }
        results
    }
}

// If its runtime stops, those waiting get an error and the next delivery starts a new committer.
impl<S> Drop for Committer<S> {
    fn drop(&mut self) {
        if !self.relieved {
            *self.inbox.0.queue.lock() = Waiting::default();
        }
    }
}
