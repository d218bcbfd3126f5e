use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    Receiver, Secrets, Shared, Tenant, batch::ResumePoints, body::Bodies, budget::Budget,
    report::Reporter, running::Running, tenant::Lookup, wanted::WantedTypes,
};
use crate::{
    BoxError, ConfigError, Head, Provider, Secret,
    dedupe::{AnyStore, DedupeStore, MemoryStore},
    verifier::{Clock, Keys, Rules},
};

const DEFAULT_REMEMBERED_IDS: u64 = 100_000;
/// Time to commit a 25 MB body on a slow disk.
const LONGEST_DEFAULT_STORE_TIMEOUT: Duration = Duration::from_secs(8);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

/// The settings of a [`Receiver`]. The tolerance and body limit are the [`Provider`]'s.
///
/// ```
/// use std::time::Duration;
///
/// use hookward::{Provider, Receiver, testing::Sender};
///
/// let secret = Sender::random(Provider::stripe()).secret();
/// let stripe = || Receiver::builder(Provider::stripe()).secret(secret.clone());
/// assert!(stripe().only(["invoice.*"]).handler_timeout(Duration::from_secs(5)).build().is_ok());
///
/// // Invalid settings are reported at start-up, not on a request.
/// assert!(stripe().only(["*.paid"]).build().is_err());
/// ```
#[must_use]
pub struct ReceiverBuilder {
    provider: Provider,
    secrets: Vec<Secret>,
    lookup: Option<Lookup>,
    #[cfg(feature = "fetched-keys")]
    fetcher: Option<Box<dyn crate::fetch::AnyFetcher>>,
    store: Option<(Box<dyn AnyStore>, String)>,
    clock: Clock,
    handler_timeout: Duration,
    body_timeout: Duration,
    store_timeout: Duration,
    rotating: bool,
    wanted: WantedTypes,
    max_handlers: u32,
    buffer_limit: Option<usize>,
}

impl ReceiverBuilder {
    pub(super) fn new(provider: Provider) -> Self {
        Self {
            // A fifth of the deadline is left for the network, so that the 503 arrives in time.
            store_timeout: (provider.deadline() / 5 * 4).min(LONGEST_DEFAULT_STORE_TIMEOUT),
            rotating: false,
            wanted: WantedTypes::default(),
            provider,
            secrets: Vec::new(),
            lookup: None,
            #[cfg(feature = "fetched-keys")]
            fetcher: None,
            store: None,
            clock: Box::new(SystemTime::now),
            handler_timeout: Duration::from_secs(60),
            body_timeout: Duration::from_secs(30),
            max_handlers: 1024,
            buffer_limit: None,
        }
    }

    /// Adds a secret. Add several while you rotate them.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Adds the secret in an environment variable.
    pub fn secret_from_env(self, variable: &str) -> Self {
        self.secret(Secret::from_env(variable))
    }

    /// Finds the secrets for each request, to serve many tenants or to change secrets while running.
    ///
    /// `None` is an unknown tenant and gets 401. An error, or no answer within the
    /// [`store_timeout`](Self::store_timeout), gets 503. Anyone can cause a lookup, so keep it cheap.
    ///
    /// ```
    /// # use hookward::{BoxError, Provider, Receiver, Secret, Tenant};
    /// # async fn find_secret(_: &str) -> Result<Option<String>, BoxError> { Ok(None) }
    /// let receiver = Receiver::builder(Provider::doquill())
    ///     .secret_lookup(|head| {
    ///         let name = head.path().rsplit('/').next().unwrap_or_default().to_owned();
    ///         async move {
    ///             let secret = find_secret(&name).await?;
    ///             Ok(secret.map(|secret| Tenant::new(name, [Secret::new(secret)])))
    ///         }
    ///     })
    ///     .build()?;
    /// assert_eq!(receiver.provider().name(), "doquill");
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn secret_lookup<F>(
        mut self,
        lookup: impl Fn(&Head<'_>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        self.lookup = Some(Box::new(move |head| Box::pin(lookup(head))));
        self
    }

    /// Fetches the vendor's keys through `fetcher`, instead of an
    /// [`HttpsFetcher`](crate::fetch::HttpsFetcher). It is used only if no secret is given.
    #[cfg(feature = "fetched-keys")]
    pub fn key_fetcher(mut self, fetcher: impl crate::fetch::KeyFetcher) -> Self {
        self.fetcher = Some(Box::new(fetcher));
        self
    }

    /// While this is on, a signature that matches no secret gets 503 instead of 401, so that its
    /// sender retries. The request still does not reach a handler.
    ///
    /// Turn it on before you rotate a secret that the provider shows only once it is in use, as
    /// Davi does. A lookup can do the same for one tenant, with [`Tenant::rotating`].
    pub fn rotating(mut self, in_progress: bool) -> Self {
        self.rotating = in_progress;
        self
    }

    /// Accepts only these event types. `invoice.*` matches all that start with `invoice.`, and
    /// letter case is ignored.
    ///
    /// Other events get 200 and are counted as `ignored`; they are not handled, stored or
    /// remembered. An event whose type cannot be read is kept. In a batch, each event is filtered separately.
    pub fn only(mut self, event_types: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.wanted.add(event_types);
        self
    }

    /// Remembers ids in `store`, instead of the last 100,000 in memory.
    ///
    /// Replicas of one endpoint give the same `endpoint` name. Other endpoints must give another,
    /// because a provider sends one id to all of them.
    pub fn dedupe(mut self, store: impl DedupeStore, endpoint: &str) -> Self {
        self.store = Some((Box::new(store), endpoint.to_owned()));
        self
    }

    /// Replaces the system clock that timestamps are checked against.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Box::new(now);
        self
    }

