//! Bounds the outbound requests that unverified input can cause.
//!
//! A request names its key's URL, and is indistinguishable from a forgery until that key has been
//! fetched. So new URLs wait their turn in a queue, and each holds one place in it, however many
//! requests name it.
//!
//! Each fetch runs in a task of its own, because the request that started it may time out, or be
//! evicted by the receiver's buffer limit during a flood. The URL then keeps its place, its fetch
//! is not cancelled, and the sender's retry finds the key.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, watch},
    time::{self, Instant, sleep, sleep_until},
};

use crate::{BoxError, guard::call_within};

const MAX_CONCURRENT: usize = 20;
/// A fetch holds its slot for at least this long, which limits the rate to 100 a second.
const MIN_SLOT_TIME: Duration = Duration::from_millis(200);
/// Counts queued and running fetches. At full rate they take 10 s.
const MAX_PENDING: usize = 1000;
/// However slow the vendor is, a burst has left the queue before SNS retries, which is after 20 s.
const MAX_WAIT: Duration = Duration::from_secs(12);
/// After a fetch, its result answers for the URL for this long.
const COOLDOWN: Duration = Duration::from_secs(10);

/// `None` until the fetch ends.
type Progress = watch::Receiver<Option<Result<(), String>>>;

pub(super) struct FetchQueue {
    /// The fetches that are queued, running or cooling down, by URL.
    fetches: Mutex<HashMap<String, Progress>>,
    pending: Arc<Semaphore>,
    running: Semaphore,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    /// Only an unverified request names the URL.
    Unverified,
    /// A verified request has named the URL, so it skips the queue. Forgers cannot add such URLs.
    Verified,
}

/// A request's handle on a fetch. Dropping it does not cancel the fetch.
pub(super) struct Ticket {
    /// Whether this request started the fetch, rather than joined one.
    pub(super) is_first: bool,
    progress: Progress,
}

impl FetchQueue {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            fetches: Mutex::default(),
            pending: Arc::new(Semaphore::new(MAX_PENDING)),
            running: Semaphore::new(MAX_CONCURRENT),
        })
    }

    /// Joins the fetch of `url`, or schedules the future that `fetch` makes if there is none.
    /// `timeout` counts from when that future starts to run.
    pub(super) fn join<F>(
        self: &Arc<Self>,
        url: &str,
        trust: Trust,
        timeout: Duration,
        fetch: impl FnOnce() -> F,
    ) -> Result<Ticket, BoxError>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let mut fetches = self.fetches();
        if let Some(progress) = fetches.get(url) {
            return Ok(Ticket { is_first: false, progress: progress.clone() });
        }
        let place = (trust == Trust::Unverified).then(|| self.pending.clone().try_acquire_owned());
        let place = place.transpose().map_err(|_| {
            format!("{MAX_PENDING} other URLs are waiting to be fetched; they are probably forged")
        })?;
        let (result, progress) = watch::channel(None);
        fetches.insert(url.to_owned(), progress.clone());
        drop(fetches);

        let (entry, fetch) = (Entry { queue: self.clone(), url: url.to_owned() }, fetch());
        tokio::spawn(async move {
            let slot = match trust {
                Trust::Verified => None,
                Trust::Unverified => match time::timeout(MAX_WAIT, entry.queue.running.acquire())
                    .await
                {
                    Ok(slot) => slot.ok(),
                    // No cooldown follows, so the sender's retry can queue the URL again.
                    Err(_) => {
                        result.send_replace(Some(Err("other fetches kept it waiting".to_owned())));
                        return;
                    }
                },
            };
            let started = Instant::now();
            let fetched = call_within(timeout, fetch).await;
            result.send_replace(Some(fetched.map_err(|error| error.to_string())));
            sleep_until(started + MIN_SLOT_TIME).await;
            drop((slot, place));
            sleep(COOLDOWN).await;
        });
        Ok(Ticket { is_first: true, progress })
    }

    fn fetches(&self) -> MutexGuard<'_, HashMap<String, Progress>> {
        self.fetches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket {
    /// Waits for the fetch to end, for at most `timeout`.
    pub(super) async fn result(mut self, timeout: Duration) -> Result<(), BoxError> {
        call_within(timeout, async {
            let result = self.progress.wait_for(Option::is_some).await?.clone();
            Ok(result.unwrap_or(Ok(()))?)
        })
        .await
    }
}

/// Removes a URL from the map when its task ends, or is dropped with its runtime.
struct Entry {
    queue: Arc<FetchQueue>,
    url: String,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.queue.fetches().remove(&self.url);
    }
}
