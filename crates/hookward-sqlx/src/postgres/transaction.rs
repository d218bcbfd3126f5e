//! A handler's transaction.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use hookward::{
    dedupe::Token,
    inbox::{
        HandlerError,
        driver::{BeginParams, CommitOutcome, Revocation, StoreError},
    },
};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::{runtime::Handle, sync::OwnedSemaphorePermit};

use super::{
    PgStore,
    connections::{PooledConnection, stall_tolerant_timeout},
    server::code,
};

/// Kills the sessions of abandoned transactions. One whose client is gone or suspended keeps its
/// locks, and would block the next attempt. `$1` holds `LIKE` patterns for the transactions' names.
const TERMINATE: &str =
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE ANY ($1)";

/// A handler's open transaction on Postgres. It dereferences to the sqlx connection.
pub struct PgTransaction {
    pooled: PooledConnection,
    params: BeginParams,
    cleanup: TerminateOnDrop,
    _permit: OwnedSemaphorePermit,
}

/// If it is dropped while `name` is set, it terminates that transaction's session on the server.
struct TerminateOnDrop {
    store: PgStore,
    name: Option<String>,
}

impl PgTransaction {
    pub(super) async fn begin(store: &PgStore, params: &BeginParams) -> Result<Self, StoreError> {
        let connections = &store.0.transactions;
        let _permit = connections.permit().await?;
        let begin = async || {
            let mut pooled = connections.check_out().await?;
            let name = match pooled.begun.take() {
                Some((token, name)) if token == params.token => name,
                begun => {
                    let (name, statement) = begin_statement(params.token);
                    let statement =
                        if begun.is_some() { format!("ROLLBACK; {statement}") } else { statement };
                    connections
                        .with_timeout(&mut pooled.reset, open(&mut pooled.connection, statement))
                        .await?;
                    name
                }
            };
            Ok::<_, StoreError>((pooled, name))
        };
        // A dead connection is only detected on use, so retry once.
        let (pooled, name) = match begin().await {
            Err(StoreError::Unavailable(_)) => begin().await?,
            result => result?,
        };
        let cleanup = TerminateOnDrop { store: store.clone(), name: Some(name) };
        Ok(Self { pooled, params: params.clone(), cleanup, _permit })
    }

    pub(super) fn revoked(&self) -> Revocation {
        let mut reset = self.pooled.reset.clone();
        Box::pin(async move {
            let _ = reset.changed().await;
            let reason =
                "the database connection was lost, so the handler's transaction was rolled back";
            HandlerError::retry_after(reason, Duration::ZERO)
        })
    }

    /// Marks the deliveries as handled and commits in one message, so that the client cannot stall
    /// in between while it holds their row locks. Only integers are interpolated into the SQL.
    pub(super) async fn commit(mut self) -> Result<CommitOutcome, StoreError> {
        const LEASE_LOST: &str = "HW001";
        const SERIALIZATION_FAILURE: &str = "40001";
        let BeginParams { numbers, token, .. } = &self.params;
        let mut statement = format!(
            "SELECT hookward_mark_handled('{}', ARRAY{numbers:?}::bigint[]); COMMIT",
            token.0
        );
        // If another handler is waiting, its `BEGIN` is appended to save a round trip. It most
        // likely runs under the same lease.
        let next = self.cleanup.store.0.transactions.has_waiters().then(|| {
            let (name, begin) = begin_statement(*token);
            statement.extend(["; ", &begin]);
            (*token, name)
        });
        let committing = async {
            match self.pooled.connection.execute(AssertSqlSafe(statement)).await {
                Ok(_) => Ok(CommitOutcome::Committed),
                Err(error) => match code(&error).as_deref() {
                    Some(LEASE_LOST) => Ok(CommitOutcome::LeaseLost),
                    Some(SERIALIZATION_FAILURE) => Ok(CommitOutcome::Conflict),
                    _ => Err(error),
                },
            }
        };
        let result = self
            .cleanup
            .store
            .0
            .transactions
            .with_timeout(&mut self.pooled.reset, committing)
            .await;
        match result {
            Ok(CommitOutcome::Committed) => {
                self.pooled.begun = next;
                self.finish();
            }
            Err(StoreError::Unavailable(_)) => {}
            _ => self.rollback().await,
        }
        result
    }

    /// A cancelled handler's query may still be running, in which case the rollback times out and
    /// the connection is closed instead.
    pub(super) async fn rollback(mut self) {
        let rolling_back = self.pooled.connection.execute("ROLLBACK");
        if let Some(Ok(_)) = stall_tolerant_timeout(Duration::from_secs(1), rolling_back).await {
            self.finish();
        }
    }

    fn finish(mut self) {
        self.cleanup.name = None;
        self.cleanup.store.0.transactions.check_in(self.pooled);
    }
}

/// Returns a unique name for a transaction, and the SQL that begins it. The name is set as
/// `application_name`, so that [`TERMINATE`] can find its session.
fn begin_statement(token: Token) -> (String, String) {
    static BEGUN: AtomicU64 = AtomicU64::new(0);
    let name = format!("hookward {} {}", token.0, BEGUN.fetch_add(1, Relaxed));
    let statement = format!("BEGIN; SET LOCAL application_name = '{name}'");
    (name, statement)
}

/// Begins a transaction. sqlx must believe that one is open, so that a handler's own `begin` and
/// `commit` use a savepoint instead of ending ours. Forgetting sqlx's guard does that permanently,
/// which is fine: these connections are used only for transactions.
async fn open(connection: &mut PgConnection, statement: String) -> Result<(), sqlx::Error> {
    if connection.is_in_transaction() {
        connection.execute(AssertSqlSafe(statement)).await.map(drop)
    } else {
        connection.begin_with(AssertSqlSafe(statement)).await.map(std::mem::forget)
    }
}

/// Terminates the handlers' transactions that were begun under these lease tokens.
pub(super) async fn terminate_under(store: &PgStore, tokens: impl Iterator<Item = i64>) {
    terminate(store, tokens.map(|token| format!("hookward {token} %")).collect()).await;
}

/// Best effort: if the role lacks the privilege or the server is unreachable, the server's own
/// timeouts still apply.
async fn terminate(store: &PgStore, patterns: Vec<String>) {
    let _ = store.0.work.fetch::<()>(sqlx::query(TERMINATE).bind(patterns)).await;
}

impl Drop for TerminateOnDrop {
    fn drop(&mut self) {
        if let (Some(name), Ok(runtime)) = (self.name.take(), Handle::try_current()) {
            let store = self.store.clone();
            runtime.spawn(async move { terminate(&store, vec![name]).await });
        }
    }
}

impl Deref for PgTransaction {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.pooled.connection
    }
}

impl DerefMut for PgTransaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.pooled.connection
    }
}

impl fmt::Debug for PgTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PgTransaction").finish_non_exhaustive()
    }
}
