//! Tells idle workers of new deliveries. A notification that is lost only leaves them to their poll.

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
    /// The time of each endpoint's latest notification, sent or to come.
    latest: Mutex<HashMap<String, Instant>>,
    /// Whichever watcher holds this listens for them all.
    listening: tokio::sync::Mutex<()>,
    /// The start of an endpoint's name. An empty one wakes every watcher.
    heard: broadcast::Sender<String>,
}

impl Default for Notifier {
    fn default() -> Self {
        Self {
            latest: Mutex::default(),
            listening: tokio::sync::Mutex::default(),
            heard: broadcast::Sender::new(64),
        }
    }
}

/// Notifies after the commit. Inside it, a `NOTIFY` would hold a server-wide lock until the disk had
/// synced, and so make replicas commit one at a time. Deliveries that are stored before the
/// notification goes out share it.
pub(super) fn notify_soon(store: &PgStore, endpoint: &str) {
    if store.0.server.shares_sessions {
        // Nobody listens through a pooler, but this process's own workers can still be told.
        let _ = store.0.notifier.heard.send(endpoint.to_owned());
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
    let mut heard = store.0.notifier.heard.subscribe();
    let mut listening = std::pin::pin!(listen(store));
    loop {
        tokio::select! {
            ended = &mut listening => return ended.map_err(|error| StoreError::Unavailable(error.into())),
            start = heard.recv() => if endpoint.starts_with(&start.unwrap_or_default()) {
                wake();
            },
        }
    }
}

/// Ends when the store's connections are reset, because a silent link would never end it.
async fn listen(store: &PgStore) -> Result<(), sqlx::Error> {
    let (server, notifier) = (&store.0.server, &store.0.notifier);
    if server.shares_sessions {
        // A `LISTEN` would stay behind in a session that goes on to serve other clients.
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
        // `None` is a new connection, before which a notification may have been missed.
        let mut start = None;
        loop {
            let _ = notifier.heard.send(start.unwrap_or_default());
            start = listener.try_recv().await?.map(|notice| notice.payload().to_owned());
        }
    };
    tokio::select! {
        ended = listening => ended,
        _ = reset.changed() => Ok(()),
    }
}
