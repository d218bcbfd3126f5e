//! A worker's background tasks: pruning, watching for new deliveries, and metrics.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{pool::HandlerPool, source::Source};
use crate::inbox::{
    InboxStore,
    driver::{PruneParams, step},
};

const MIN_PRUNE_BATCH: u32 = 16;
const MAX_PRUNE_BATCH: u32 = 1024;
/// The batch size doubles while a batch takes less than this, and halves otherwise.
const PRUNE_BATCH_TIME: Duration = Duration::from_millis(100);

/// Spawns the tasks. Dropping the set aborts them.
pub(super) fn start<S: InboxStore>(
    source: &Arc<Source<S>>,
    pool: &Arc<HandlerPool>,
) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(watch(source.clone()));
    tasks.spawn(report_unattended(source.clone(), pool.clone()));
    tasks.spawn({
        let source = source.clone();
        async move {
            loop {
                prune(&source).await;
                sleep(Duration::from_mins(1)).await;
            }
        }
    });
    #[cfg(feature = "metrics")]
    tasks.spawn(export_metrics(source.clone()));
    tasks
}

/// Deletes or erases the deliveries that are past their retention.
pub(super) async fn prune<S: InboxStore>(source: &Source<S>) {
    prune_all(source, source.retention, false).await;
    if let Some(age) = source.body_retention {
        prune_all(source, age, true).await;
    }
}

/// Works in batches that are short enough not to delay other writes. The batch size adapts, because
/// the cost of a batch depends on the size of its bodies.
async fn prune_all<S: InboxStore>(source: &Source<S>, age: Duration, only_erase: bool) {
    let mut params =
        PruneParams { endpoint: source.endpoint(), age, limit: MIN_PRUNE_BATCH, only_erase };
    loop {
        let start = Instant::now();
        match step(source.store().prune(params)).await {
            Ok(count) if count < params.limit.into() => return,
            Ok(_) if start.elapsed() < PRUNE_BATCH_TIME => {
                params.limit = MAX_PRUNE_BATCH.min(params.limit * 2)
            }
            Ok(_) => params.limit = MIN_PRUNE_BATCH.max(params.limit / 2),
            Err(error) => return source.warn("prune the inbox", &error),
        }
        sleep(Duration::from_millis(10)).await;
    }
}

async fn watch<S: InboxStore>(source: Arc<Source<S>>) {
    let wake = || source.inbox.shared.arrivals.send_replace(());
    loop {
        if let Err(error) = source.store().watch(source.endpoint(), wake).await {
            tracing::debug!(
                error = error.to_string(),
                "cannot watch the inbox for new deliveries; falling back to polling"
            );
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Warns of a misspelt or renamed endpoint, whose deliveries would otherwise wait unnoticed.
async fn report_unattended<S: InboxStore>(source: Arc<Source<S>>, pool: Arc<HandlerPool>) {
    // Gives workers that started at the same time a chance to make their first claims.
    sleep(Duration::from_secs(2)).await;
    for endpoint in step(source.store().unattended_endpoints()).await.unwrap_or_default() {
        let mut known = pool.known_endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        if known.insert(endpoint.clone()) {
            tracing::warn!(
                endpoint,
                "deliveries are waiting under an endpoint that no worker serves; check the inbox's name"
            );
        }
    }
}

#[cfg(feature = "metrics")]
async fn export_metrics<S: InboxStore>(source: Arc<Source<S>>) {
    use crate::inbox::State;
    let (admin, endpoint) = (source.store().admin(), source.endpoint());
    // Registers each series at zero. Otherwise an alert on `rate()` would miss the first increment.
    for outcome in ["done", "retry", "postponed", "dead"] {
        metrics::counter!("hookward_inbox_attempts_total", "endpoint" => endpoint.to_owned(), "outcome" => outcome).increment(0);
    }
    loop {
        // Done rows are left out: there may be millions to count.
        for state in [State::Pending, State::Running, State::Dead] {
            if let Ok(count) = admin.count(Some(endpoint), state).await {
                metrics::gauge!("hookward_inbox_deliveries", "endpoint" => endpoint.to_owned(), "state" => state.as_str()).set(count as f64);
            }
        }
        if let Ok(age) = admin.oldest_pending(Some(endpoint)).await {
            metrics::gauge!("hookward_inbox_oldest_pending_seconds", "endpoint" => endpoint.to_owned()).set(age.unwrap_or_default());
        }
        sleep(Duration::from_secs(5)).await;
    }
}
