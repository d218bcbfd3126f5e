//! Throwaway databases of either kind, and what fills them.

use std::str::FromStr;

use futures_util::future::join_all;
use hookward::{
    Provider, Secret, Verifier,
    inbox::{Inbox, InboxStore},
};
use hookward_bench::{
    inputs::{SECRET, render_succeeded, signed},
    servers::Postgres,
};
use sqlx::{
    AssertSqlSafe, PgPool, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

/// Beside the build, because `/tmp` may be in memory, where a sync costs nothing.
pub fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

/// A new server stops to create each 16 MB of its log, where one in service reuses old files.
pub async fn postgres_in_service() -> Postgres {
    let server = Postgres::start();
    let pool = server.pool().await;
    let fill_a_file = "SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()";
    let settings = ["ALTER SYSTEM SET min_wal_size = '512MB'", "SELECT pg_reload_conf()"];
    for statement in [&settings[..], &[fill_a_file; 24], &["CHECKPOINT"]].concat() {
        sqlx::raw_sql(statement).execute(&pool).await.unwrap();
    }
    server
}

/// As durable as Hookward's own.
pub fn sqlite_options(url: &str) -> SqliteConnectOptions {
    let options = SqliteConnectOptions::from_str(url).unwrap().create_if_missing(true);
    options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
}

pub struct Database {
    pub url: String,
    pub pool: Pool,
    _folder: Option<tempfile::TempDir>,
}

pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Runs `$body` with `$store` opened on a [`Database`] of either kind.
#[macro_export]
macro_rules! with_store {
    ($database:expr, |$store:ident| $body:expr) => {
        match &$database.pool {
            $crate::database::Pool::Sqlite(_) => {
                let options = $database.url.parse().unwrap();
                let $store = hookward_sqlx::SqliteStore::open_with(options).await.unwrap();
                $body
            }
            $crate::database::Pool::Postgres(pool) => {
                let $store = hookward_sqlx::PgStore::open(pool.clone()).await.unwrap();
                $body
            }
        }
    };
}

impl Database {
    /// A new database on `server`, or a new SQLite file if there is none.
    pub async fn new(server: Option<&Postgres>) -> Self {
        let Some(server) = server else {
            let folder = folder();
            let url = format!("sqlite://{}/bench.db", folder.path().display());
            return Self { _folder: Some(folder), ..Self::at(&url) };
        };
        let name = format!("bench_{}", fastrand::u32(..));
        let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
        create.execute(&server.pool().await).await.unwrap();
        Self::at(&format!("postgres://test@{}/{name}", server.address))
    }

    pub fn at(url: &str) -> Self {
        let pool = match url.starts_with("sqlite") {
            true => Pool::Sqlite(SqlitePool::connect_lazy_with(sqlite_options(url))),
            false => Pool::Postgres(PgPool::connect_lazy(url).unwrap()),
        };
        Self { url: url.to_owned(), pool, _folder: None }
    }

    pub fn name(&self) -> &'static str {
        self.pick("SQLite", "Postgres")
    }

    pub fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if matches!(self.pool, Pool::Sqlite(_)) { sqlite } else { postgres }
    }

    pub async fn execute(&self, sql: &str) {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match &self.pool {
            Pool::Sqlite(pool) => drop(sql.execute(pool).await.unwrap()),
            Pool::Postgres(pool) => drop(sql.execute(pool).await.unwrap()),
        }
    }

    pub async fn number(&self, sql: &'static str) -> i64 {
        match &self.pool {
            Pool::Sqlite(pool) => sqlx::query_scalar(sql).fetch_one(pool).await.unwrap(),
            Pool::Postgres(pool) => sqlx::query_scalar(sql).fetch_one(pool).await.unwrap(),
        }
    }

    /// What follows `SELECT` to give `count` rows, with a number `n` and a random `key` and `id`.
    pub fn series(&self, columns: &str, count: usize) -> String {
        let rows = self.pick(
            format!(
                "WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {count})
                SELECT n, randomblob(16) AS key, hex(randomblob(18)) AS id, randomblob(400) AS body FROM series"
            ),
            format!(
                "SELECT n, uuid_send(gen_random_uuid()) AS key, gen_random_uuid()::text AS id,
                    convert_to(repeat('x', 400), 'UTF8') AS body FROM generate_series(1, {count}) AS n"
            ),
        );
        format!("{columns} FROM ({rows}) AS generated")
    }

    /// Creates format 1's tables, with `count` deliveries that were done a moment ago.
    pub async fn fill_format_1(&self, endpoint: &str, count: usize) {
        use hookward_sqlx::{PgStore, SqliteStore};
        self.execute(self.pick(SqliteStore::MIGRATIONS[0], PgStore::MIGRATIONS[0])).await;
        let now = jiff::Timestamp::now().as_millisecond();
        let (progress, its_values) = (
            "endpoint, state, attempts, due_at, received_at",
            format!("'{endpoint}', 'done', 1, {now}, {now}"),
        );
        let (record, values) = (
            "key, provider, id, event_type, secret_name, data_path, headers, body",
            "key, 'doquill', id, 'render.succeeded', 'secret 1', 'data', '{}', body",
        );
        let sqlite = format!(
            "PRAGMA cache_size = -500000; INSERT INTO hookward_inbox ({progress}, {record}) SELECT {}",
            self.series(&format!("{its_values}, {values}"), count)
        );
        let postgres = format!(
            "INSERT INTO hookward_records ({record}) SELECT {};
            INSERT INTO hookward_inbox (number, {progress}) SELECT number, {its_values} FROM hookward_records",
            self.series(values, count)
        );
        self.execute(&self.pick(sqlite, postgres)).await;
    }

    /// Leaves it as a database that has been in service would be.
    pub async fn tidy(&self) {
        for statement in
            self.pick(&["PRAGMA wal_checkpoint(TRUNCATE)"][..], &["VACUUM ANALYZE", "CHECKPOINT"])
        {
            self.execute(statement).await;
        }
    }
}

/// Stores `count` deliveries of 400 B.
pub async fn fill(inbox: &Inbox<impl InboxStore>, count: usize) {
    let verifier = Verifier::new(Provider::doquill(), [Secret::new(SECRET)]).unwrap();
    let body = render_succeeded();
    for _ in 0..count / 1000 {
        let requests = signed(&body, 1000).into_iter();
        let deliveries =
            requests.map(|signed| verifier.verify(&signed.headers, signed.body).unwrap());
        join_all(deliveries.map(async |delivery| inbox.enqueue(&delivery).await.unwrap())).await;
    }
}
