//! What a worker does beside handling deliveries.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::sleep};

use super::{InboxStore, Worker};
use crate::guard::call_store;

const PRUNE_BATCH: u32 = 500;

/// They stop when the set is dropped.
pub(super) fn start<S: InboxStore>(worker: &Arc<Worker<S>>) -> JoinSet<()> {
    let mut chores = JoinSet::new();
    chores.spawn(watch(worker.clone()));
    chores.spawn(prune(worker.clone()));
    #[cfg(feature = "metrics")]
    chores.spawn(measure(worker.clone()));
    chores
}

async fn watch<S: InboxStore>(worker: Arc<Worker<S>>) {
    let shared = &worker.inbox.0;
    loop {
        if let Err(error) =
            shared.store.watch(&shared.endpoint, || shared.arrivals.send_replace(())).await
        {
            tracing::debug!(
                error = error.to_string(),
                "cannot watch the inbox, so it is polled for now"
            );
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn prune<S: InboxStore>(worker: Arc<Worker<S>>) {
    let shared = &worker.inbox.0;
    loop {
        let pruned =
            call_store(shared.store.prune(&shared.endpoint, worker.retention, PRUNE_BATCH)).await;
        if let Err(error) = &pruned {
            tracing::warn!(
                endpoint = shared.endpoint,
                error = error.to_string(),
                "cannot prune the inbox"
            );
        }
        let has_more = pruned.is_ok_and(|count| count == u64::from(PRUNE_BATCH));
        sleep(if has_more { Duration::from_millis(20) } else { Duration::from_mins(1) }).await;
    }
}

#[cfg(feature = "metrics")]
async fn measure<S: InboxStore>(worker: Arc<Worker<S>>) {
    use super::State;
    let (store, endpoint) = (&worker.inbox.0.store, &worker.inbox.0.endpoint);
    loop {
        // Done rows are left out: there may be millions to count.
        for state in [State::Pending, State::Running, State::Dead] {
            if let Ok(count) = call_store(store.count(Some(endpoint), state)).await {
                metrics::gauge!("hookward_inbox_deliveries", "endpoint" => endpoint.clone(), "state" => state.as_str()).set(count as f64);
            }
        }
        if let Ok(age) = call_store(store.oldest_pending(Some(endpoint))).await {
            metrics::gauge!("hookward_inbox_oldest_pending_seconds", "endpoint" => endpoint.clone()).set(age.unwrap_or_default());
        }
        sleep(Duration::from_secs(5)).await;
    }
}
