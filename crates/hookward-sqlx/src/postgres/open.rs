//! Start-up: detects a connection pooler, checks the schema version, and migrates.

use std::time::Duration;

use sqlx::{Connection, Executor, PgConnection, PgPool, Row};

use super::{
    PgStore,
    connections::stall_tolerant_timeout,
    server::{LOCK_TIMED_OUT, Server, code},
};
use crate::OpenError;

/// The advisory lock's key is "hookward" in ASCII. While a migration waits for a table lock, every
/// other query on that table queues behind it, so it uses a short lock timeout and retries.
const BEGIN_MIGRATION: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL statement_timeout = 0;
    SET LOCAL lock_timeout = 0;
    SELECT pg_advisory_xact_lock(7525356009714446948);
    SET LOCAL lock_timeout = '500ms'";
const MIGRATION_TRIES: u32 = 60;

pub(super) async fn prepare(pool: PgPool, may_migrate: bool) -> Result<Server, OpenError> {
    let mut server = Server::new(pool);
    let inspecting = async {
        let (mut connection, mut other) = (server.connect().await?, server.connect().await?);
        let is_shared = shares_sessions(&mut connection, &mut other).await?;
        other.close().await?;
        if is_shared && !tracks_prepared_statements(&mut connection).await? {
            return Err(OpenError::UnsafePooler);
        }
        Ok((is_shared, version(&mut connection).await?, connection))
    };
    let inspected = stall_tolerant_timeout(Duration::from_secs(40), inspecting).await;
    let (is_shared, mut found, mut connection) = inspected.ok_or(sqlx::Error::PoolTimedOut)??;
    server.shares_sessions = is_shared;
    // An up-to-date database is neither locked nor altered, so the role needs no DDL privileges.
    if may_migrate && found < PgStore::MIGRATIONS.len() {
        migrate(&mut connection).await?;
        found = version(&mut connection).await?;
    }
    connection.close().await?;
    OpenError::check_version(found, PgStore::MIGRATIONS).map(|()| server)
}

/// Detects a pooler in transaction mode: behind one, a connection's backend PID changes, or two
/// connections report the same PID.
async fn shares_sessions(
    first: &mut PgConnection,
    second: &mut PgConnection,
) -> Result<bool, sqlx::Error> {
    let own = session(first).await?;
    for _ in 0..3 {
        let mut holding = second.begin().await?;
        let is_shared = session(&mut holding).await? == own || session(first).await? != own;
        holding.rollback().await?;
        if is_shared {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The backend PID. A query without arguments is not prepared, so it is safe behind any pooler.
async fn session(connection: &mut PgConnection) -> Result<i32, sqlx::Error> {
    connection.fetch_one("SELECT pg_backend_pid()").await?.try_get(0)
}

/// Detects whether the pooler tracks prepared statements, in which case it renames them. Without
/// tracking they are unsafe: sqlx uses the same names in every client, and an unnamed statement can
/// be replaced before it is bound.
async fn tracks_prepared_statements(connection: &mut PgConnection) -> Result<bool, sqlx::Error> {
    const NAME_IS_TAKEN: &str = "42P05";
    let mut transaction = connection.begin().await?;
    let own_name = sqlx::query_scalar(
        "SELECT name FROM pg_prepared_statements WHERE statement = current_query()",
    );
    let is_renamed = match own_name.fetch_optional(&mut *transaction).await {
        Ok(name) => name.is_some_and(|name: String| !name.starts_with("sqlx_")),
        Err(error) if code(&error).as_deref() == Some(NAME_IS_TAKEN) => return Ok(false),
        Err(error) => return Err(error),
    };
    if !is_renamed {
        // Deallocates the statement, whose name would collide with the next client's.
        transaction.clear_cached_statements().await?;
    }
    transaction.rollback().await?;
    Ok(is_renamed)
}

async fn version(connection: &mut PgConnection) -> Result<usize, sqlx::Error> {
    let exists =
        "SELECT 1 FROM pg_class WHERE relname = 'hookward_schema' AND pg_table_is_visible(oid)";
    if connection.fetch_all(exists).await?.is_empty() {
        return Ok(0);
    }
    let row = connection.fetch_one("SELECT coalesce(max(version), 0) FROM hookward_schema").await?;
    Ok(row.try_get::<i64, _>(0)?.try_into().unwrap_or(usize::MAX))
}

async fn migrate(connection: &mut PgConnection) -> Result<(), sqlx::Error> {
    for _ in 1..MIGRATION_TRIES {
        match try_migrate(connection).await {
            Err(error) if code(&error).as_deref() == Some(LOCK_TIMED_OUT) => {}
            result => return result,
        }
        // Flushes the failed transaction's rollback, so that it holds nothing during the sleep.
        connection.ping().await?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    try_migrate(connection).await
}

async fn try_migrate(connection: &mut PgConnection) -> Result<(), sqlx::Error> {
    let mut transaction = connection.begin_with(BEGIN_MIGRATION).await?;
    let applied = version(&mut transaction).await?;
    for migration in PgStore::MIGRATIONS.get(applied..).unwrap_or_default() {
        transaction.execute(*migration).await?;
    }
    transaction.commit().await
}