    /// How long a handler may run before it is cancelled and the sender gets 503. The default is
    /// 60 s. In a batch, no further event is started after this long.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.handler_timeout = timeout;
        self
    }

    /// How long a body may take to arrive before the sender gets 503. The default is 30 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.body_timeout = timeout;
        self
    }

    /// How long a secret lookup, a call to the dedupe store or the inbox's commit may take before
    /// the sender gets 503. The default is four fifths of the provider's
    /// [deadline](Provider::deadline), and at most 8 s.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.store_timeout = timeout;
        self
    }

    /// How many inline handlers may run at once. Further deliveries get 503. The default is 1,024.
    pub fn max_handlers(mut self, count: u32) -> Self {
        self.max_handlers = count;
        self
    }

    /// How many bytes all unfinished requests may hold. The default is ten times the provider's
    /// body limit, and at least 96 MiB. Past it, the requests that have stalled longest get 503.
    pub fn buffer_limit(mut self, bytes: usize) -> Self {
        self.buffer_limit = Some(bytes);
        self
    }

    /// Checks the secrets and settings.
    pub fn build(self) -> Result<Receiver, ConfigError> {
        let refuse = |why: &str| Err(ConfigError::Setting(why.to_owned()));
        let body_limit = self.provider.body_limit;
        if [self.handler_timeout, self.body_timeout, self.store_timeout]
            .iter()
            .any(|timeout| timeout.is_zero() || *timeout > LONGEST_TIMEOUT)
        {
            return refuse(
                "handler_timeout, body_timeout and store_timeout must be above zero and at most 24 hours",
            );
        }
        if self.max_handlers == 0 || body_limit == 0 {
            return refuse("max_handlers and body_limit must be above zero");
        }
        if self.buffer_limit.is_some_and(|limit| limit < body_limit) {
            return refuse("buffer_limit must be at least the provider's body_limit");
        }
        if self.store.as_ref().is_some_and(|(_, endpoint)| endpoint.is_empty()) {
            return refuse("the dedupe store needs an endpoint name");
        }

        self.wanted.check(&self.provider).map_err(ConfigError::Setting)?;

        let mut rules = Rules::new(self.provider)?;
        rules.clock = self.clock;
        let secrets = match self.lookup {
            #[cfg(feature = "fetched-keys")]
            None if self.secrets.is_empty()
                && let Some(vendor) = &rules.provider.vendor =>
            {
                Secrets::Fetched(crate::fetch::KeyCache::new(vendor.clone(), self.fetcher)?)
            }
            None => {
                #[cfg(feature = "metrics")]
                for (index, secret) in self.secrets.iter().enumerate() {
                    crate::telemetry::metric!(counter, "hookward_secret_matches_total", "provider" => rules.provider.name(), "secret" => secret.name_at(index); increment(0));
                }
                Secrets::Fixed(Keys::new(&rules.provider, self.secrets)?)
            }
            Some(lookup) if self.secrets.is_empty() => Secrets::Lookup(lookup),
            Some(_) => return refuse("give secrets or a secret lookup, not both"),
        };
        let (store, endpoint) = self.store.unwrap_or_else(|| {
            (
                Box::new(MemoryStore::new(DEFAULT_REMEMBERED_IDS, rules.provider.retry_window)),
                String::new(),
            )
        });
        Ok(Receiver(Arc::new(Shared {
            reporter: Reporter::new(&rules.provider),
            bodies: Bodies { limit: body_limit, timeout: self.body_timeout },
            budget: Budget::new(self.buffer_limit, body_limit),
            running: Running::new(self.max_handlers),
            resume_points: ResumePoints::new(),
            handler_timeout: self.handler_timeout,
            store_timeout: self.store_timeout,
            rotating: self.rotating,
            wanted: self.wanted,
            rules,
            secrets,
            store,
            endpoint,
        })))
    }
}

impl fmt::Debug for ReceiverBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiverBuilder").field("provider", &self.provider).finish_non_exhaustive()
    }
}
