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
        driver::{BeginParams, Commit, Revocation, StoreError},
    },
};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::{runtime::Handle, sync::OwnedSemaphorePermit};

use super::{
    PgStore,
    connections::{Link, patiently},
    server::code,
};

/// A transaction whose client is gone or frozen keeps its locks, and the next attempt would wait
/// for them. `$1` has patterns for the transactions' names.
const TERMINATE: &str =
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE ANY ($1)";

/// A handler's open transaction on Postgres. It dereferences to the sqlx connection.
pub struct PgTransaction {
    link: Link,
    params: BeginParams,
    unfinished: Unfinished,
    _place: OwnedSemaphorePermit,
}

/// When it is dropped with a name, it ends the server's side of that transaction.
struct Unfinished {
    store: PgStore,
    name: Option<String>,
}

impl PgTransaction {
    pub(super) async fn begin(store: &PgStore, params: &BeginParams) -> Result<Self, StoreError> {
        let connections = &store.0.transactions;
        let _place = connections.place().await?;
        let begin = async || {
            let mut link = connections.take().await?;
            let name = match link.begun.take() {
                Some((token, name)) if token == params.token => name,
                begun => {
                    let (name, statement) = begin_statement(params.token);
                    let statement =
                        if begun.is_some() { format!("ROLLBACK; {statement}") } else { statement };
                    connections
                        .bounded(&mut link.reset, open(&mut link.connection, statement))
                        .await?;
                    name
                }
            };
            Ok::<_, StoreError>((link, name))
        };
        // A dead connection shows only when it is used.
        let (link, name) = match begin().await {
            Err(StoreError::Unavailable(_)) => begin().await?,
            result => result?,
        };
        let unfinished = Unfinished { store: store.clone(), name: Some(name) };
        Ok(Self { link, params: params.clone(), unfinished, _place })
    }

    pub(super) fn revoked(&self) -> Revocation {
        let mut reset = self.link.reset.clone();
        Box::pin(async move {
            let _ = reset.changed().await;
            let reason = "the link to the database was lost, so its transaction was rolled back";
            HandlerError::retry_after(reason, Duration::ZERO)
        })
    }

    /// The mark and the commit go in one message, so a client cannot freeze between them with the
    /// deliveries' rows locked. Only numbers are written into it.
    pub(super) async fn commit(mut self) -> Result<Commit, StoreError> {
        const LEASE_LOST: &str = "HW001";
        const SERIALIZATION_FAILURE: &str = "40001";
        let BeginParams { numbers, token, .. } = &self.params;
        let mut statement = format!(
            "SELECT hookward_mark_handled('{}', ARRAY{numbers:?}::bigint[]); COMMIT",
            token.0
        );
        // The handler that is next in line most likely has the same lease, and is spared a round trip.
        let next = self.unfinished.store.0.transactions.has_waiters().then(|| {
            let (name, begin) = begin_statement(*token);
            statement.extend(["; ", &begin]);
            (*token, name)
        });
        let committing = async {
            match self.link.connection.execute(AssertSqlSafe(statement)).await {
                Ok(_) => Ok(Commit::Committed),
                Err(error) => match code(&error).as_deref() {
                    Some(LEASE_LOST) => Ok(Commit::LeaseLost),
                    Some(SERIALIZATION_FAILURE) => Ok(Commit::Conflict),
                    _ => Err(error),
                },
            }
        };
        let result =
            self.unfinished.store.0.transactions.bounded(&mut self.link.reset, committing).await;
        match result {
            Ok(Commit::Committed) => {
                self.link.begun = next;
                self.finish();
            }
            Err(StoreError::Unavailable(_)) => {}
            _ => self.rollback().await,
        }
        result
    }

    /// A cancelled handler's query may still be running. Then the connection is closed instead.
    pub(super) async fn rollback(mut self) {
        let rolling_back = self.link.connection.execute("ROLLBACK");
        if let Some(Ok(_)) = patiently(Duration::from_secs(1), rolling_back).await {
            self.finish();
        }
    }

    fn finish(mut self) {
        self.unfinished.name = None;
        self.unfinished.store.0.transactions.put_back(self.link);
    }
}

/// Returns a name by which the transaction can be found on the server, and what begins it.
fn begin_statement(token: Token) -> (String, String) {
    static BEGUN: AtomicU64 = AtomicU64::new(0);
    let name = format!("hookward {} {}", token.0, BEGUN.fetch_add(1, Relaxed));
    let statement = format!("BEGIN; SET LOCAL application_name = '{name}'");
    (name, statement)
}

/// sqlx must count the connection as being in a transaction, or a handler's own `begin` and `commit`
/// would end ours. It is told once: these connections serve nothing but transactions.
async fn open(connection: &mut PgConnection, statement: String) -> Result<(), sqlx::Error> {
    if connection.is_in_transaction() {
        connection.execute(AssertSqlSafe(statement)).await.map(drop)
    } else {
        connection.begin_with(AssertSqlSafe(statement)).await.map(std::mem::forget)
    }
}

/// Ends the handlers' transactions under these leases.
pub(super) async fn terminate_under(store: &PgStore, tokens: impl Iterator<Item = i64>) {
    terminate(store, tokens.map(|token| format!("hookward {token} %")).collect()).await;
}

/// If the role may not, or the server cannot be reached, the server's own timeouts remain.
async fn terminate(store: &PgStore, patterns: Vec<String>) {
    let _ = store.0.work.fetch::<()>(sqlx::query(TERMINATE).bind(patterns)).await;
}

impl Drop for Unfinished {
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
        &self.link.connection
    }
}

impl DerefMut for PgTransaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.link.connection
    }
}

impl fmt::Debug for PgTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PgTransaction").finish_non_exhaustive()
    }
}
