//! Group commit: requests that arrive while a commit is in flight share the next one. One request's
//! deliveries are never split across commits.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::oneshot;

use super::{
    InboxStore, Shared,
    driver::{NewDelivery, StoreError, StoreParams, step},
};
use crate::BoxError;

const MAX_WAITING: usize = 4096;
const MAX_WAITING_ROWS: usize = 100_000;
const MAX_WAITING_BYTES: usize = 256 << 20;
/// Bodies up to this size are exempt from [`MAX_WAITING_BYTES`], so that large ones cannot lock
/// them out.
const SMALL_BODY: usize = 64 << 10;
const MAX_BATCH: usize = 256;
const MAX_BATCH_BYTES: usize = 8 << 20;

type Committed = oneshot::Sender<Result<(), String>>;

struct Request {
    rows: Vec<NewDelivery>,
    bytes: usize,
    committed: Committed,
}

impl Request {
    fn new(rows: Vec<NewDelivery>, committed: Committed) -> Self {
        Self { bytes: rows.iter().map(|row| row.record.body.len()).sum(), rows, committed }
    }
}

/// Returns once every row is durable, or is known to be a duplicate.
pub(super) async fn submit<S: InboxStore>(
    inbox: &Arc<Shared<S>>,
    rows: Vec<NewDelivery>,
) -> Result<(), BoxError> {
    let (committed, result) = oneshot::channel();
    if inbox.queue.push(Request::new(rows, committed))? {
        // Spawned, so that the commit continues for the other requests if this one is cancelled.
        tokio::spawn(Committer { inbox: inbox.clone(), is_drained: false }.run());
    }
    Ok(result.await.map_err(|_| "the runtime that was storing the delivery has shut down")??)
}

#[derive(Default)]
pub(super) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    requests: VecDeque<Request>,
    rows: usize,
    bytes: usize,
    has_committer: bool,
}

impl Waiting {
    fn add(&mut self, request: Request) {
        self.bytes += request.bytes;
        self.rows += request.rows.len();
        self.requests.push_back(request);
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the caller must start a committer.
    fn push(&self, request: Request) -> Result<bool, BoxError> {
        let mut waiting = self.lock();
        if waiting.requests.len() >= MAX_WAITING
            || waiting.rows >= MAX_WAITING_ROWS
            || (waiting.bytes >= MAX_WAITING_BYTES && request.bytes > SMALL_BODY)
        {
            return Err("the inbox's queue is full; the database is too slow for this load".into());
        }
        waiting.add(request);
        Ok(!std::mem::replace(&mut waiting.has_committer, true))
    }

    /// Takes the oldest request, and the later ones that fit in [`MAX_BATCH_BYTES`]. Those that do
    /// not fit are skipped, so that large bodies do not cause head-of-line blocking for small ones.
    /// Each waiter is returned with its count of rows.
    ///
    /// An empty batch means that the queue is drained: the committer exits, and the next push
    /// starts a new one.
    fn next_batch(&self) -> (Vec<NewDelivery>, Vec<(usize, Committed)>) {
        let mut waiting = self.lock();
        let (mut batch, mut waiters) = (Vec::new(), Vec::new());
        let (mut skipped, mut room) = (0, MAX_BATCH_BYTES);
        while batch.len() < MAX_BATCH
            && let Some(size) = waiting.requests.get(skipped).map(|request| request.bytes)
        {
            if !batch.is_empty() && size > room {
                skipped += 1;
            } else if let Some(Request { rows, committed, .. }) = waiting.requests.remove(skipped) {
                room -= if batch.is_empty() { 0 } else { size };
                waiting.bytes -= size;
                waiting.rows -= rows.len();
                waiters.push((rows.len(), committed));
                batch.extend(rows);
            }
        }
        waiting.has_committer = !batch.is_empty();
        (batch, waiters)
    }
}

struct Committer<S> {
    inbox: Arc<Shared<S>>,
    is_drained: bool,
}

impl<S: InboxStore> Committer<S> {
    async fn run(mut self) {
        loop {
            let (deliveries, waiters) = self.inbox.queue.next_batch();
            self.is_drained = deliveries.is_empty();
            if self.is_drained {
                return;
            }
            let mut result = self.store(&deliveries).await;
            // After a rejection or a lock timeout, each request is retried by itself, so that only
            // the one at fault fails. That stops if the store becomes unavailable.
            let mut is_split =
                matches!(result, Err(StoreError::Rejected(_) | StoreError::Locked(_)))
                    && waiters.len() > 1;
            let mut rest = &deliveries[..];
            for (count, committed) in waiters {
                let rows = rest.split_off(..count).unwrap_or_default();
                if is_split {
                    result = self.store(rows).await;
                    is_split = !matches!(result, Err(StoreError::Unavailable(_)));
                }
                if matches!(result, Err(StoreError::Locked(_))) && !committed.is_closed() {
                    // Requeued at the back, and retried for as long as its caller is still waiting.
                    self.inbox.queue.lock().add(Request::new(rows.to_vec(), committed));
                    continue;
                }
                let _ = committed.send(result.as_ref().copied().map_err(ToString::to_string));
            }
        }
    }

    async fn store(&self, deliveries: &[NewDelivery]) -> Result<(), StoreError> {
        let Shared { store, endpoint, arrivals, .. } = &*self.inbox;
        let params = StoreParams { endpoint, deliveries };
        match step(store.store(params)).await {
            // A dead connection is only detected on use. The store has replaced it, so retry once.
            Err(StoreError::Unavailable(_)) => step(store.store(params)).await?,
            result => result?,
        }
        arrivals.send_replace(());
        Ok(())
    }
}

// If the committer's runtime shuts down, the waiting requests get an error, and the next push
// starts a new committer.
impl<S> Drop for Committer<S> {
    fn drop(&mut self) {
        if !self.is_drained {
            *self.inbox.queue.lock() = Waiting::default();
        }
    }
}
