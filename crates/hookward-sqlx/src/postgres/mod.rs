mod notify;

use std::sync::Arc;

use const_format::formatcp;
use hookward::{
    dedupe::Key,
    inbox::{Change, Record},
};
use notify::{Notifier, watch};
use sqlx::{PgConnection, PgPool, Postgres};
use tokio::sync::Semaphore;

use crate::{
    OpenError,
    inbox::{PENDING, RECORD, RUNNING},
    millis,
    writer::Writer,
};

/// A store in Postgres, for any number of replicas. Its tables go in the pool's default schema.
///
/// Handlers' transactions leave two of the pool's connections free, for storing deliveries and
/// renewing leases; the one that stored a delivery is kept for up to 100 ms, for the next.
/// Each worker opens one more of its own, to listen for new deliveries.
#[derive(Debug, Clone)]
pub struct PgStore {
    pool: PgPool,
    writer: Arc<Writer<Postgres>>,
    notifier: Arc<Notifier>,
    transactions: Arc<Semaphore>,
}

impl PgStore {
    /// The migrations as plain SQL, oldest first, for those who apply their own.
    pub const MIGRATIONS: &[&str] = &[include_str!("../../migrations/postgres/0001.sql")];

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
        let spare = pool.options().get_max_connections().saturating_sub(2);
        Self {
            writer: Writer::new(pool.clone(), spare > 0),
            notifier: Arc::default(),
            transactions: Arc::new(Semaphore::new(spare.max(1) as usize)),
            pool,
        }
    }
}

const NOW: &str = "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint";
const SKIP_LOCKED: &str = "FOR UPDATE SKIP LOCKED";
/// With a plain `IN`, the planner may run a locking subquery more than once, and so pass its limit.
const IN: &str = "= ANY (ARRAY";
const END_IN: &str = ")";
const DELIVERIES: &str = "hookward_inbox JOIN hookward_records USING (number)";
// `LIMIT` keeps the planner from reading every record into a hash table.
const CLAIM: &str = formatcp!(
    "WITH taken AS ({TAKE_DUE} RETURNING number, token, attempts)
    SELECT {RECORD}, number, token, attempts FROM taken,
    LATERAL (SELECT {RECORD} FROM hookward_records WHERE number = taken.number LIMIT 1) AS record"
);

impl_schema!(
    PgStore,
    Postgres,
    // The lock's number is "hookward" in ASCII.
    lock: "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7525356009714446948)",
    exists: "SELECT 1 FROM pg_class WHERE relname = 'hookward_schema' AND pg_table_is_visible(oid)"
);
impl_execute!(Postgres);
impl_dedupe_store!(PgStore);
impl_inbox_admin!(PgStore, Postgres);
impl_inbox_store!(PgStore, Postgres, begin: "BEGIN");

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

async fn insert(
    store: &PgStore,
    endpoint: &str,
    rows: &[(Option<Key>, Record)],
) -> Result<(), sqlx::Error> {
    const START: &str =
        formatcp!("WITH stored AS (INSERT INTO hookward_records (key, {RECORD}) SELECT");
    const END: &str = formatcp!(
        "ON CONFLICT (key) DO NOTHING RETURNING number, {NOW} AS now)
        INSERT INTO hookward_inbox (number, endpoint, due_at, received_at)
        SELECT number, $1, now, now FROM stored {SYNCED}"
    );
    const REVIVE: &str = formatcp!(
        "UPDATE hookward_inbox {RESTART} WHERE state = 'dead'
        AND number = ANY (ARRAY(SELECT number FROM hookward_records WHERE key = ANY ($1)))
        {SYNCED}"
    );
    // A 200 must not outrun the disk, even where the pool's sessions commit asynchronously.
    const SYNCED: &str = "RETURNING CASE WHEN current_setting('synchronous_commit') = 'off'
            THEN set_config('synchronous_commit', 'on', true) END";
    const VALUES: &str = "$2, $3, $4, $5, $6, $7, $8, $9, $10";

    let keys = column(rows, |(key, _)| key.as_ref().map(Key::as_bytes));
    // Postgres plans `unnest` anew each time, which a lone request would feel.
    let insert = match (rows, &keys[..]) {
        ([(_, record)], [key]) => {
            let query = sqlx::query(formatcp!("{START} {VALUES} {END}")).bind(endpoint).bind(key);
            let query = query.bind(&record.provider).bind(&record.tenant).bind(&record.id);
            let query = query.bind(&record.event_type).bind(&record.secret_name);
            query.bind(&record.data_path).bind(&record.headers).bind(&record.body[..])
        }
        _ => sqlx::query(formatcp!("{START} * FROM unnest({VALUES}) {END}"))
            .bind(endpoint)
            .bind(&keys)
            .bind(column(rows, |(_, record)| &record.provider))
            .bind(column(rows, |(_, record)| &record.tenant))
            .bind(column(rows, |(_, record)| &record.id))
            .bind(column(rows, |(_, record)| &record.event_type))
            .bind(column(rows, |(_, record)| &record.secret_name))
            .bind(column(rows, |(_, record)| &record.data_path))
            .bind(column(rows, |(_, record)| &record.headers))
            .bind(column(rows, |(_, record)| &record.body[..])),
    };
    let mut connection = store.writer.acquire().await?;
    let stored = insert.execute(&mut *connection).await?.rows_affected();
    if stored != rows.len() as u64 {
        sqlx::query(REVIVE).bind(&keys).execute(&mut *connection).await?;
    }
    store.writer.keep(connection);
    store.notifier.notify_soon(&store.pool, endpoint);
    Ok(())
}

async fn apply(connection: &mut PgConnection, changes: &[Change]) -> Result<Vec<i64>, sqlx::Error> {
    // The subqueries hide the arrays' length, for which Postgres would plan anew each time, and
    // often choose to read the whole table.
    let apply = formatcp!(
        "{CHANGE} FROM unnest((SELECT $1), (SELECT $2), (SELECT $3), (SELECT $4), (SELECT $5),
            (SELECT $6)) AS c (target, token, state, delay, error, refund)
        WHERE number = c.target AND hookward_inbox.token = c.token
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
