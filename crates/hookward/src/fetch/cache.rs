//! Caches the vendor's keys by the URL of the certificate or key set that holds them.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::{
    AnyFetcher, HttpsFetcher,
    queue::{FetchQueue, Trust},
};
use crate::{
    BoxError, ConfigError, Delivery, Head, Provider, VerifyError,
    scheme::{
        Message, SignatureKey,
        vendor::{Rsa, SignedContent},
    },
    verifier::{Keys, Rules, Screened},
};

const FRESH_FOR: Duration = Duration::from_hours(1);
/// A stale key is still used, up to this age, while refreshing it fails.
const USABLE_FOR: Duration = Duration::from_hours(24);
const MAX_DOCUMENTS: usize = 64;

pub(crate) struct KeyCache {
    store: Arc<Store>,
    queue: Arc<FetchQueue>,
}

/// The part of the cache that a fetch's task needs.
struct Store {
    scheme: Rsa,
    fetcher: Box<dyn AnyFetcher>,
    documents: Mutex<HashMap<String, Document>>,
}

/// A fetched certificate or key set.
struct Document {
    fetched: Instant,
    /// By key id.
    keys: HashMap<String, Arc<Keys>>,
    /// Whether a key from this URL has verified a request. Being served by the vendor is not
    /// enough to earn priority: a forger can name old certificates too.
    has_verified: Arc<AtomicBool>,
}

impl KeyCache {
    pub(crate) fn new(
        scheme: Rsa,
        fetcher: Option<Box<dyn AnyFetcher>>,
    ) -> Result<Self, ConfigError> {
        let fetcher = match fetcher {
            Some(fetcher) => fetcher,
            None => Box::new(HttpsFetcher::new()?),
        };
        let store = Arc::new(Store { scheme, fetcher, documents: Mutex::default() });
        Ok(Self { store, queue: FetchQueue::new() })
    }

    /// The key that a request names. Every check that needs no key runs first, so a request that
    /// fails one causes no fetch.
    pub(crate) async fn keys_for(
        &self,
        rules: &Rules,
        head: &Head<'_>,
        screened: &Screened<'_>,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Arc<Keys>, VerifyError> {
        let store = &self.store;
        let SignedContent { key_url: url, key_id: id, .. } =
            rules.each_message(head, screened, body, |message| store.scheme.0.read(message))?;
        if let Some(keys) = store.cached(&url, &id, FRESH_FOR) {
            return Ok(keys);
        }
        let has_verified = store.documents().get(&url).is_some_and(Document::has_verified);
        let trust = if has_verified { Trust::Verified } else { Trust::Unverified };
        let refresh = || store.clone().refresh(rules.provider.clone(), url.clone());
        let refreshed = match self.queue.join(&url, trust, timeout, refresh) {
            Ok(ticket) if ticket.is_first => ticket.result(timeout).await,
            // One request waits for the refresh, and the others carry on with the stale key.
            Ok(_) if let Some(keys) = store.cached(&url, &id, USABLE_FOR) => return Ok(keys),
            // A fetch that began before this request may predate its key, so a miss is not final.
            Ok(ticket) => ticket.result(timeout).await.and(Err("the key is not there yet".into())),
            Err(error) => Err(error),
        };
        store.cached(&url, &id, USABLE_FOR).ok_or_else(|| match refreshed {
            Ok(()) => VerifyError::Scheme("the vendor publishes no key with the token's key id"),
            Err(error) => VerifyError::KeysUnavailable(format!("{url}: {error}")),
        })
    }

    /// If a verified delivery asks us to confirm a subscription, confirms it and returns `true`.
    pub(crate) async fn confirm_subscription(
        &self,
        delivery: &Delivery,
        timeout: Duration,
    ) -> Result<bool, VerifyError> {
        let Some(url) = self.store.scheme.0.confirmation_url(delivery) else { return Ok(false) };
        let confirm = || {
            let (store, url) = (self.store.clone(), url.clone());
            async move { store.fetcher.get(&url).await.map(drop) }
        };
        let confirmed = match self.queue.join(&url, Trust::Verified, timeout, confirm) {
            Ok(ticket) => ticket.result(timeout).await,
            Err(error) => Err(error),
        };
        confirmed.map(|()| true).map_err(|error| {
            VerifyError::KeysUnavailable(format!("the subscription was not confirmed: {error}"))
        })
    }
}

impl Store {
    /// Fetches `url` and caches its keys. If the cache is full, it evicts the oldest document,
    /// preferring one that has never verified a request.
    async fn refresh(self: Arc<Self>, provider: Provider, url: String) -> Result<(), BoxError> {
        let published = self.scheme.0.keys_in(&self.fetcher.get(&url).await?)?;
        let mut documents = self.documents();
        let has_verified = documents.remove(&url).map(|old| old.has_verified).unwrap_or_default();
        let keys = published.into_iter().map(|key| {
            let (id, mut keys) = (key.id.clone(), Keys::default());
            let key =
                TrackedKey { key: self.scheme.with_key(key), has_verified: has_verified.clone() };
            keys.push(&provider, None, "fetched key".to_owned(), Box::new(key));
            (id, Arc::new(keys))
        });
        let document = Document { fetched: Instant::now(), keys: keys.collect(), has_verified };
        if documents.len() >= MAX_DOCUMENTS {
            let oldest = documents.iter().min_by_key(|(_, old)| (old.has_verified(), old.fetched));
            if let Some(evicted) = oldest.map(|(url, _)| url.clone()) {
                documents.remove(&evicted);
            }
        }
        documents.insert(url, document);
        Ok(())
    }

    fn cached(&self, url: &str, id: &str, max_age: Duration) -> Option<Arc<Keys>> {
        let documents = self.documents();
        let document =
            documents.get(url).filter(|document| document.fetched.elapsed() < max_age)?;
        document.keys.get(id).cloned()
    }

    fn documents(&self) -> MutexGuard<'_, HashMap<String, Document>> {
        self.documents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Document {
    fn has_verified(&self) -> bool {
        self.has_verified.load(Ordering::Relaxed)
    }
}

/// Sets [`Document::has_verified`] when a signature matches.
struct TrackedKey {
    key: Box<dyn SignatureKey>,
    has_verified: Arc<AtomicBool>,
}

impl SignatureKey for TrackedKey {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        self.key.verify(message).inspect(|()| self.has_verified.store(true, Ordering::Relaxed))
    }
}
