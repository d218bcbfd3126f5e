mod admin;
mod rows;

use std::{
    collections::BTreeSet,
    fmt,
    future::pending,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use rows::{Row, Rows};
use tokio::sync::watch;

use super::faults::{Faults, StoreFault, StoreStep};
use crate::inbox::{
    InboxAdmin, InboxStore, State,
    driver::{
        BeginParams, ClaimParams, Claimed, CommitOutcome, PruneParams, RenewParams, RescueParams,
        Revocation, SettleParams, StoreError, StoreParams,
    },
};

/// An in-memory inbox store for tests. It follows Tokio's clock, so it works with paused time.
/// Clones share their contents.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let store = MemoryInboxStore::new();
/// let inbox = Inbox::new(store.clone(), "renders");
/// Sender::random(Provider::doquill()).request(doquill::ping()).deliver(&inbox, Some("acme")).await;
///
/// let entries = store.list(&Filter::default()).await?;
/// assert_eq!((entries[0].tenant.as_deref(), entries[0].state), (Some("acme"), State::Pending));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct MemoryInboxStore {
    shared: Arc<Shared>,
    faults: Faults,
}

struct Shared {
    rows: Mutex<Rows>,
    committed: Mutex<Vec<String>>,
    arrivals: watch::Sender<()>,
}

/// A handler's transaction on a [`MemoryInboxStore`]. It dereferences to a `Vec<String>`, whose
/// items appear in [`committed`](MemoryInboxStore::committed) if the transaction commits.
#[derive(Debug)]
pub struct MemoryTransaction {
    params: BeginParams,
    writes: Vec<String>,
}

impl MemoryInboxStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::starting_at(SystemTime::now())
    }

    /// An empty store whose clock starts at `time`.
    pub fn starting_at(time: SystemTime) -> Self {
        let shared = Shared {
            rows: Mutex::new(Rows::new(time)),
            committed: Mutex::default(),
            arrivals: watch::Sender::new(()),
        };
        Self { shared: Arc::new(shared), faults: Faults(Arc::new(|_| None)) }
    }

    /// Returns a handle to the same contents that injects faults, like a replica with a bad
    /// connection. `faults` is called before each step.
    ///
    /// ```
    /// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let store = MemoryInboxStore::new();
    /// # let inbox = Inbox::new(store.clone(), "renders");
    /// # let sender = Sender::random(Provider::doquill());
    /// sender.request("{}").deliver(&inbox, None).await;
    /// let down = store.with_faults(|step| (step == StoreStep::Claim).then_some(StoreFault::Unavailable));
    ///
    /// let worker = Worker::new(Inbox::new(down, "renders"), async |_: Delivery| Ok(()));
    /// assert!(worker.run_until_idle().await.is_err());
    /// assert_eq!(store.count(None, State::Pending).await?, 1);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_faults(
        &self,
        faults: impl Fn(StoreStep) -> Option<StoreFault> + Send + Sync + 'static,
    ) -> Self {
        Self { shared: self.shared.clone(), faults: Faults(Arc::new(faults)) }
    }

    /// What handlers have written in their transactions, in order of commit.
    pub fn committed(&self) -> Vec<String> {
        lock(&self.shared.committed).clone()
    }

    fn rows(&self) -> MutexGuard<'_, Rows> {
        lock(&self.shared.rows)
    }
}

impl InboxStore for MemoryInboxStore {
    type Transaction = MemoryTransaction;

    async fn store(&self, params: StoreParams<'_>) -> Result<(), StoreError> {
        self.faults.around(StoreStep::Store, || self.rows().store(params)).await?;
        self.shared.arrivals.send_replace(());
        Ok(())
    }

    async fn claim(&self, params: ClaimParams<'_>) -> Result<Claimed, StoreError> {
        self.faults.around(StoreStep::Claim, || self.rows().claim(params)).await
    }

    async fn renew(&self, params: RenewParams<'_>) -> Result<Vec<i64>, StoreError> {
        self.faults.around(StoreStep::Renew, || self.rows().renew(params)).await
    }

    async fn settle(&self, params: SettleParams<'_>) -> Result<Vec<(i64, State)>, StoreError> {
        self.faults.around(StoreStep::Settle, || self.rows().settle(params)).await
    }

    async fn rescue(&self, params: RescueParams<'_>) -> Result<u64, StoreError> {
        self.faults.around(StoreStep::Rescue, || self.rows().rescue(params)).await
    }

    async fn prune(&self, params: PruneParams<'_>) -> Result<u64, StoreError> {
        self.faults.around(StoreStep::Prune, || self.rows().prune(params)).await
    }

    async fn begin(&self, params: &BeginParams) -> Result<MemoryTransaction, StoreError> {
        self.faults
            .around(StoreStep::Begin, || MemoryTransaction {
                params: params.clone(),
                writes: Vec::new(),
            })
            .await
    }

    fn revoked(&self, _: &MemoryTransaction) -> Revocation {
        Box::pin(pending())
    }

    async fn commit(&self, transaction: MemoryTransaction) -> Result<CommitOutcome, StoreError> {
        let commit = || {
            if !self.rows().mark_handled(&transaction.params) {
                return CommitOutcome::LeaseLost;
            }
            lock(&self.shared.committed).extend(transaction.writes);
            CommitOutcome::Committed
        };
        self.faults.around(StoreStep::Commit, commit).await
    }

    async fn rollback(&self, _: MemoryTransaction) {}

    async fn watch(&self, _: &str, wake: impl Fn() + Send + Sync) -> Result<(), StoreError> {
        let mut arrivals = self.shared.arrivals.subscribe();
        while arrivals.changed().await.is_ok() {
            wake();
        }
        Ok(())
    }

    async fn unattended_endpoints(&self) -> Result<Vec<String>, StoreError> {
        let rows = self.rows();
        let age = |row: &Row| rows.now().duration_since(row.due_at).unwrap_or_default();
        let endpoints = |test: &dyn Fn(&Row) -> bool| {
            BTreeSet::from_iter(
                rows.by_number.values().filter(|row| test(row)).map(|row| row.endpoint.clone()),
            )
        };
        let waiting =
            endpoints(&|row| row.state == State::Pending && age(row) >= Duration::from_secs(1));
        let served = endpoints(&|row| {
            row.state == State::Running
                || rows.pauses_at(&row.endpoint).next().is_some()
                || (row.state == State::Done && age(row) < Duration::from_mins(1))
        });
        Ok(waiting.difference(&served).cloned().collect())
    }

    fn admin(&self) -> &dyn InboxAdmin {
        self
    }
}

impl Default for MemoryInboxStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryInboxStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryInboxStore").finish_non_exhaustive()
    }
}

impl Deref for MemoryTransaction {
    type Target = Vec<String>;

    fn deref(&self) -> &Vec<String> {
        &self.writes
    }
}

impl DerefMut for MemoryTransaction {
    fn deref_mut(&mut self) -> &mut Vec<String> {
        &mut self.writes
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
