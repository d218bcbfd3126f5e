//! A worker's settings. Each inbox that it serves is a [`Source`] with a loop of its own.

mod chores;
mod health;
mod job;
mod leases;
mod outcome;
mod pace;
mod queue;
mod run;
mod settle;
mod source;
mod state;
mod threads;

use std::{fmt, future::pending, pin::pin, sync::Arc, time::Duration};

pub use health::Health;
pub use outcome::DeadLetter;
use source::{Crew, Handler, Source, Until};
use tokio::{runtime::Handle, sync::watch, task::JoinSet};

use super::{HandlerError, Inbox, InboxStore, Transaction};
use crate::{BoxError, ConfigError, Delivery, FromDelivery};

const DEFAULT_CONCURRENCY: u32 = 16;
const DEFAULT_BATCH_SIZE: u32 = 256;
const MAX_BATCH_SIZE: u32 = 1024;
const MAX_CONCURRENCY: u32 = 1 << 20;
const YEAR: Duration = Duration::from_hours(365 * 24);

type Sources<S> = Vec<Arc<Source<S>>>;

/// Handles an inbox's deliveries, each at least once.
///
/// Any number of workers, in any number of processes, can share an inbox. Tenants take turns, and
/// so do fresh deliveries and retries. For order, see [`Inbox::order_by`].
///
/// # Panics
/// A setting that is out of range panics where it is given, with the range.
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
        Self::serving(inbox, Box::new(handler), None)
    }

    /// A worker whose handler gets many events and one [`Transaction`], to write them in bulk.
    ///
    /// A batch is whatever is due, up to the [`batch_size`](Self::batch_size), so a lone event waits
    /// for nothing. It may mix tenants, and never has two events with the same order key. A batch
    /// that fails is rolled back and halved until the guilty delivery fails alone, and only that one
    /// spends an attempt. The others are run again meanwhile, so keep all effects in the transaction.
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
        Self::serving(inbox, Box::new(handler), Some(DEFAULT_BATCH_SIZE))
    }

    /// Serves `other`'s inboxes too, each with its own handler and settings. They share this
    /// worker's [`concurrency`](Self::concurrency). A setting given after this applies to all.
    ///
    /// # Panics
    /// If `other` has a `concurrency` or a `runtime` of its own, which could not be honoured.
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
        self.concurrency = Some(within("concurrency", handlers, 1, MAX_CONCURRENCY));
        self
    }

    /// How many of one tenant's deliveries may be running at once in an inbox, across all workers
    /// that set this. Deliveries with no tenant count as one tenant's. The default is no limit.
    #[track_caller]
    pub fn tenant_concurrency(self, deliveries: u32) -> Self {
        let limit = within("tenant_concurrency", deliveries, 1, MAX_CONCURRENCY);
        self.set(|source| source.tenant_limit = Some(limit))
    }

    /// The most events that a [`batched`](Self::batched) handler gets at once, up to 1,024.
    /// The default is 256.
    #[track_caller]
    pub fn batch_size(self, events: u32) -> Self {
        let size = within("batch_size", events, 1, MAX_BATCH_SIZE);
        self.set(|source| source.batch_size = source.batch_size.and(Some(size)))
    }

    /// When a handler is cancelled and its attempt counts as failed. The default is 5 minutes.
    #[track_caller]
    pub fn handler_timeout(self, timeout: Duration) -> Self {
        let timeout = within("handler_timeout", timeout, Duration::from_nanos(1), YEAR);
        self.set(|source| source.timeout = timeout)
    }

    /// How many attempts a delivery gets before it is dead. The default, 36, lasts about a day.
    #[track_caller]
    pub fn max_attempts(self, attempts: u32) -> Self {
        let attempts = within("max_attempts", attempts, 1, u32::MAX);
        self.set(|source| source.max_attempts = attempts)
    }

    /// The wait after a failure doubles from `first` up to `longest`, and jitter then adds up to
    /// as much again. The defaults are 1 s and 40 minutes.
    #[track_caller]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        let longest = within("longest backoff", longest, Duration::ZERO, YEAR);
        self.set(|source| (source.first_delay, source.longest_delay) = (first, longest))
    }

    /// How long a crashed worker's deliveries stay its own. A live worker renews its leases, so
    /// this does not limit a handler. The default is 20 s.
    #[track_caller]
    pub fn lease(self, lease: Duration) -> Self {
        let lease = within("lease", lease, Duration::from_millis(100), YEAR);
        self.set(|source| source.lease = lease)
    }

    /// How long running handlers get to finish at shutdown. The default is 25 s.
    #[track_caller]
    pub fn shutdown_grace(self, grace: Duration) -> Self {
        let grace = within("shutdown_grace", grace, Duration::ZERO, YEAR);
        self.set(|source| source.grace = grace)
    }

    /// How long a done delivery is kept, and so its repeats are recognised. The default is 31 days.
    pub fn retention(self, retention: Duration) -> Self {
        self.set(|source| source.retention = retention)
    }

    /// How long a done delivery keeps its body, headers and errors. It is then
    /// [erased](super::Action::Erase), and its id stays for the rest of the
    /// [`retention`](Self::retention). By default they stay as long as the id.
    pub fn body_retention(self, retention: Duration) -> Self {
        self.set(|source| source.body_retention = Some(retention))
    }

    /// Calls `callback` for each delivery that this worker gives up on, after that is recorded.
    /// A crash between the two skips the call, so also alert on the count of dead deliveries.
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

    /// Runs handlers on this runtime. By default they run on one that Hookward starts, with
    /// 32 threads or one for each core, so that a handler which blocks its thread holds up nothing else.
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// A handle for a readiness route. It covers the inboxes that the worker has so far, so take it
    /// after [`and`](Self::and).
    ///
    /// ```
    /// # use hookward::inbox::{InboxStore, Worker};
    /// # fn start(worker: Worker<impl InboxStore>) {
    /// let health = worker.health();
    /// tokio::spawn(worker.run_until(std::future::pending()));
    /// let status = move || if health.is_ready() { 200 } else { 503 };
    /// # }
    /// ```
    pub fn health(&self) -> Health {
        Health(self.sources.iter().map(|source| source.pulse.clone()).collect())
    }

    /// Works until `shutdown` completes, then lets running handlers finish within the grace period
    /// and puts the rest back. It outlasts a store that is down; the only error is that the
    /// handlers' threads cannot be started.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), ConfigError> {
        let (sources, crew) = self.start()?;
        run_all(&sources, &crew, Until::Shutdown, shutdown).await;
        Ok(())
    }

    /// Works until nothing is due and its handlers have finished: for tests, cron jobs and
    /// serverless functions. Retries that are due later are left for the next run.
    /// It stops with an error if the store fails.
    pub async fn run_until_idle(self) -> Result<(), BoxError> {
        let (sources, crew) = self.start()?;
        loop {
            let reports = run_all(&sources, &crew, Until::Idle, pending()).await;
            // One inbox's handler may have added to another that was already idle.
            if reports.into_iter().sum::<Result<u64, _>>()? == 0 || sources.len() == 1 {
                return Ok(());
            }
        }
    }

    /// Makes every retry due at once, and returns each inbox's store and name.
    #[cfg(feature = "testing")]
    pub(crate) fn without_waits(self) -> (Vec<(S, String)>, Self) {
        let inboxes =
            self.sources.iter().map(|source| (source.store().clone(), source.endpoint().into()));
        (inboxes.collect(), self.set(|source| source.skips_waits = true))
    }

    fn serving(inbox: Inbox<S>, handler: Handler<S>, batch_size: Option<u32>) -> Self {
        let sources = vec![Source::new(inbox, handler, batch_size)];
        Self { sources, concurrency: None, runtime: None }
    }

    fn set(mut self, setting: impl Fn(&mut Source<S>)) -> Self {
        self.sources.iter_mut().for_each(setting);
        self
    }

    fn start(self) -> Result<(Sources<S>, Arc<Crew>), ConfigError> {
        let runtime = match self.runtime {
            Some(runtime) => runtime,
            None => threads::shared()?,
        };
        let endpoints = self.sources.iter().map(|source| source.endpoint().to_owned()).collect();
        let crew = Crew::new(self.concurrency.unwrap_or(DEFAULT_CONCURRENCY), runtime, endpoints);
        Ok((self.sources.into_iter().map(Arc::new).collect(), Arc::new(crew)))
    }
}

impl<S: InboxStore> fmt::Debug for Worker<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints = Vec::from_iter(self.sources.iter().map(Source::endpoint));
        f.debug_struct("Worker").field("endpoints", &endpoints).finish_non_exhaustive()
    }
}

#[track_caller]
fn within<T: PartialOrd + fmt::Debug>(setting: &str, value: T, least: T, most: T) -> T {
    assert!(
        least <= value && value <= most,
        "a worker's {setting} must be from {least:?} to {most:?}, and is {value:?}"
    );
    value
}

/// Returns how many deliveries each source claimed.
async fn run_all<S: InboxStore>(
    sources: &[Arc<Source<S>>],
    crew: &Arc<Crew>,
    until: Until,
    shutdown: impl Future<Output = ()>,
) -> Vec<Result<u64, BoxError>> {
    let (stop, stopping) = watch::channel(());
    let start =
        |source: &Arc<Source<S>>| run::run(source.clone(), crew.clone(), until, stopping.clone());
    let mut running = pin!(JoinSet::from_iter(sources.iter().map(start)).join_all());
    tokio::select! {
        biased;
        () = shutdown => drop(stop),
        reports = &mut running => return reports,
    }
    running.await
}
