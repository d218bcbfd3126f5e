//! The worker's public API. Each inbox that it serves is a [`Source`], with its own event loop.

mod dead_letter;
mod event_loop;
mod health;
mod job;
mod leases;
mod maintenance;
mod outcome;
mod pacer;
mod pool;
mod queue;
mod settle;
mod source;

use std::{fmt, future::pending, pin::pin, sync::Arc, time::Duration};

pub use dead_letter::DeadLetter;
use event_loop::{EventLoop, Until};
pub use health::Health;
use pool::{DEFAULT_CONCURRENCY, HandlerPool};
use source::{Handler, Source};
use tokio::{runtime::Handle, sync::watch, task::JoinSet};

use super::{HandlerError, Inbox, InboxStore, Transaction};
use crate::{BoxError, ConfigError, Delivery, FromDelivery};

const DEFAULT_BATCH_SIZE: u32 = 256;
const MAX_BATCH_SIZE: u32 = 1024;
const MAX_CONCURRENCY: u32 = 1 << 20;
const YEAR: Duration = Duration::from_hours(365 * 24);

type Sources<S> = Vec<Arc<Source<S>>>;

/// Handles an inbox's deliveries, each at least once.
///
/// Any number of workers, in any number of processes, can share an inbox. Tenants are served
/// round-robin, and first attempts alternate with retries. For ordering, see [`Inbox::order_by`].
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// use hookward::{WebhookEvent, doquill::Event};
///
/// async fn on_render(webhook: WebhookEvent) -> Result<(), HandlerError> {
///     match webhook.event {
///         Event::RenderFailed(_) => Err("cannot notify the author".into()),
///         _ => Ok(()),
///     }
/// }
///
/// sender.request(doquill::render_succeeded()).deliver(&inbox, None).await;
/// sender.request(doquill::render_failed()).deliver(&inbox, None).await;
///
/// // A server would call `run_until` with its shutdown signal.
/// Worker::new(inbox, on_render).concurrency(4).max_attempts(1).run_until_idle().await?;
/// let stats = store.stats(None).await?;
/// assert_eq!((stats.done, stats.dead), (1, 1));
/// # Ok(()) }
/// ```
///
/// # Panics
/// Each setter panics if its value is out of range. The message gives the range.
#[must_use]
pub struct Worker<S: InboxStore> {
    sources: Vec<Source<S>>,
    concurrency: Option<u32>,
    runtime: Option<Handle>,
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
        let handler = move |deliveries: &[Delivery], transaction| {
            let delivery = deliveries.first().ok_or("the job is empty")?;
            Ok(Box::pin(handler(delivery.parse()?, transaction)) as _)
        };
        Self::from_handler(inbox, Box::new(handler), None)
    }

    /// A worker whose handler gets many events and one [`Transaction`], to write them in bulk.
    ///
    /// A batch holds whatever is due, up to [`batch_size`](Self::batch_size); the worker does not
    /// wait for it to fill. It may mix tenants, and never has two events with the same order key.
    ///
    /// A batch that fails is rolled back and bisected until the failing delivery is isolated. Only
    /// that delivery uses up an attempt. The others are passed to the handler again along the way,
    /// so keep all side effects in the transaction.
    ///
    /// ```
    /// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let store = MemoryInboxStore::new();
    /// # let inbox = Inbox::new(store.clone(), "renders");
    /// # let sender = Sender::random(Provider::doquill());
    /// async fn handle(
    ///     batch: Vec<Delivery>,
    ///     mut transaction: Transaction<MemoryInboxStore>,
    /// ) -> Result<(), HandlerError> {
    ///     transaction.connection().await?.push(format!("{} events", batch.len()));
    ///     Ok(())
    /// }
    ///
    /// for _ in 0..5 {
    ///     sender.request("{}").deliver(&inbox, None).await;
    /// }
    /// drain(Worker::batched(inbox, handle).batch_size(3)).await;
    /// assert_eq!(store.committed(), ["3 events", "2 events"]);
    /// # Ok(()) }
    /// ```
    pub fn batched<E, F>(
        inbox: Inbox<S>,
        handler: impl Fn(Vec<E>, Transaction<S>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        E: FromDelivery,
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let handler = move |deliveries: &[Delivery], transaction| {
            let events = deliveries.iter().map(Delivery::parse).collect::<Result<_, _>>()?;
            Ok(Box::pin(handler(events, transaction)) as _)
        };
        Self::from_handler(inbox, Box::new(handler), Some(DEFAULT_BATCH_SIZE))
    }

    /// Also serves `other`'s inboxes, each with its own handler and settings. All of them share
    /// this worker's [`concurrency`](Self::concurrency). A setter that is called afterwards applies
    /// to all of them.
    ///
    /// # Panics
    /// If `other` has its own `concurrency` or `runtime`, which would have to be ignored.
    #[track_caller]
    pub fn and(mut self, other: Self) -> Self {
        assert!(
            other.concurrency.is_none() && other.runtime.is_none(),
            "joined workers share their concurrency and runtime; set those after `and`"
        );
        self.sources.extend(other.sources);
        self
    }

    /// How many handlers run at once. The default is 16.
    #[track_caller]
    pub fn concurrency(mut self, handlers: u32) -> Self {
        self.concurrency = Some(assert_in_range("concurrency", handlers, 1, MAX_CONCURRENCY));
        self
    }

    /// How many of one tenant's deliveries may be running at once in an inbox, across all workers
    /// that set this. All deliveries without a tenant share one such limit. By default there is no
    /// limit.
    #[track_caller]
    pub fn tenant_concurrency(self, deliveries: u32) -> Self {
        let limit = assert_in_range("tenant_concurrency", deliveries, 1, MAX_CONCURRENCY);
        self.set(|source| source.tenant_limit = Some(limit))
    }

    /// The most events that a [`batched`](Self::batched) handler gets at once, up to 1,024.
    /// The default is 256.
    #[track_caller]
    pub fn batch_size(self, events: u32) -> Self {
        let size = assert_in_range("batch_size", events, 1, MAX_BATCH_SIZE);
        self.set(|source| source.batch_size = source.batch_size.and(Some(size)))
    }

    /// How long a handler may run before it is cancelled and its attempt fails. The default is 5
    /// minutes.
    #[track_caller]
    pub fn handler_timeout(self, timeout: Duration) -> Self {
        let timeout = assert_in_range("handler_timeout", timeout, Duration::from_nanos(1), YEAR);
        self.set(|source| source.timeout = timeout)
    }

    /// How many attempts a delivery gets before it is dead. The default, 36, lasts about a day.
    #[track_caller]
    pub fn max_attempts(self, attempts: u32) -> Self {
        let attempts = assert_in_range("max_attempts", attempts, 1, u32::MAX);
        self.set(|source| source.max_attempts = attempts)
    }

    /// Sets the exponential backoff. The delay after a failure doubles from `first` up to
    /// `longest`, and jitter then adds 0 to 100%. The defaults are 1 s and 40 minutes.
    #[track_caller]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        let longest = assert_in_range("longest backoff", longest, Duration::ZERO, YEAR);
        self.set(|source| (source.first_delay, source.longest_delay) = (first, longest))
    }

    /// The lease's duration: how long a crashed worker's deliveries wait before another worker can
    /// claim them. A live worker renews its leases, so this does not limit a handler. The default
    /// is 20 s.
    #[track_caller]
    pub fn lease(self, lease: Duration) -> Self {
        let lease = assert_in_range("lease", lease, Duration::from_millis(100), YEAR);
        self.set(|source| source.lease = lease)
    }

    /// How long running handlers get to finish at shutdown. The default is 25 s.
    #[track_caller]
    pub fn shutdown_grace(self, grace: Duration) -> Self {
        let grace = assert_in_range("shutdown_grace", grace, Duration::ZERO, YEAR);
        self.set(|source| source.grace = grace)
    }

    /// How long a done delivery is kept, which is also how long its repeats are dropped. The
    /// default is 31 days.
    pub fn retention(self, retention: Duration) -> Self {
        self.set(|source| source.retention = retention)
    }

    /// How long a done delivery keeps its body, headers and errors. It is then
    /// [erased](super::Action::Erase), and its id stays for the rest of the
    /// [`retention`](Self::retention). By default they stay as long as the id.
    pub fn body_retention(self, retention: Duration) -> Self {
        self.set(|source| source.body_retention = Some(retention))
    }

    /// Calls `callback` for each delivery that this worker makes dead, once the store has recorded
    /// that. A crash in between skips the call, so also alert on the count of dead deliveries.
    ///
    /// ```
    /// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let store = MemoryInboxStore::new();
    /// # let inbox = Inbox::new(store.clone(), "renders");
    /// # let sender = Sender::random(Provider::doquill());
    /// sender.request("{}").deliver(&inbox, None).await;
    /// let (alert, alerts) = std::sync::mpsc::channel();
    /// let worker = Worker::new(inbox, async |_: Delivery| Err("no account".into()));
    /// drain(worker.on_dead_letter(move |letter| {
    ///     alert.send(format!("{}: {}", letter.endpoint, letter.error)).unwrap();
    ///     async {}
    /// }))
    /// .await;
    /// assert_eq!(Vec::from_iter(alerts.try_iter()), ["renders: no account"]);
    /// # Ok(()) }
    /// ```
    pub fn on_dead_letter<F>(
        self,
        callback: impl Fn(DeadLetter) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let callback: source::OnDeadLetter = Arc::new(move |letter| Box::pin(callback(letter)));
        self.set(|source| source.on_dead_letter = Some(callback.clone()))
    }

    /// Runs handlers on this runtime. By default they run on a dedicated runtime with 32 threads,
    /// or one for each core if that is more, so that a handler which blocks its thread delays
    /// neither requests nor lease renewals.
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// Returns a handle for a readiness check. It covers only the inboxes that the worker has now,
    /// so call it after [`and`](Self::and).
    ///
    /// ```
    /// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let store = MemoryInboxStore::new();
    /// # let inbox = Inbox::new(store.clone(), "renders");
    /// # let sender = Sender::random(Provider::doquill());
    /// # use std::time::Duration;
    /// let worker = Worker::new(inbox, async |_: Delivery| Ok(()));
    /// let health = worker.health();
    /// assert!(!health.is_ready());
    ///
    /// tokio::spawn(worker.run_until(std::future::pending()));
    /// # tokio::time::pause();
    /// tokio::time::sleep(Duration::from_secs(1)).await;
    /// assert!(health.is_ready());
    /// # Ok(()) }
    /// ```
    pub fn health(&self) -> Health {
        Health(self.sources.iter().map(|source| source.heartbeat.clone()).collect())
    }

    /// Runs until `shutdown` completes. Running handlers then get the [grace
    /// period](Self::shutdown_grace) to finish, and the remaining deliveries are released for other
    /// workers.
    ///
    /// It keeps retrying while the store is down. It returns an error only if the handlers' threads
    /// cannot be started.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), ConfigError> {
        let (sources, pool) = self.start()?;
        run_all(&sources, &pool, Until::Shutdown, shutdown).await;
        Ok(())
    }

    /// Runs until nothing is due and all handlers have finished, for tests, cron jobs and
    /// serverless functions. Retries that are due later are left for the next run. It stops with an
    /// error if the store fails.
    pub async fn run_until_idle(self) -> Result<(), BoxError> {
        let (sources, pool) = self.start()?;
        loop {
            let reports = run_all(&sources, &pool, Until::Idle, pending()).await;
            // Repeats until a pass claims nothing: one inbox's handler may have enqueued into
            // another inbox that had already gone idle.
            if reports.into_iter().sum::<Result<u64, _>>()? == 0 || sources.len() == 1 {
                return Ok(());
            }
        }
    }

    /// Disables all retry delays. Also returns each inbox's store and name.
    #[cfg(feature = "testing")]
    pub(crate) fn without_delays(self) -> (Vec<(S, String)>, Self) {
        let inboxes =
            self.sources.iter().map(|source| (source.store().clone(), source.endpoint().into()));
        (inboxes.collect(), self.set(|source| source.skips_delays = true))
    }

    fn from_handler(inbox: Inbox<S>, handler: Handler<S>, batch_size: Option<u32>) -> Self {
        let sources = vec![Source::new(inbox, handler, batch_size)];
        Self { sources, concurrency: None, runtime: None }
    }

    fn set(mut self, setting: impl Fn(&mut Source<S>)) -> Self {
        self.sources.iter_mut().for_each(setting);
        self
    }

    fn start(self) -> Result<(Sources<S>, Arc<HandlerPool>), ConfigError> {
        let runtime = match self.runtime {
            Some(runtime) => runtime,
            None => pool::default_runtime()?,
        };
        let endpoints = self.sources.iter().map(|source| source.endpoint().to_owned()).collect();
        let pool =
            HandlerPool::new(self.concurrency.unwrap_or(DEFAULT_CONCURRENCY), runtime, endpoints);
        Ok((self.sources.into_iter().map(Arc::new).collect(), Arc::new(pool)))
    }
}

impl<S: InboxStore> fmt::Debug for Worker<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints = Vec::from_iter(self.sources.iter().map(Source::endpoint));
        f.debug_struct("Worker").field("endpoints", &endpoints).finish_non_exhaustive()
    }
}

#[track_caller]
fn assert_in_range<T: PartialOrd + fmt::Debug>(setting: &str, value: T, min: T, max: T) -> T {
    assert!(
        min <= value && value <= max,
        "a worker's {setting} must be from {min:?} to {max:?}, and is {value:?}"
    );
    value
}

/// Runs every source's event loop, and returns how many deliveries each claimed.
async fn run_all<S: InboxStore>(
    sources: &[Arc<Source<S>>],
    pool: &Arc<HandlerPool>,
    until: Until,
    shutdown: impl Future<Output = ()>,
) -> Vec<Result<u64, BoxError>> {
    let (stop, stopping) = watch::channel(());
    let start = |source: &Arc<Source<S>>| {
        EventLoop::new(source.clone(), pool.clone(), until).run(stopping.clone())
    };
    let mut running = pin!(JoinSet::from_iter(sources.iter().map(start)).join_all());
    tokio::select! {
        biased;
        () = shutdown => drop(stop),
        reports = &mut running => return reports,
    }
    running.await
}
