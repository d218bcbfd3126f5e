//! Start-up: turns on the write-ahead log, checks the schema version, and migrates.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, Executor, Row, SqliteConnection, sqlite::SqliteConnectOptions,
};

use super::{SqliteStore, writer::retry_while_busy};
use crate::OpenError;

/// How long to wait for another process that is migrating the same file, which may be large.
const MIGRATION_TIMEOUT: Duration = Duration::from_mins(10);

pub(super) async fn prepare(
    options: SqliteConnectOptions,
    may_migrate: bool,
) -> Result<(), OpenError> {
    // With foreign keys on, rebuilding a table would cascade to the user's rows that reference it.
    let mut connection = options.foreign_keys(false).connect().await?;
    let prepared = prepare_on(&mut connection, may_migrate).await;
    // Closed even after an error. Otherwise a process that exits now would leave `-wal` and `-shm`
    // files beside a database that may not be ours.
    connection.close().await?;
    prepared
}

async fn prepare_on(connection: &mut SqliteConnection, may_migrate: bool) -> Result<(), OpenError> {
    if !may_migrate {
        OpenError::check_version(version(connection).await?, SqliteStore::MIGRATIONS)?;
    }
    let modes =
        retry_while_busy(connection, "PRAGMA journal_mode = WAL", Duration::from_secs(10)).await?;
    if !modes.first().is_some_and(|mode| mode.try_get(0).is_ok_and(|mode: &str| mode == "wal")) {
        return Err(OpenError::NotDurable);
    }
    if version(connection).await? < SqliteStore::MIGRATIONS.len() {
        retry_while_busy(connection, "BEGIN IMMEDIATE", MIGRATION_TIMEOUT).await?;
        let applied = version(connection).await?;
        for migration in SqliteStore::MIGRATIONS.get(applied..).unwrap_or_default() {
            connection.execute(*migration).await?;
        }
        connection.execute("COMMIT").await?;
    }
    OpenError::check_version(version(connection).await?, SqliteStore::MIGRATIONS)
}

async fn version(connection: &mut SqliteConnection) -> Result<usize, sqlx::Error> {
    if connection
        .fetch_all("SELECT 1 FROM sqlite_schema WHERE name = 'hookward_schema'")
        .await?
        .is_empty()
    {
        return Ok(0);
    }
    let row = connection.fetch_one("SELECT coalesce(max(version), 0) FROM hookward_schema").await?;
    Ok(row.try_get::<i64, _>(0)?.try_into().unwrap_or(usize::MAX))
}
