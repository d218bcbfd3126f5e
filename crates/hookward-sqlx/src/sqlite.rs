use std::{path::Path, sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use const_format::formatcp;
use hookward::{
    dedupe::Key,
    inbox::{Change, Record},
};
use sqlx::{
    QueryBuilder, Sqlite, SqliteConnection, SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::sync::Semaphore;

use crate::{
    OpenError,
    inbox::{PENDING, RECORD, RUNNING},
    millis,
    writer::Writer,
};

/// SQLite cannot tell one process of another's write, so an idle worker looks this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// A store in a SQLite file, with a write-ahead log that is synced at each commit.
///
/// Processes on one machine can share the file. Clones share their connections.
#[derive(Debug, Clone)]
pub struct SqliteStore {
    pool: SqlitePool,
    /// One connection, so that our writers queue in turn and never sleep on SQLite's lock.
    writer: Arc<Writer<Sqlite>>,
    /// One permit, so that a delivery waits behind one handler's transaction at most.
    transactions: Arc<Semaphore>,
}

impl SqliteStore {
    /// The migrations as plain SQL, oldest first, for those who apply their own.
    pub const MIGRATIONS: &[&str] = &[include_str!("../migrations/sqlite/0001.sql")];

    /// Opens the file at `path`, creating and migrating it as needed.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::open_with(SqliteConnectOptions::new().filename(path)).await
    }

    /// Like [`open`](Self::open), from options such as a parsed `sqlite://` URL.
    /// Their journal and sync settings are overridden.
    pub async fn open_with(options: SqliteConnectOptions) -> Result<Self, OpenError> {
        let store = Self::lazy(options.create_if_missing(true));
        // Replicas that start together can find the file locked, and this pragma does not wait.
        let switch = || {
            sqlx::query_scalar::<_, String>("PRAGMA journal_mode = WAL")
                .fetch_one(&store.writer.pool)
        };
        let patience = ConstantBuilder::new()
            .with_delay(Duration::from_millis(20))
            .with_max_times(250)
            .with_jitter();
        if switch.retry(patience).when(is_busy).await? != "wal" {
            return Err(OpenError::NotDurable);
        }
        store.migrate().await?;
        Ok(store)
    }

    /// Opens a database that is already migrated. It creates and alters nothing.
    pub async fn attach(options: SqliteConnectOptions) -> Result<Self, OpenError> {
        let store = Self::lazy(options.create_if_missing(false));
        if let Err(error) = store.check_version().await {
            // A process that exits now would leave log files beside someone else's database.
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    /// Connections to the same file, for your own tables.
    pub fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// Closes the connections, which folds the write-ahead log into the file.
    pub async fn close(&self) {
        self.pool.close().await;
        drop(self.writer.take_kept());
        self.writer.pool.close().await;
    }

    fn lazy(options: SqliteConnectOptions) -> Self {
        // On macOS only `fullfsync` reaches the disk. The cache holds an insert of each batch size.
        let options = options
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON")
            .statement_cache_capacity(256);
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        Self {
            pool: pool(4),
            writer: Writer::new(pool(1), true),
            transactions: Arc::new(Semaphore::new(1)),
        }
    }
}

fn is_busy(error: &sqlx::Error) -> bool {
    const SQLITE_BUSY: u32 = 5;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    code.is_some_and(|code| code & 0xff == SQLITE_BUSY)
}

const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";
const SKIP_LOCKED: &str = "";
const IN: &str = "IN ";
const END_IN: &str = "";
const DELIVERIES: &str = "hookward_inbox";
const CLAIM: &str = formatcp!("{TAKE_DUE} RETURNING {RECORD}, number, token, attempts");

impl_schema!(
    SqliteStore,
    Sqlite,
    lock: "BEGIN IMMEDIATE",
    exists: "SELECT 1 FROM sqlite_schema WHERE name = 'hookward_schema'"
);
impl_execute!(Sqlite);
impl_dedupe_store!(SqliteStore);
impl_inbox_admin!(SqliteStore, Sqlite);
impl_inbox_store!(SqliteStore, Sqlite, begin: "BEGIN IMMEDIATE");

async fn insert(
    store: &SqliteStore,
    endpoint: &str,
    rows: &[(Option<Key>, Record)],
) -> Result<(), sqlx::Error> {
    let mut query = QueryBuilder::new(formatcp!(
        "INSERT INTO hookward_inbox AS old (due_at, received_at, key, endpoint, {RECORD}) "
    ));
    query.push_values(rows, |mut values, (key, record)| {
        let Record { provider, tenant, id, event_type, secret_name, data_path, headers, body } =
            record;
        values.push(NOW).push(NOW).push_bind(key.as_ref().map(Key::as_bytes)).push_bind(endpoint);
        values.push_bind(provider).push_bind(tenant).push_bind(id).push_bind(event_type);
        values.push_bind(secret_name).push_bind(data_path).push_bind(headers).push_bind(&body[..]);
    });
    query.push(formatcp!(" ON CONFLICT (key) DO UPDATE {RESTART} WHERE old.state = 'dead'"));
    let mut connection = store.writer.acquire().await?;
    query.build().execute(&mut *connection).await?;
    store.writer.keep(connection);
    Ok(())
}

async fn apply(
    connection: &mut SqliteConnection,
    changes: &[Change],
) -> Result<Vec<i64>, sqlx::Error> {
    let as_json = |change: &Change| {
        let Change { attempt, state, delay, error, refund } = change;
        let (number, token) = (attempt.number, attempt.token.0);
        serde_json::json!([number, token, state.as_str(), millis(*delay), error, refund])
    };
    let apply = formatcp!(
        "{CHANGE} FROM (SELECT value ->> 0 AS target, value ->> 1 AS token, value ->> 2 AS state,
            value ->> 3 AS delay, value ->> 4 AS error, value ->> 5 AS refund
            FROM json_each($1)) AS c
        WHERE number = c.target AND hookward_inbox.token = c.token RETURNING number"
    );
    let changes: serde_json::Value = changes.iter().map(as_json).collect();
    sqlx::query_scalar(apply).bind(changes.to_string()).fetch_all(connection).await
}

async fn watch(pool: &SqlitePool, endpoint: &str, wake: impl Fn()) -> Result<(), sqlx::Error> {
    let due = formatcp!(
        "SELECT 1 FROM hookward_inbox
        WHERE {PENDING} AND endpoint = $1 AND due_at <= {NOW} LIMIT 1"
    );
    loop {
        if sqlx::query(due).bind(endpoint).fetch_optional(pool).await?.is_some() {
            wake();
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}
