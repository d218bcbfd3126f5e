//! What is checked, and migrated, before a store is used.

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, Executor, Row, SqliteConnection, sqlite::SqliteConnectOptions,
};

use super::{SqliteStore, writer::until_free};
use crate::OpenError;

/// A replica that starts while another migrates a large file waits for it.
const MIGRATION_TIME: Duration = Duration::from_mins(10);

pub(super) async fn prepare(
    options: SqliteConnectOptions,
    may_migrate: bool,
) -> Result<(), OpenError> {
    // With foreign keys on, replacing a table would delete the user's rows that refer to it.
    let mut connection = options.foreign_keys(false).connect().await?;
    let prepared = prepare_on(&mut connection, may_migrate).await;
    // A process that exits now would otherwise leave log files beside someone else's database.
    connection.close().await?;
    prepared
}

async fn prepare_on(connection: &mut SqliteConnection, may_migrate: bool) -> Result<(), OpenError> {
    if !may_migrate {
        OpenError::unless_current(version(connection).await?, SqliteStore::MIGRATIONS)?;
    }
    let modes =
        until_free(connection, "PRAGMA journal_mode = WAL", Duration::from_secs(10)).await?;
    if !modes.first().is_some_and(|mode| mode.try_get(0).is_ok_and(|mode: &str| mode == "wal")) {
        return Err(OpenError::NotDurable);
    }
    if version(connection).await? < SqliteStore::MIGRATIONS.len() {
        until_free(connection, "BEGIN IMMEDIATE", MIGRATION_TIME).await?;
        let applied = version(connection).await?;
        for migration in SqliteStore::MIGRATIONS.get(applied..).unwrap_or_default() {
            connection.execute(*migration).await?;
        }
        connection.execute("COMMIT").await?;
    }
    OpenError::unless_current(version(connection).await?, SqliteStore::MIGRATIONS)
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
