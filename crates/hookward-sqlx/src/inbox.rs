use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use sqlx::Database;
use tokio::sync::OwnedSemaphorePermit;

/// A handler's open transaction. It dereferences to the sqlx connection.
pub struct StoreTransaction<DB: Database> {
    pub(crate) open: sqlx::Transaction<'static, DB>,
    pub(crate) _turn: OwnedSemaphorePermit,
}

impl<DB: Database> Deref for StoreTransaction<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &Self::Target {
        &self.open
    }
}

impl<DB: Database> DerefMut for StoreTransaction<DB> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.open
    }
}

impl<DB: Database> fmt::Debug for StoreTransaction<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreTransaction").finish_non_exhaustive()
    }
}

pub(crate) const RECORD: &str =
    "provider, tenant, id, event_type, secret_name, data_path, headers, body";

// A running row is a pending one with a token, so that claiming it changes no indexed column.
pub(crate) const PENDING: &str = "state = 'pending' AND token IS NULL";
pub(crate) const RUNNING: &str = "state = 'pending' AND token IS NOT NULL";

/// Reads the columns of `RECORD`, which must come first.
macro_rules! read_record {
    ($row:expr) => {
        hookward::inbox::Record {
            provider: $row.try_get(0)?,
            tenant: $row.try_get(1)?,
            id: $row.try_get(2)?,
            event_type: $row.try_get(3)?,
            secret_name: $row.try_get(4)?,
            data_path: $row.try_get(5)?,
            headers: $row.try_get(6)?,
            body: $row.try_get::<Vec<u8>, _>(7)?.into(),
        }
    };
}

/// Implements `InboxStore` on the calling module's `CLAIM`, `insert`, `apply` and `watch`, and gives
/// it the parts of their SQL that both databases share.
macro_rules! impl_inbox_store {
    ($store:ty, $db:ty, begin: $begin:expr) => {
        // As a subquery, the time is worked out once and not for each row.
        const TAKE_DUE: &str = formatcp!(
            "UPDATE hookward_inbox
            SET attempts = attempts + 1, token = $2, lease_end = (SELECT {NOW} + $3)
            WHERE number {IN}(
                SELECT number FROM hookward_inbox
                WHERE {PENDING} AND endpoint = $1 AND due_at <= {NOW}
                ORDER BY due_at LIMIT $4 {SKIP_LOCKED}){END_IN}"
        );
        const RESTART: &str = formatcp!("SET state = 'pending', attempts = 0, due_at = {NOW}");
        /// Sets a row from `c`, which has a `Change`'s fields.
        const CHANGE: &str = formatcp!(
            "UPDATE hookward_inbox SET
                state = CASE c.state WHEN 'running' THEN 'pending' ELSE c.state END,
                token = CASE c.state WHEN 'running' THEN c.token END,
                lease_end = CASE c.state WHEN 'running' THEN (SELECT {NOW}) + c.delay END,
                due_at = CASE c.state WHEN 'running' THEN due_at ELSE (SELECT {NOW}) + c.delay END,
                attempts = attempts - c.refund, last_error = coalesce(c.error, last_error)"
        );

        const _: () = {
            use std::time::Duration;

            use hookward::{
                BoxError,
                dedupe::{Key, Token},
                inbox::{Attempt, Change, InboxStore, Record},
            };
            use sqlx::Row;

            use crate::StoreTransaction;

            // Claims go in order, so running rows come before the backlog, and most of that is not
            // read. The offset allows for rows that claims pass over because they are locked.
            const EXPIRED: &str = formatcp!(
                "SELECT number, token, attempts FROM hookward_inbox
                WHERE {RUNNING} AND endpoint = $1 AND lease_end <= {NOW} AND due_at <= coalesce((
                    SELECT due_at FROM hookward_inbox WHERE {PENDING} AND endpoint = $1
                    ORDER BY due_at LIMIT 1 OFFSET 1000), {NOW})
                ORDER BY due_at LIMIT $2"
            );
            const PRUNE: &str = formatcp!(
                "DELETE FROM hookward_inbox WHERE number {IN}(
                    SELECT number FROM hookward_inbox
                    WHERE state = 'done' AND endpoint = $1 AND due_at <= {NOW} - $2
                    ORDER BY due_at LIMIT $3 {SKIP_LOCKED}){END_IN}"
            );

            fn read_attempt(row: &<$db as sqlx::Database>::Row) -> Result<Attempt, BoxError> {
                Ok(Attempt {
                    number: row.try_get("number")?,
                    token: Token(row.try_get("token")?),
                    attempts: row.try_get::<i64, _>("attempts")?.try_into()?,
                })
            }

            impl InboxStore for $store {
                type Transaction = StoreTransaction<$db>;

                async fn insert(
                    &self,
                    endpoint: &str,
                    rows: &[(Option<Key>, Record)],
                ) -> Result<(), BoxError> {
                    Ok(insert(self, endpoint, rows).await?)
                }

                async fn claim(
                    &self,
                    endpoint: &str,
                    token: Token,
                    lease: Duration,
                    limit: u32,
                ) -> Result<Vec<(Attempt, Record)>, BoxError> {
                    let claim = sqlx::query(CLAIM).bind(endpoint).bind(token.0).bind(millis(lease));
                    let claim = claim.bind(i64::from(limit));
                    let rows = claim.fetch_all(&mut *self.writer.acquire().await?).await?;
                    rows.into_iter().map(|row| Ok((read_attempt(&row)?, read_record!(row)))).collect()
                }

                async fn expired(&self, endpoint: &str, limit: u32) -> Result<Vec<Attempt>, BoxError> {
                    let expired = sqlx::query(EXPIRED).bind(endpoint).bind(i64::from(limit));
                    expired.fetch_all(&self.pool).await?.iter().map(read_attempt).collect()
                }

                async fn apply(&self, changes: &[Change]) -> Result<Vec<i64>, BoxError> {
                    Ok(apply(&mut *self.writer.acquire().await?, changes).await?)
                }

                async fn begin(&self) -> Result<Self::Transaction, BoxError> {
                    let _turn = self.transactions.clone().acquire_owned().await?;
                    Ok(StoreTransaction { open: self.writer.begin($begin).await?, _turn })
                }

                async fn commit(
                    &self,
                    mut transaction: Self::Transaction,
                    change: &Change,
                ) -> Result<bool, BoxError> {
                    let applied = apply(&mut transaction, std::slice::from_ref(change)).await?;
                    if !applied.is_empty() {
                        transaction.open.commit().await?;
                    }
                    Ok(!applied.is_empty())
                }

                async fn prune(&self, endpoint: &str, age: Duration, limit: u32) -> Result<u64, BoxError> {
                    let prune = sqlx::query(PRUNE).bind(endpoint).bind(millis(age));
                    Ok(self.writer.execute(prune.bind(i64::from(limit))).await?)
                }

                async fn watch(&self, endpoint: &str, wake: impl Fn() + Send) -> Result<(), BoxError> {
                    Ok(watch(&self.pool, endpoint, wake).await?)
                }
            }
        };
    };
}
