mod admin;
mod claim;
mod dedupe;
mod inbox;
mod open;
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
#[derive(Clone)]
pub struct SqliteStore {
    pool: SqlitePool,
    /// Apart from the user's pool, which handlers may have emptied.
    readers: SqlitePool,
    /// Apart again, so that slow searches hold up no claim.
    admin: SqlitePool,
    writer: Arc<Writer>,
}

impl SqliteStore {
    /// The migrations as plain SQL, oldest first, for those who apply their own.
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

    /// Connections to the same file, for your own tables.
    pub fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// Closes the connections, which folds the write-ahead log into the file.
    pub async fn close(&self) {
        self.pool.close().await;
        self.readers.close().await;
        self.admin.close().await;
        self.writer.close().await;
    }

    async fn start(options: SqliteConnectOptions, may_migrate: bool) -> Result<Self, OpenError> {
        let options = options
            .synchronous(SqliteSynchronous::Full)
            // On macOS only this reaches the disk.
            .pragma("fullfsync", "ON")
            // A long read makes the log grow. With this it shrinks again.
            .pragma("journal_size_limit", (16 << 20).to_string())
            // Room for an insert of each batch size.
            .statement_cache_capacity(256);
        open::prepare(options.clone().create_if_missing(may_migrate), may_migrate).await?;
        // If the file is deleted later, an empty one must not take its place in silence.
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

/// Milliseconds since 1970. All who share the file share this clock.
fn now() -> i64 {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// A list to bind, which the statement reads with `json_each`.
fn json_list<T: Into<serde_json::Value>>(items: impl IntoIterator<Item = T>) -> String {
    serde_json::Value::from_iter(items).to_string()
}

fn refused(error: sqlx::Error) -> StoreError {
    StoreError::Refused(error.into())
}

fn unavailable(error: sqlx::Error) -> StoreError {
    StoreError::Unavailable(error.into())
}
