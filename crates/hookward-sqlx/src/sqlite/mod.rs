mod admin;
mod claim;
mod dedupe;
mod inbox;
mod open;
mod settle;
mod transaction;
mod writer;

use std::{
    fmt,
    path::Path,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use hookward::inbox::driver::StoreError;
use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous},
};
pub use transaction::SqliteTransaction;
use writer::Writer;

use crate::{OpenError, rows::millis};

/// A store in a SQLite file, with a write-ahead log that is synced at each commit.
///
/// Processes on one machine can share the file. Clones share their connections.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// use hookward::inbox::{HandlerError, Inbox, Transaction, Worker};
/// use hookward::testing::{Sender, drain};
/// use hookward::{Delivery, Provider};
/// use hookward_sqlx::SqliteStore;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("webhooks.db");
///
/// async fn handle(
///     delivery: Delivery,
///     mut transaction: Transaction<SqliteStore>,
/// ) -> Result<(), HandlerError> {
///     let insert = sqlx::query("INSERT INTO renders VALUES ($1)").bind(delivery.id());
///     insert.execute(transaction.connection().await?).await?;
///     Ok(())
/// }
///
/// let store = SqliteStore::open(path).await?;
/// sqlx::query("CREATE TABLE renders (id TEXT)").execute(store.pool()).await?;
///
/// let (inbox, sender) = (Inbox::new(store.clone(), "renders"), Sender::random(Provider::doquill()));
/// for id in ["msg_1", "msg_1"] {
///     sender.request("{}").id(id).deliver(&inbox, None).await;
/// }
/// drain(Worker::transactional(inbox, handle)).await;
///
/// let ids: Vec<String> = sqlx::query_scalar("SELECT id FROM renders").fetch_all(store.pool()).await?;
/// assert_eq!(ids, ["msg_1"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    pool: SqlitePool,
    /// Separate from the user's pool, which handlers may have exhausted.
    readers: SqlitePool,
    /// Separate from `readers`, so that slow searches cannot delay a claim.
    admin: SqlitePool,
    writer: Arc<Writer>,
}

impl SqliteStore {
    /// The migrations as plain SQL, oldest first, for use with your own migration tool.
    pub const MIGRATIONS: &[&str] = &[
        include_str!("../../migrations/sqlite/0001.sql"),
        include_str!("../../migrations/sqlite/0002.sql"),
    ];

    /// Opens the file at `path`, creating and migrating it as needed.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::open_with(SqliteConnectOptions::new().filename(path)).await
    }

    /// Like [`open`](Self::open), from options such as a parsed `sqlite://` URL.
    /// Their journal and sync settings are overridden.
    pub async fn open_with(options: SqliteConnectOptions) -> Result<Self, OpenError> {
        Self::start(options, true).await
    }

    /// Opens a database that is already migrated. It creates no file and alters no table, but it
    /// does turn the write-ahead log on.
    pub async fn attach(options: SqliteConnectOptions) -> Result<Self, OpenError> {
        Self::start(options, false).await
    }

    /// A pool of connections to the same file, for your own tables.
    pub fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// Closes all connections, which checkpoints the write-ahead log into the database file.
    pub async fn close(&self) {
        self.pool.close().await;
        self.readers.close().await;
        self.admin.close().await;
        self.writer.close().await;
    }

    async fn start(options: SqliteConnectOptions, may_migrate: bool) -> Result<Self, OpenError> {
        let options = options
            .synchronous(SqliteSynchronous::Full)
            // On macOS, a plain fsync does not flush the drive's cache.
            .pragma("fullfsync", "ON")
            // A long read makes the write-ahead log grow. This truncates it afterwards.
            .pragma("journal_size_limit", (16 << 20).to_string())
            // Each batch size has its own prepared insert.
            .statement_cache_capacity(256);
        open::prepare(options.clone().create_if_missing(may_migrate), may_migrate).await?;
        // If the file is deleted later, a new connection must fail instead of creating an empty
        // database.
        let options = options.create_if_missing(false);
        let pool = || {
            SqlitePoolOptions::new()
                .max_connections(4)
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        Ok(Self {
            pool: pool(),
            readers: pool(),
            admin: pool(),
            writer: Arc::new(Writer::new(options)),
        })
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}

/// Milliseconds since the Unix epoch. Processes that share the file are on one machine, and so
/// share this clock.
fn now() -> i64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Encodes a list as one parameter, which the statement reads with `json_each`.
fn json_list<T: Into<serde_json::Value>>(items: impl IntoIterator<Item = T>) -> String {
    serde_json::Value::from_iter(items).to_string()
}

fn rejected(error: sqlx::Error) -> StoreError {
    StoreError::Rejected(error.into())
}

fn unavailable(error: sqlx::Error) -> StoreError {
    StoreError::Unavailable(error.into())
}
