mod admin;

use std::{
    collections::BTreeSet,
    fmt,
    future::pending,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use tokio::sync::watch;

use super::{
    faults::{Fault, Faults, Step},
    rows::{Row, Rows},
};
use crate::inbox::{
    InboxAdmin, InboxStore, State,
    driver::{
        BeginParams, ClaimParams, Claimed, Commit, PruneParams, RenewParams, RescueParams,
        Revocation, SettleParams, StoreError, StoreParams,
    },
};

/// An inbox store for tests. It keeps nothing on disk, and follows Tokio's clock, so it works on
/// paused time. Clones share their contents.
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

/// A handler's transaction on a [`MemoryInboxStore`]. It dereferences to a list: what the handler
/// pushes there shows in [`committed`](MemoryInboxStore::committed) if the transaction commits.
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

    /// An empty store whose clock now reads `time`.
    pub fn starting_at(time: SystemTime) -> Self {
        let shared = Shared {
            rows: Mutex::new(Rows::new(time)),
            committed: Mutex::default(),
            arrivals: watch::Sender::new(()),
        };
        Self { shared: Arc::new(shared), faults: Faults(Arc::new(|_| None)) }
    }

    /// The same contents through a link that fails: `faults` is asked before each step.
    ///
    /// ```
    /// use hookward::testing::{Fault, MemoryInboxStore, Step};
    ///
    /// let full = MemoryInboxStore::new().with_faults(|step| (step == Step::Store).then_some(Fault::Refused));
    /// ```
    #[must_use]
    pub fn with_faults(
        &self,
        faults: impl Fn(Step) -> Option<Fault> + Send + Sync + 'static,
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
        self.faults.around(Step::Store, || self.rows().store(params)).await?;
        self.shared.arrivals.send_replace(());
        Ok(())
    }

    async fn claim(&self, params: ClaimParams<'_>) -> Result<Claimed, StoreError> {
        self.faults.around(Step::Claim, || self.rows().claim(params)).await
    }

    async fn renew(&self, params: RenewParams<'_>) -> Result<Vec<i64>, StoreError> {
        self.faults.around(Step::Renew, || self.rows().renew(params)).await
    }

    async fn settle(&self, params: SettleParams<'_>) -> Result<Vec<(i64, State)>, StoreError> {
        self.faults.around(Step::Settle, || self.rows().settle(params)).await
    }

    async fn rescue(&self, params: RescueParams<'_>) -> Result<u64, StoreError> {
        self.faults.around(Step::Rescue, || self.rows().rescue(params)).await
    }

    async fn prune(&self, params: PruneParams<'_>) -> Result<u64, StoreError> {
        self.faults.around(Step::Prune, || self.rows().prune(params)).await
    }

    async fn begin(&self, params: &BeginParams) -> Result<MemoryTransaction, StoreError> {
        self.faults
            .around(Step::Begin, || MemoryTransaction {
                params: params.clone(),
                writes: Vec::new(),
            })
            .await
    }

    fn revoked(&self, _: &MemoryTransaction) -> Revocation {
        Box::pin(pending())
    }

    async fn commit(&self, transaction: MemoryTransaction) -> Result<Commit, StoreError> {
        let commit = || {
            if !self.rows().mark_handled(&transaction.params) {
                return Commit::LeaseLost;
            }
            lock(&self.shared.committed).extend(transaction.writes);
            Commit::Committed
        };
        self.faults.around(Step::Commit, commit).await
    }

    async fn rollback(&self, _: MemoryTransaction) {}

    async fn watch(&self, _: &str, wake: impl Fn() + Send + Sync) -> Result<(), StoreError> {
        let mut arrivals = self.shared.arrivals.subscribe();
        while arrivals.changed().await.is_ok() {
            wake();
        }
        Ok(())
    }

    async fn unattended(&self) -> Result<Vec<String>, StoreError> {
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
