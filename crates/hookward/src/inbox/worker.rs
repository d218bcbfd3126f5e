use std::{fmt, pin::Pin, sync::Arc, time::Duration};

use super::{HandlerError, Inbox, InboxStore, Transaction, run};
use crate::{ConfigError, Delivery, FromDelivery};

const YEAR: Duration = Duration::from_hours(365 * 24);

type Handling = Pin<Box<dyn Future<Output = Result<(), HandlerError>> + Send>>;
type Handler<S> =
    Box<dyn Fn(Delivery, Transaction<S>) -> Result<Handling, HandlerError> + Send + Sync>;

/// Handles an inbox's deliveries, each at least once and in no promised order.
///
/// Any number of workers, in any number of processes, can share an inbox.
#[must_use]
pub struct Worker<S: InboxStore> {
    pub(super) inbox: Inbox<S>,
    pub(super) handler: Handler<S>,
    pub(super) concurrency: u32,
    pub(super) timeout: Duration,
    pub(super) max_attempts: u32,
    pub(super) first_delay: Duration,
    pub(super) longest_delay: Duration,
    pub(super) lease: Duration,
    pub(super) grace: Duration,
    pub(super) retention: Duration,
}

impl<S: InboxStore> Worker<S> {
    /// A worker whose handler takes a `WebhookEvent`, or any other [`FromDelivery`] type.
    ///
    /// An error, a panic, a timeout and an event that does not parse are all retried.
    pub fn new<E, F>(inbox: Inbox<S>, handler: impl Fn(E) -> F + Send + Sync + 'static) -> Self
    where
        E: FromDelivery,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        Self::transactional(inbox, move |event, _| handler(event))
    }

    /// A worker whose handler also gets a [`Transaction`]. What it writes there is committed
    /// together with the delivery's completion, and so happens exactly once.
    pub fn transactional<E, F>(
        inbox: Inbox<S>,
        handler: impl Fn(E, Transaction<S>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        E: FromDelivery,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        Self {
            inbox,
            handler: Box::new(move |delivery, transaction| {
                Ok(Box::pin(handler(delivery.parse()?, transaction)))
            }),
            concurrency: 16,
            timeout: Duration::from_mins(5),
            max_attempts: 36,
            first_delay: Duration::from_secs(1),
            longest_delay: Duration::from_mins(40),
            lease: Duration::from_secs(20),
            grace: Duration::from_secs(25),
            retention: crate::dedupe::RETENTION,
        }
    }

    /// How many handlers run at once. The default is 16.
    pub fn concurrency(mut self, handlers: u32) -> Self {
        self.concurrency = handlers;
        self
    }

    /// When a handler is cancelled and its attempt counts as failed. The default is 5 minutes.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How many attempts a delivery gets before it is dead. The default, 36, lasts about a day.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// The wait after a failure doubles from `first` up to `longest`, and jitter then adds up to
    /// as much again. The defaults are 1 s and 40 minutes.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.first_delay, self.longest_delay) = (first, longest);
        self
    }

    /// How long a crashed worker's deliveries stay its own. A live worker renews its leases, so
    /// this does not limit a handler. The default is 20 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// How long running handlers get to finish at shutdown. The default is 25 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// How long a done delivery is kept, and so its repeats are recognised. The default is 31 days.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = retention;
        self
    }

    /// Works until `shutdown` completes, then lets running handlers finish within the grace period
    /// and puts the rest back. It outlasts a store that is down; the only error is a bad setting.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), ConfigError> {
        let refuse = |why: &str| Err(ConfigError::Setting(format!("a worker's {why}")));
        if self.concurrency == 0 || self.max_attempts == 0 || self.timeout.is_zero() {
            return refuse("concurrency, max_attempts and handler_timeout must be above zero");
        }
        if self.lease < Duration::from_millis(100) {
            return refuse("lease must be at least 100 ms");
        }
        if [self.timeout, self.longest_delay, self.lease, self.grace]
            .iter()
            .any(|time| *time > YEAR)
        {
            return refuse(
                "handler_timeout, backoff, lease and shutdown_grace must be at most a year",
            );
        }
        run::until(Arc::new(self), shutdown).await;
        Ok(())
    }
}

impl<S: InboxStore> fmt::Debug for Worker<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("inbox", &self.inbox).finish_non_exhaustive()
    }
}
