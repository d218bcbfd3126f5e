//! The inbox and the shared dedupe stores, on real servers.

mod accepting;
mod connections;
mod order;
mod outages;
mod redis;
mod schema;
mod shared_commits;
mod stuck_postgres;
mod workers;

use axum::body::Body;
use hookward::{
    Provider, Receiver,
    inbox::{Entry, Filter, Inbox, InboxAdmin, InboxStore, State, Transaction},
    testing::{Sender, SignedRequest, check_dedupe_store, check_inbox_store},
};
use hookward_axum::store_in;
use hookward_redis::RedisStore;
use hookward_sqlx::{PgStore, SqliteStore};
use hookward_tests::{eventually, pair, servers::Redis};
use tower::ServiceExt;

/// Generates a SQLite test and a Postgres test for each `$case`.
#[macro_export]
macro_rules! on_both_databases {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                let store = hookward_sqlx::SqliteStore::open(folder.path().join("inbox.db")).await.unwrap();
                let pool = store.pool().clone();
                super::$case($crate::Database::set_up(store, $crate::Pool::Sqlite(pool)).await).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL; tests/run runs it"]
            async fn postgres() {
                let server = hookward_tests::servers::Postgres::start();
                let pool = server.pool().await;
                let store = hookward_sqlx::PgStore::open(pool.clone()).await.unwrap();
                super::$case($crate::Database::set_up(store, $crate::Pool::Postgres(pool)).await).await;
            }
        }
    )*};
}

/// What a test needs of a store beyond the public traits: a table of the user's own.
trait Store: InboxStore + InboxAdmin + hookward::dedupe::DedupeStore {
    fn execute(
        connection: &mut Connection<Self>,
        sql: &'static str,
    ) -> impl Future<Output = Result<(), sqlx::Error>> + Send;

    fn write(transaction: &mut Transaction<Self>) -> impl Future<Output = ()> + Send;

    /// Writes inside a nested transaction, which the handler begins and commits itself.
    fn write_nested(connection: &mut Connection<Self>) -> impl Future<Output = ()> + Send;
}

type Connection<S> = <<S as InboxStore>::Transaction as std::ops::Deref>::Target;

const WRITE: &str = "INSERT INTO effects VALUES (1)";

macro_rules! impl_store {
    ($($store:ty),*) => {$(
        impl Store for $store {
            async fn execute(connection: &mut Connection<Self>, sql: &'static str) -> Result<(), sqlx::Error> {
                sqlx::query(sql).execute(connection).await.map(drop)
            }

            async fn write(transaction: &mut Transaction<Self>) {
                Self::execute(transaction.connection().await.unwrap(), WRITE).await.unwrap();
            }

            async fn write_nested(connection: &mut Connection<Self>) {
                let mut nested = sqlx::Connection::begin(connection).await.unwrap();
                Self::execute(&mut nested, WRITE).await.unwrap();
                nested.commit().await.unwrap();
            }
        }
    )*};
}
impl_store!(SqliteStore, PgStore);

enum Pool {
    Sqlite(sqlx::SqlitePool),
    Postgres(sqlx::PgPool),
}

impl Pool {
    async fn execute(&self, sql: &'static str) {
        match self {
            Self::Sqlite(pool) => drop(sqlx::raw_sql(sql).execute(pool).await.unwrap()),
            Self::Postgres(pool) => drop(sqlx::raw_sql(sql).execute(pool).await.unwrap()),
        }
    }

    async fn texts(&self, sql: &'static str) -> Vec<String> {
        match self {
            Self::Sqlite(pool) => sqlx::query_scalar(sql).fetch_all(pool).await.unwrap(),
            Self::Postgres(pool) => sqlx::query_scalar(sql).fetch_all(pool).await.unwrap(),
        }
    }

    async fn number(&self, sql: &'static str) -> i64 {
        match self {
            Self::Sqlite(pool) => sqlx::query_scalar(sql).fetch_one(pool).await.unwrap(),
            Self::Postgres(pool) => sqlx::query_scalar(sql).fetch_one(pool).await.unwrap(),
        }
    }
}

struct Database<S> {
    store: S,
    pool: Pool,
    inbox: Inbox<S>,
    sender: Sender,
    receiver: Receiver,
}

impl<S: Store> Database<S> {
    async fn set_up(store: S, pool: Pool) -> Self {
        pool.execute("CREATE TABLE effects (one integer)").await;
        let (sender, builder) = pair(Provider::doquill());
        Self {
            inbox: Inbox::new(store.clone(), "test"),
            store,
            pool,
            sender,
            receiver: builder.build().unwrap(),
        }
    }

    async fn deliver(&self, id: &str) -> u16 {
        deliver(
            &self.receiver,
            &self.inbox,
            &self.sender.request(hookward::testing::doquill::ping()).id(id).sign(),
        )
        .await
    }

    async fn entry(&self, id: &str) -> Entry {
        self.store
            .list(&Filter { id: Some(id.to_owned()), ..Filter::default() })
            .await
            .unwrap()
            .remove(0)
    }

    /// Applies a `SET` clause to a delivery's row.
    async fn set(&self, id: &str, columns: &str) {
        let number = self.entry(id).await.number;
        let update = format!("UPDATE hookward_inbox SET {columns} WHERE number = {number}");
        self.pool.execute(update.leak()).await;
    }

    async fn until(&self, id: &str, state: State) -> Entry {
        eventually(&format!("{id} is {state}"), async || self.entry(id).await.state == state).await;
        self.entry(id).await
    }

    async fn effects(&self) -> i64 {
        self.pool.number("SELECT count(*) FROM effects").await
    }
}

async fn deliver(
    receiver: &Receiver,
    inbox: &Inbox<impl InboxStore>,
    signed: &SignedRequest,
) -> u16 {
    store_in(receiver.clone(), inbox.clone())
        .oneshot(signed.to_http::<Body>("/"))
        .await
        .unwrap()
        .status()
        .as_u16()
}

on_both_databases!(the_inbox_store_conforms, the_dedupe_store_conforms);

async fn the_inbox_store_conforms<S: Store>(database: Database<S>) {
    let write = async |open: &mut S::Transaction| S::execute(open, WRITE).await.unwrap();
    check_inbox_store(database.store.clone(), write, async || database.effects().await as u64)
        .await;
}

async fn the_dedupe_store_conforms(database: Database<impl Store>) {
    check_dedupe_store(database.store).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis; tests/run runs it"]
async fn the_redis_store_conforms() {
    let server = Redis::start().await;
    check_dedupe_store(RedisStore::connect(server.url()).await.unwrap()).await;
}

#[tokio::test]
#[should_panic(expected = "a transaction that was not committed left its writes")]
async fn the_suite_catches_writes_that_a_rollback_leaves() {
    let (store, leaked) = (hookward::testing::MemoryInboxStore::new(), std::cell::Cell::new(0));
    check_inbox_store(store, async |_| leaked.set(leaked.get() + 1), async || leaked.get()).await;
}
