//! Wakes idle workers with `LISTEN` and `NOTIFY`. A lost notification only delays a delivery until
//! the next poll.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use hookward::inbox::driver::StoreError;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::{
    sync::broadcast,
    time::{Instant, sleep_until},
};

use super::PgStore;

const DELAY: Duration = Duration::from_millis(10);

pub(super) struct Notifier {
    /// When each endpoint's latest notification was, or will be, sent.
    latest: Mutex<HashMap<String, Instant>>,
    /// The watcher that holds this lock runs the one `LISTEN` connection for all of them.
    listening: tokio::sync::Mutex<()>,
    /// Broadcasts a prefix of an endpoint's name. An empty prefix wakes every watcher.
    notifications: broadcast::Sender<String>,
}

impl Default for Notifier {
    fn default() -> Self {
        Self {
            latest: Mutex::default(),
            listening: tokio::sync::Mutex::default(),
            notifications: broadcast::Sender::new(64),
        }
    }
}

/// Sends a debounced notification: deliveries that are stored within [`DELAY`] share one.
///
/// It is sent after the commit. Inside the transaction, `NOTIFY` would hold a server-wide lock
/// until the disk had synced, which would serialize the commits of all replicas.
pub(super) fn notify_soon(store: &PgStore, endpoint: &str) {
    if store.0.server.shares_sessions {
        // `LISTEN` is not used through a pooler, but this process's own workers can still be woken.
        let _ = store.0.notifier.notifications.send(endpoint.to_owned());
    }
    let mut latest = store.0.notifier.latest.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    if latest.get(endpoint).is_some_and(|time| now < *time) {
        return;
    }
    latest.insert(endpoint.to_owned(), now + DELAY);
    let notify = sqlx::query("SELECT pg_notify('hookward_inbox', left($1, 200))").bind(endpoint);
    let store = store.clone();
    tokio::spawn(async move {
        sleep_until(now + DELAY).await;
        store.0.intake.fetch::<()>(notify).await
    });
}

pub(super) async fn watch(
    store: &PgStore,
    endpoint: &str,
    wake: impl Fn(),
) -> Result<(), StoreError> {
    let mut notifications = store.0.notifier.notifications.subscribe();
    let mut listening = std::pin::pin!(listen(store));
    loop {
        tokio::select! {
            ended = &mut listening => return ended.map_err(|error| StoreError::Unavailable(error.into())),
            prefix = notifications.recv() => if endpoint.starts_with(&prefix.unwrap_or_default()) {
                wake();
            },
        }
    }
}

/// Also returns when the store's connections are invalidated, because a listener cannot detect by
/// itself that its connection has stopped answering.
async fn listen(store: &PgStore) -> Result<(), sqlx::Error> {
    let (server, notifier) = (&store.0.server, &store.0.notifier);
    if server.shares_sessions {
        // A `LISTEN` would remain on a server session that goes on to serve other clients.
        return std::future::pending().await;
    }
    let _only_listener = notifier.listening.lock().await;
    let mut reset = server.resets.subscribe();
    let listening = async {
        let own = PgPoolOptions::new()
            .max_connections(1)
            .connect_lazy_with((*server.pool.connect_options()).clone());
        let mut listener = PgListener::connect_with(&own).await?;
        listener.listen("hookward_inbox").await?;
        // `None` means a new connection. A notification may have been missed, so all watchers are
        // woken.
        let mut prefix = None;
        loop {
            let _ = notifier.notifications.send(prefix.unwrap_or_default());
            prefix = listener.try_recv().await?.map(|notice| notice.payload().to_owned());
        }
    };
    tokio::select! {
        ended = listening => ended,
        _ = reset.changed() => Ok(()),
    }
}
