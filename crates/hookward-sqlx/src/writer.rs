use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use sqlx::{Database, Pool, Transaction, pool::PoolConnection};

/// Short, because those who use the pool directly may be waiting, and nothing checks the connection.
const KEEP_FOR: Duration = Duration::from_millis(100);

type Slot<DB> = Mutex<Option<PoolConnection<DB>>>;

/// The pool that writes go through. It can keep one connection out between inserts, because sqlx
/// makes a round trip to check each one that is put back, and by default each one that is taken.
#[derive(Debug)]
pub(crate) struct Writer<DB: Database> {
    pub(crate) pool: Pool<DB>,
    may_keep: bool,
    /// A timer task owns the slot, since sqlx panics if a connection is dropped outside a runtime.
    kept: Mutex<Weak<Slot<DB>>>,
    /// Has a clone for each caller that is waiting for a connection.
    waiting: Arc<()>,
}

impl<DB: Database> Writer<DB> {
    pub(crate) fn new(pool: Pool<DB>, may_keep: bool) -> Arc<Self> {
        Arc::new(Self { pool, may_keep, kept: Mutex::default(), waiting: Arc::default() })
    }

    pub(crate) async fn acquire(&self) -> Result<PoolConnection<DB>, sqlx::Error> {
        let _waiting = self.waiting.clone();
        match self.take_kept() {
            Some(connection) => Ok(connection),
            None => self.pool.acquire().await,
        }
    }

    pub(crate) async fn begin(
        &self,
        statement: &'static str,
    ) -> Result<Transaction<'static, DB>, sqlx::Error> {
        let _waiting = self.waiting.clone();
        drop(self.take_kept());
        self.pool.begin_with(statement).await
    }

    /// Keeps a connection that has just worked, unless another caller is waiting for it.
    pub(crate) fn keep(&self, connection: PoolConnection<DB>) {
        let mut kept = lock(&self.kept);
        if !self.may_keep || self.pool.is_closed() || Arc::strong_count(&self.waiting) > 1 {
            return;
        }
        match kept.upgrade() {
            Some(slot) => *lock(&slot) = Some(connection),
            // This one goes back, so that not even a steady load keeps one out for good.
            None => {
                let slot = Arc::default();
                *kept = Arc::downgrade(&slot);
                tokio::spawn(async move {
                    tokio::time::sleep(KEEP_FOR).await;
                    drop(slot);
                });
            }
        }
    }

    pub(crate) fn take_kept(&self) -> Option<PoolConnection<DB>> {
        lock(&self.kept).upgrade().and_then(|slot| lock(&slot).take())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds `Writer::execute`, which runs one statement and returns how many rows it changed.
macro_rules! impl_execute {
    ($db:ty) => {
        impl Writer<$db> {
            async fn execute(
                &self,
                query: sqlx::query::Query<'_, $db, <$db as sqlx::Database>::Arguments>,
            ) -> Result<u64, sqlx::Error> {
                Ok(query.execute(&mut *self.acquire().await?).await?.rows_affected())
            }
        }
    };
}
