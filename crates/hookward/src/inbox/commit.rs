//! Group commit: deliveries that arrive while a commit is under way share the next one.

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
const MAX_WAITING_BYTES: usize = 256 << 20;
/// A body up to this size is taken even when large ones have filled the queue.
const SMALL_BODY: usize = 64 << 10;
const MAX_BATCH: usize = 256;
const MAX_BATCH_BYTES: usize = 8 << 20;

type Committed = oneshot::Sender<Result<(), String>>;

/// Returns once the delivery is durable, or was already there.
pub(super) async fn submit<S: InboxStore>(
    inbox: &Arc<Shared<S>>,
    delivery: NewDelivery,
) -> Result<(), BoxError> {
    let (committed, result) = oneshot::channel();
    if inbox.queue.push(delivery, committed)? {
        // A task, so that the commit goes on for the others if this sender hangs up.
        tokio::spawn(Committer { inbox: inbox.clone(), is_drained: false }.run());
    }
    Ok(result.await.map_err(|_| "its runtime is shutting down")??)
}

#[derive(Default)]
pub(super) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    deliveries: VecDeque<(NewDelivery, Committed)>,
    bytes: usize,
    has_committer: bool,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the caller must start a committer.
    fn push(&self, delivery: NewDelivery, committed: Committed) -> Result<bool, BoxError> {
        let (mut waiting, size) = (self.lock(), delivery.record.body.len());
        if waiting.deliveries.len() >= MAX_WAITING
            || (waiting.bytes >= MAX_WAITING_BYTES && size > SMALL_BODY)
        {
            return Err("its queue is full; the database is too slow for this load".into());
        }
        waiting.bytes += size;
        waiting.deliveries.push_back((delivery, committed));
        Ok(!std::mem::replace(&mut waiting.has_committer, true))
    }

    /// The oldest delivery, and those after it that fit beside it: a small body does not wait for
    /// a row of large ones. An empty batch means that the queue is drained: the committer exits,
    /// and the next push starts a new one.
    fn next_batch(&self) -> (Vec<NewDelivery>, Vec<Committed>) {
        let mut waiting = self.lock();
        let (mut batch, mut passed_over, mut room) = (Vec::new(), 0, MAX_BATCH_BYTES);
        while batch.len() < MAX_BATCH
            && let Some((delivery, _)) = waiting.deliveries.get(passed_over)
        {
            let size = delivery.record.body.len();
            if batch.is_empty() || size <= room {
                room -= if batch.is_empty() { 0 } else { size };
                waiting.bytes -= size;
                batch.extend(waiting.deliveries.remove(passed_over));
            } else {
                passed_over += 1;
            }
        }
        waiting.has_committer = !batch.is_empty();
        batch.into_iter().unzip()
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
            // A batch that is refused is tried row by row, so that a bad row fails alone.
            let mut is_split = matches!(result, Err(StoreError::Refused(_))) && waiters.len() > 1;
            for (delivery, committed) in deliveries.chunks(1).zip(waiters) {
                if is_split {
                    result = self.store(delivery).await;
                    is_split = !matches!(result, Err(StoreError::Unavailable(_)));
                }
                let _ = committed.send(result.as_ref().copied().map_err(ToString::to_string));
            }
        }
    }

    async fn store(&self, deliveries: &[NewDelivery]) -> Result<(), StoreError> {
        let Shared { store, endpoint, arrivals, .. } = &*self.inbox;
        let params = StoreParams { endpoint, deliveries };
        match step(store.store(params)).await {
            // A dead connection shows only when it is used, and the store has now replaced it.
            Err(StoreError::Unavailable(_)) => step(store.store(params)).await?,
            result => result?,
        }
        arrivals.send_replace(());
        Ok(())
    }
}

// If its runtime stops, those waiting get an error and the next delivery starts a new committer.
impl<S> Drop for Committer<S> {
    fn drop(&mut self) {
        if !self.is_drained {
            *self.inbox.queue.lock() = Waiting::default();
        }
    }
}
