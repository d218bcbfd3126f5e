//! Tells idle workers of new deliveries. A notification that is lost only leaves them to their poll.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use sqlx::{
    PgPool,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::time::{Instant, sleep_until};

const DELAY: Duration = Duration::from_millis(10);

/// Notifies after the commit. Inside it, a `NOTIFY` would hold a server-wide lock until the disk
/// had synced, and so make replicas commit one at a time.
#[derive(Debug, Default)]
pub(super) struct Notifier {
    /// The time of each endpoint's latest notification, sent or to come.
    latest: Mutex<HashMap<String, Instant>>,
}

impl Notifier {
    /// Deliveries that are stored before the notification goes out share it.
    pub(super) fn notify_soon(&self, pool: &PgPool, endpoint: &str) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        if latest.get(endpoint).is_some_and(|time| now < *time) {
            return;
        }
        latest.insert(endpoint.to_owned(), now + DELAY);
        let notify =
            sqlx::query("SELECT pg_notify('hookward_inbox', left($1, 200))").bind(endpoint);
        let pool = pool.clone();
        tokio::spawn(async move {
            sleep_until(now + DELAY).await;
            notify.execute(&pool).await
        });
    }
}

pub(super) async fn watch(
    pool: &PgPool,
    endpoint: &str,
    wake: impl Fn(),
) -> Result<(), sqlx::Error> {
    // A listener keeps its connection, so it gets one outside the user's pool.
    let own = PgPoolOptions::new()
        .max_connections(1)
        .connect_lazy_with((*pool.connect_options()).clone());
    let mut listener = PgListener::connect_with(&own).await?;
    listener.listen("hookward_inbox").await?;
    wake();
    loop {
        // `None` is a reconnection, during which a notification may have been missed.
        if listener.try_recv().await?.is_none_or(|notice| endpoint.starts_with(notice.payload())) {
            wake();
        }
    }
}
