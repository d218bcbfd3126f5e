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

macro_rules! record_columns {
    () => {
        "provider, tenant, id, event_type, secret_name, data_path, headers, body"
    };
}

macro_rules! read_record {
    ($row:expr) => {
        hookward::inbox::Record {
            provider: $row.try_get("provider")?,
            tenant: $row.try_get("tenant")?,
            id: $row.try_get("id")?,
            event_type: $row.try_get("event_type")?,
            secret_name: $row.try_get("secret_name")?,
            data_path: $row.try_get("data_path")?,
            headers: $row.try_get("headers")?,
            body: $row.try_get::<Vec<u8>, _>("body")?.into(),
        }
    };
}

/// Ends an `INSERT INTO hookward_inbox AS old`.
macro_rules! on_repeat {
    () => {
        " ON CONFLICT (key) DO UPDATE SET state = 'pending', attempts = 0, due_at = excluded.due_at WHERE old.state = 'dead'"
    };
}

/// Starts an `UPDATE` from rows named `c` that have a `Change`'s fields.
/// Only a running row has a token, so the token check is the state check too.
macro_rules! apply_changes {
    ($rows:expr, $narrowed:expr) => {
        concat!(
            "UPDATE hookward_inbox SET state = c.state, due_at = ",
            now!(),
            " + c.delay,
                token = CASE WHEN c.state = 'running' THEN c.token END,
                attempts = attempts - c.refund, last_error = coalesce(c.error, last_error)
            FROM ",
            $rows,
            " WHERE number = c.row_number AND hookward_inbox.token = c.token",
            $narrowed,
            " RETURNING number"
        )
    };
}

macro_rules! due_rows {
    ($state:literal) => {
        concat!(
            "SELECT number FROM (SELECT number FROM hookward_inbox
            WHERE state = '",
            $state,
            "' AND endpoint = $1 AND due_at <= ",
            now!(),
            "
            ORDER BY due_at LIMIT $4",
            skip_locked!(),
            ") AS due"
        )
    };
}

/// Implements `InboxStore` on the `insert`, `apply` and `watch` functions of the calling module.
macro_rules! impl_inbox_store {
    ($store:ty, $db:ty, begin: $begin:expr) => {
        const _: () = {
            use std::time::Duration;

            use hookward::{
                BoxError,
                dedupe::{Key, Token},
                inbox::{Change, InboxStore, Leased, Record},
            };
            use sqlx::Row;

            use crate::{StoreTransaction, millis};

            impl InboxStore for $store {
                type Transaction = StoreTransaction<$db>;

                async fn insert(&self, endpoint: &str, rows: &[(Option<Key>, Record)]) -> Result<(), BoxError> {
                    Ok(insert(self.writer(), endpoint, rows).await?)
                }

                async fn claim(&self, endpoint: &str, token: Token, lease: Duration, limit: u32) -> Result<Vec<Leased>, BoxError> {
                    let claim = concat!(
                        "UPDATE hookward_inbox SET state = 'running', attempts = attempts + 1, token = $2, due_at = ", now!(), " + $3
                        WHERE ", number_in!(concat!(due_rows!("running"), " UNION ALL ", due_rows!("pending"), " LIMIT $4")), "
                        RETURNING number, attempts, ", record_columns!()
                    );
                    let claim = sqlx::query(claim).bind(endpoint).bind(token.0).bind(millis(lease)).bind(i64::from(limit));
                    let read = |row: <$db as sqlx::Database>::Row| {
                        let attempts = row.try_get::<i64, _>("attempts")?.try_into()?;
                        Ok(Leased { number: row.try_get("number")?, attempts, record: read_record!(row) })
                    };
                    claim.fetch_all(self.writer()).await?.into_iter().map(read).collect()
                }

                async fn apply(&self, changes: &[Change]) -> Result<Vec<i64>, BoxError> {
                    Ok(apply(&mut *self.writer().acquire().await?, changes).await?)
                }

                async fn begin(&self) -> Result<Self::Transaction, BoxError> {
                    let _turn = self.transactions.clone().acquire_owned().await?;
                    Ok(StoreTransaction { open: self.writer().begin_with($begin).await?, _turn })
                }

                async fn commit(&self, mut transaction: Self::Transaction, change: &Change) -> Result<bool, BoxError> {
                    let is_ours = !apply(&mut transaction, std::slice::from_ref(change)).await?.is_empty();
                    if is_ours {
                        transaction.open.commit().await?;
                    }
                    Ok(is_ours)
                }

                async fn prune(&self, endpoint: &str, age: Duration, limit: u32) -> Result<u64, BoxError> {
                    let prune = concat!(
                        "DELETE FROM hookward_inbox WHERE ",
                        number_in!(concat!(
                            "SELECT number FROM hookward_inbox WHERE state = 'done' AND endpoint = $1
                            AND due_at <= ", now!(), " - $2 ORDER BY due_at LIMIT $3", skip_locked!()
                        ))
                    );
                    let prune = sqlx::query(prune).bind(endpoint).bind(millis(age)).bind(i64::from(limit));
                    Ok(prune.execute(self.writer()).await?.rows_affected())
                }

                async fn watch(&self, endpoint: &str, wake: impl Fn() + Send) -> Result<(), BoxError> {
                    Ok(watch(&self.pool, endpoint, wake).await?)
                }
            }
        };
    };
}
