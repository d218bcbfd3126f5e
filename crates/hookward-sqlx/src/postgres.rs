use std::sync::Arc;

use const_format::formatcp;
use hookward::{
    dedupe::Key,
    inbox::{Change, Record},
};
use sqlx::{
    PgConnection, PgPool, Postgres,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::sync::Semaphore;

use crate::{
    OpenError,
    inbox::{CHANGE, ON_REPEAT, RECORD},
    millis,
};

/// A store in Postgres, for any number of replicas. Its tables go in the pool's default schema.
///
/// Handlers' transactions leave two of the pool's connections free, for storing deliveries and
/// renewing leases. Each worker opens one more of its own, to listen for new deliveries.
#[derive(Debug, Clone)]
pub struct PgStore {
    pool: PgPool,
    transactions: Arc<Semaphore>,
}

impl PgStore {
    /// The migrations as plain SQL, oldest first, for those who apply their own.
    pub const MIGRATIONS: &[&str] = &[include_str!("../migrations/postgres/0001.sql")];

    /// Uses your pool, and migrates the database as needed. Replicas may start together.
    pub async fn open(pool: PgPool) -> Result<Self, OpenError> {
        let store = Self::on(pool);
        store.migrate().await?;
        Ok(store)
    }

    /// Uses a database that is already migrated. It creates and alters nothing.
    pub async fn attach(pool: PgPool) -> Result<Self, OpenError> {
        let store = Self::on(pool);
        store.check_version().await?;
        Ok(store)
    }

    fn on(pool: PgPool) -> Self {
        let turns = pool.options().get_max_connections().saturating_sub(2).max(1);
        Self { pool, transactions: Arc::new(Semaphore::new(turns as usize)) }
    }

    fn writer(&self) -> &PgPool {
        &self.pool
    }
}

const NOW: &str = "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint";
const SKIP_LOCKED: &str = "FOR UPDATE SKIP LOCKED";
/// With a plain `IN`, the planner may run a locking subquery more than once, and so pass its limit.
const IN: &str = "= ANY (ARRAY";
const END_IN: &str = ")";

impl_schema!(
    PgStore,
    Postgres,
    // The lock's number is "hookward" in ASCII.
    lock: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7525356009714446948)",
    exists: "SELECT 1 FROM pg_class WHERE relname = 'hookward_schema' AND pg_table_is_visible(oid)"
);
impl_dedupe_store!(PgStore);
impl_inbox_admin!(PgStore, Postgres);
impl_inbox_store!(PgStore, Postgres, begin: "BEGIN");

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

async fn insert(
    pool: &PgPool,
    endpoint: &str,
    rows: &[(Option<Key>, Record)],
) -> Result<(), sqlx::Error> {
    const START: &str = formatcp!(
        "WITH stored AS (
            INSERT INTO hookward_inbox AS old (due_at, received_at, endpoint, key, {RECORD})
            SELECT {NOW}, {NOW}, $1,"
    );
    // A 200 must not outrun the disk, even where the pool's sessions commit asynchronously.
    const END: &str = formatcp!(
        "{ON_REPEAT}) SELECT pg_notify('hookward_inbox', left($1, 200)),
            CASE WHEN current_setting('synchronous_commit') = 'off'
                THEN set_config('synchronous_commit', 'on', true) END"
    );
    // Postgres plans `unnest` anew each time, which a lone request would feel.
    let insert = match rows {
        [_] => formatcp!(
            "{START} $2[1], $3[1], $4[1], $5[1], $6[1], $7[1], $8[1], $9[1], $10[1] {END}"
        ),
        _ => formatcp!("{START} * FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10) {END}"),
    };
    sqlx::query(insert)
        .bind(endpoint)
        .bind(column(rows, |(key, _)| key.as_ref().map(Key::as_bytes)))
        .bind(column(rows, |(_, record)| record.provider.as_str()))
        .bind(column(rows, |(_, record)| record.tenant.as_deref()))
        .bind(column(rows, |(_, record)| record.id.as_deref()))
        .bind(column(rows, |(_, record)| record.event_type.as_deref()))
        .bind(column(rows, |(_, record)| record.secret_name.as_str()))
        .bind(column(rows, |(_, record)| record.data_path.as_str()))
        .bind(column(rows, |(_, record)| record.headers.as_str()))
        .bind(column(rows, |(_, record)| &record.body[..]))
        .execute(pool)
        .await
        .map(drop)
}

async fn apply(connection: &mut PgConnection, changes: &[Change]) -> Result<Vec<i64>, sqlx::Error> {
    let apply = formatcp!(
        "UPDATE hookward_inbox SET {CHANGE}, due_at = {NOW} + c.delay
        FROM unnest($1, $2, $3, $4, $5, $6) AS c (target, token, state, delay, error, refund)
        WHERE number = ANY ($1) AND number = c.target AND hookward_inbox.token = c.token
        RETURNING number"
    );
    sqlx::query_scalar(apply)
        .bind(column(changes, |change| change.attempt.number))
        .bind(column(changes, |change| change.attempt.token.0))
        .bind(column(changes, |change| change.state.as_str()))
        .bind(column(changes, |change| millis(change.delay)))
        .bind(column(changes, |change| change.error.as_deref()))
        .bind(column(changes, |change| i64::from(change.refund)))
        .fetch_all(connection)
        .await
}

async fn watch(pool: &PgPool, endpoint: &str, wake: impl Fn()) -> Result<(), sqlx::Error> {
    // A listener keeps its connection, so it gets one outside the user's pool.
    let own = PgPoolOptions::new()
        .max_connections(1)
        .connect_lazy_with((*pool.connect_options()).clone());
    let mut listener = PgListener::connect_with(&own).await?;
    listener.listen("hookward_inbox").await?;
    wake();
    loop {
        // `None` is a reconnection, during which a notification may have been missed.
        if listener.try_recv().await?.is_none_or(|notice| endpoint.starts_with(notice.payload())) {
            wake();
        }
    }
}
