//! The dedupe store. A row with a token is in flight, a row without one is done, and an expired row
//! counts as absent.

use std::time::Duration;

use hookward::{
    BoxError,
    dedupe::{Claim, DedupeStore, Key, Token},
};
use sqlx::{Sqlite, query, query::Query, sqlite::SqliteArguments};

use super::{SqliteStore, now};
use crate::rows::millis;

const CLAIM: &str = "
    INSERT INTO hookward_dedupe AS old (key, token, expires_at) VALUES ($1, $2, $3 + $4)
    ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE old.expires_at <= $3";
const IS_DONE: &str = "SELECT 1 FROM hookward_dedupe WHERE key = $1 AND token IS NULL";
/// Each completion also deletes up to four expired rows.
const COMPLETE: &str = "
    DELETE FROM hookward_dedupe WHERE key IN (
        SELECT key FROM hookward_dedupe WHERE expires_at <= $3 ORDER BY expires_at LIMIT 4);
    INSERT INTO hookward_dedupe AS old (key, expires_at) VALUES ($1, $3 + $4)
    ON CONFLICT (key) DO UPDATE SET token = NULL, expires_at = excluded.expires_at
    WHERE old.token = $2 OR old.expires_at <= $3";
const RELEASE: &str = "DELETE FROM hookward_dedupe WHERE key = $1 AND token = $2";
const FORGET: &str = "DELETE FROM hookward_dedupe WHERE key = $1 AND token IS NULL";

impl DedupeStore for SqliteStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
        let claim = query(CLAIM).bind(key.as_bytes()).bind(token.0).bind(now()).bind(millis(lease));
        if write(self, claim).await? == 1 {
            return Ok(Claim::Won);
        }
        let done = query(IS_DONE).bind(key.as_bytes()).fetch_optional(&self.readers).await?;
        Ok(if done.is_some() { Claim::Done } else { Claim::InFlight })
    }

    async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
        let complete =
            query(COMPLETE).bind(key.as_bytes()).bind(token.0).bind(now()).bind(millis(retention));
        write(self, complete).await.map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
        write(self, query(RELEASE).bind(key.as_bytes()).bind(token.0)).await.map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), BoxError> {
        write(self, query(FORGET).bind(key.as_bytes())).await.map(drop)
    }
}

/// Returns how many rows it changed.
async fn write(
    store: &SqliteStore,
    statement: Query<'_, Sqlite, SqliteArguments>,
) -> Result<u64, BoxError> {
    let mut guard = store.writer.begin().await?;
    let changed = statement.execute(&mut *guard).await?.rows_affected();
    guard.commit().await?;
    Ok(changed)
}
