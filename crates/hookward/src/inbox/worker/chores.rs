//! What a worker does beside handling deliveries.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::source::{Crew, Source};
use crate::inbox::{
    InboxStore,
    driver::{PruneParams, step},
};

const PRUNE_BATCH: [u32; 2] = [16, 1024];
const QUICK_STEP: Duration = Duration::from_millis(100);

/// They stop when the set is dropped.
pub(super) fn start<S: InboxStore>(source: &Arc<Source<S>>, crew: &Arc<Crew>) -> JoinSet<()> {
    let mut chores = JoinSet::new();
    chores.spawn(watch(source.clone()));
    chores.spawn(report_unattended(source.clone(), crew.clone()));
    chores.spawn({
        let source = source.clone();
        async move {
            loop {
                prune(&source).await;
                sleep(Duration::from_mins(1)).await;
            }
        }
    });
    #[cfg(feature = "metrics")]
    chores.spawn(measure(source.clone()));
    chores
}

/// Deletes what has outlived its retention, in steps short enough to hold up nothing else.
pub(super) async fn prune<S: InboxStore>(source: &Source<S>) {
    prune_all(source, source.retention, false).await;
    if let Some(age) = source.body_retention {
        prune_all(source, age, true).await;
    }
}

/// A step's cost depends on the size of its bodies, so steps grow only while they are quick.
async fn prune_all<S: InboxStore>(source: &Source<S>, age: Duration, only_erase: bool) {
    let [least, most] = PRUNE_BATCH;
    let mut params = PruneParams { endpoint: source.endpoint(), age, limit: least, only_erase };
    loop {
        let start = Instant::now();
        match step(source.store().prune(params)).await {
            Ok(count) if count < params.limit.into() => return,
            Ok(_) if start.elapsed() < QUICK_STEP => params.limit = most.min(params.limit * 2),
            Ok(_) => params.limit = least.max(params.limit / 2),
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
                "cannot watch the inbox, so it is polled for now"
            );
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Catches a misspelt or renamed endpoint, whose deliveries would wait for ever.
async fn report_unattended<S: InboxStore>(source: Arc<Source<S>>, crew: Arc<Crew>) {
    // Workers that start together with this one get time to make their first claims.
    sleep(Duration::from_secs(2)).await;
    for endpoint in step(source.store().unattended()).await.unwrap_or_default() {
        let mut known = crew.known_endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        if known.insert(endpoint.clone()) {
            tracing::warn!(
                endpoint,
                "deliveries are waiting under an endpoint that no worker serves; check the inbox's name"
            );
        }
    }
}

#[cfg(feature = "metrics")]
async fn measure<S: InboxStore>(source: Arc<Source<S>>) {
    use crate::inbox::State;
    let (admin, endpoint) = (source.store().admin(), source.endpoint());
    // An alert on a rate would miss the first rise of a series that did not exist before.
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
