//! Tests of the worker and the group commit, on the in-memory store with paused time.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod accepting;
mod batches;
mod control;
mod fairness;
mod leases;
mod ledger;
mod order;
mod simulation;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use hookward::{
    Delivery, Provider,
    inbox::{Entry, Filter, HandlerError, Inbox, InboxAdmin, State, Worker},
    testing::{MemoryInboxStore, Sender, StoreFault, StoreStep},
};
use tokio::{
    runtime::Handle,
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, sleep},
};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

/// An inbox, and a record of its handler's calls.
#[derive(Clone)]
struct Harness {
    store: MemoryInboxStore,
    inbox: Inbox<MemoryInboxStore>,
    calls: Arc<Mutex<Vec<(Delivery, Duration)>>>,
    began: Instant,
}

struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Harness {
    fn new() -> Self {
        let store = MemoryInboxStore::new();
        let inbox = Inbox::new(store.clone(), "test");
        Self { store, inbox, calls: Arc::default(), began: Instant::now() }
    }

    /// The same inbox, as seen by a replica whose store connection has `faults`.
    fn with_faults(
        &self,
        faults: impl Fn(StoreStep) -> Option<StoreFault> + Send + Sync + 'static,
    ) -> Self {
        Self { inbox: Inbox::new(self.store.with_faults(faults), "test"), ..self.clone() }
    }

    async fn deliver(&self, id: &str) {
        self.deliver_for(None, id, "{}").await;
    }

    async fn deliver_for(&self, tenant: Option<&str>, id: &str, body: &str) {
        let sender = Sender::random(Provider::doquill());
        sender.request(body.to_owned()).id(id).deliver(&self.inbox, tenant).await;
    }

    async fn deliver_many(&self, count: usize) {
        for id in 0..count {
            self.deliver(&id.to_string()).await;
        }
    }

    fn worker<F>(
        &self,
        handler: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Worker<MemoryInboxStore>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let harness = self.clone();
        Worker::new(self.inbox.clone(), move |delivery: Delivery| {
            harness.calls.lock().unwrap().push((delivery.clone(), harness.began.elapsed()));
            handler(delivery.id().unwrap().to_owned())
        })
    }

    fn worker_taking(&self, time: Duration) -> Worker<MemoryInboxStore> {
        self.worker(move |_| async move {
            sleep(time).await;
            Ok(())
        })
    }

    fn called(&self) -> Vec<String> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .map(|(delivery, _)| delivery.id().unwrap().to_owned())
            .collect()
    }

    /// When each call for `id` started.
    fn starts(&self, id: &str) -> Vec<Duration> {
        let calls = self.calls.lock().unwrap();
        calls
            .iter()
            .filter(|(delivery, _)| delivery.id() == Some(id))
            .map(|(_, time)| *time)
            .collect()
    }

    async fn entry(&self, id: &str) -> Entry {
        self.store
            .list(&Filter { id: Some(id.into()), ..Filter::default() })
            .await
            .unwrap()
            .remove(0)
    }

    async fn state_and_attempts(&self, id: &str) -> (State, u32) {
        let entry = self.entry(id).await;
        (entry.state, entry.attempts)
    }

    async fn count(&self, state: State) -> u64 {
        self.store.count(None, state).await.unwrap()
    }
}

/// Starts the worker on the test's own runtime, so that handlers follow its paused clock.
fn start(worker: Worker<MemoryInboxStore>) -> Running {
    let (stop, stopped) = oneshot::channel();
    let running = worker.runtime(Handle::current()).run_until(async { drop(stopped.await) });
    Running { stop, task: tokio::spawn(async { running.await.unwrap() }) }
}

impl Running {
    /// Returns how long the shutdown took.
    async fn shut_down(self) -> Duration {
        let start = Instant::now();
        drop(self.stop);
        self.task.await.unwrap();
        start.elapsed()
    }

    async fn crash(self) {
        self.task.abort();
        let _ = self.task.await;
    }
}

/// Like `sleep`, but jumps ten minutes at a time, so that the worker does not tick every second.
async fn skip(hours: u32) {
    for _ in 0..hours * 6 {
        sleep(MS).await;
        tokio::time::advance(HOUR / 6).await;
    }
    sleep(MS).await;
}

/// Injects the nth entry of `script` into the nth call of `step`.
fn scripted(
    step: StoreStep,
    script: &[Option<StoreFault>],
) -> impl Fn(StoreStep) -> Option<StoreFault> + Send + Sync + use<> {
    let script = Mutex::new(VecDeque::from(script.to_vec()));
    move |called| (called == step).then(|| script.lock().unwrap().pop_front().flatten()).flatten()
}

/// Counts the calls of `step`, and delays each reply by a millisecond.
fn count_of(
    step: StoreStep,
) -> (Arc<Mutex<usize>>, impl Fn(StoreStep) -> Option<StoreFault> + Send + Sync) {
    let count = Arc::new(Mutex::new(0));
    let counted = count.clone();
    (count, move |called| {
        *counted.lock().unwrap() += usize::from(called == step);
        (called == step).then_some(StoreFault::SlowReply(MS))
    })
}
