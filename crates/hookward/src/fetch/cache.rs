//! Anyone can name a key's URL in a request, so fetches are shared, remembered and rationed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use super::{AnyFetcher, HttpsFetcher};
use crate::{
    BoxError, ConfigError, Delivery, Head, VerifyError,
    guard::call_within,
    scheme::vendor::{Rsa, Signed},
    verifier::{Keys, Rules, Screened},
};

const FRESH_FOR: Duration = Duration::from_hours(1);
/// An older answer stands in while the vendor cannot be reached.
const USABLE_FOR: Duration = Duration::from_hours(24);
const MAX_DOCUMENTS: usize = 64;
const FETCHES_PER_WINDOW: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
/// The least time between two fetches of one URL.
const PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct KeyCache {
    scheme: Rsa,
    fetcher: Box<dyn AnyFetcher>,
    documents: Mutex<HashMap<String, Document>>,
    /// The fetches of the last window. It is held during one, so that others wait for its result.
    recent: tokio::sync::Mutex<Recent>,
}

type Recent = Vec<(String, Instant)>;

struct Document {
    fetched: Instant,
    keys: HashMap<String, Arc<Keys>>,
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
        Ok(Self { scheme, fetcher, documents: Mutex::default(), recent: Default::default() })
    }

    /// The key that a request names, if it passes every check that needs none.
    pub(crate) async fn keys_for(
        &self,
        rules: &Rules,
        head: &Head<'_>,
        screened: &Screened<'_>,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Arc<Keys>, VerifyError> {
        let Signed { key_url: url, key_id: id, .. } =
            rules.each_message(head, screened, body, |message| self.scheme.0.read(message))?;
        if let Some(keys) = self.cached(&url, &id, FRESH_FOR) {
            return Ok(keys);
        }
        let refreshing = async {
            let mut recent = match self.cached(&url, &id, USABLE_FOR) {
                Some(_) => self.recent.try_lock()?,
                None => self.recent.lock().await,
            };
            if self.cached(&url, &id, FRESH_FOR).is_none() {
                let is_known = self.documents().contains_key(&url);
                self.remember(rules, &url, &self.fetch(&mut recent, &url, is_known).await?)?;
            }
            Ok(())
        };
        let refreshed = call_within(timeout, refreshing).await;
        self.cached(&url, &id, USABLE_FOR).ok_or_else(|| match refreshed {
            Ok(()) => VerifyError::Scheme("the vendor publishes no key with the token's key id"),
            Err(error) => VerifyError::KeysUnavailable(format!("{url}: {error}")),
        })
    }

    /// Whether the delivery asked us to confirm a subscription, which is then done.
    pub(crate) async fn confirm_subscription(
        &self,
        delivery: &Delivery,
        timeout: Duration,
    ) -> Result<bool, VerifyError> {
        let Some(url) = self.scheme.0.confirmation_url(delivery) else { return Ok(false) };
        let confirming = async { self.fetch(&mut *self.recent.lock().await, &url, true).await };
        call_within(timeout, confirming).await.map(|_| true).map_err(|error| {
            VerifyError::KeysUnavailable(format!("the subscription was not confirmed: {error}"))
        })
    }

    /// A URL that the vendor has vouched for is outside the shared ration, which forgers can use up.
    async fn fetch(
        &self,
        recent: &mut Recent,
        url: &str,
        is_vouched_for: bool,
    ) -> Result<Vec<u8>, BoxError> {
        recent.retain(|(_, time)| time.elapsed() < WINDOW);
        if (!is_vouched_for && recent.len() >= FETCHES_PER_WINDOW)
            || recent.iter().any(|(fetched, time)| fetched == url && time.elapsed() < PAUSE)
        {
            return Err("it was not fetched, to keep within the rate limit".into());
        }
        recent.push((url.to_owned(), Instant::now()));
        self.fetcher.get(url).await
    }

    fn remember(&self, rules: &Rules, url: &str, document: &[u8]) -> Result<(), BoxError> {
        let keys = self.scheme.0.keys_in(document)?.into_iter().map(|key| {
            let (id, mut keys) = (key.id.clone(), Keys::default());
            keys.push(&rules.provider, None, "fetched key".to_owned(), self.scheme.with_key(key));
            (id, Arc::new(keys))
        });
        let document = Document { fetched: Instant::now(), keys: keys.collect() };
        let mut documents = self.documents();
        documents.insert(url.to_owned(), document);
        if documents.len() > MAX_DOCUMENTS
            && let Some(oldest) = documents.values().map(|document| document.fetched).min()
        {
            documents.retain(|kept, document| document.fetched > oldest || kept == url);
        }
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
