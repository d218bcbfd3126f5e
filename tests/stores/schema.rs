use std::time::Duration;

use futures_util::future::try_join_all;
use hookward::{
    Delivery, OrUnknown,
    dedupe::{Claim, DedupeStore, Key, Token},
    inbox::{Inbox, InboxAdmin, State, Worker},
};
use hookward_redis::RedisStore;
use hookward_sqlx::{OpenError, PgStore, SqliteStore};
use hookward_tests::servers::{Postgres, Redis};
use serde_json::Value;
use sqlx::{PgPool, SqlitePool, sqlite::SqliteConnectOptions};

use crate::{Database, Pool, Store};

const TABLES_OF_OTHERS: &str = "SELECT count(*) FROM sqlite_schema WHERE tbl_name NOT LIKE 'hookward_%' AND tbl_name NOT LIKE 'sqlite_%'";

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_replicas_start_together_on_a_durable_file_and_refuse_a_newer_one() {
    for _ in 0..10 {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("inbox.db");
        let stores = try_join_all((0..6).map(|_| SqliteStore::open(&path))).await.unwrap();
        let pool = Pool::Sqlite(stores[0].pool().clone());
        assert_eq!(pool.number("SELECT synchronous FROM pragma_synchronous").await, 2);
        assert_eq!(pool.number("SELECT journal_mode = 'wal' FROM pragma_journal_mode").await, 1);
        assert_eq!(pool.number(TABLES_OF_OTHERS).await, 0);
        pool.execute("INSERT INTO hookward_schema VALUES (99)").await;
        assert!(matches!(
            SqliteStore::open(&path).await,
            Err(OpenError::Version { found: 99, .. })
        ));
    }
    assert!(matches!(SqliteStore::open(":memory:").await, Err(OpenError::NotDurable)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn postgres_replicas_start_together_and_refuse_a_newer_schema() {
    let server = Postgres::start();
    let pool = server.pool().await;
    for _ in 0..5 {
        assert!(matches!(PgStore::attach(pool.clone()).await, Err(OpenError::NotAnInbox)));
        try_join_all((0..8).map(|_| PgStore::open(pool.clone()))).await.unwrap();
        sqlx::raw_sql("INSERT INTO hookward_schema VALUES (99)").execute(&pool).await.unwrap();
        assert!(matches!(
            PgStore::open(pool.clone()).await,
            Err(OpenError::Version { found: 99, .. })
        ));
        sqlx::raw_sql(
            "DROP TABLE hookward_schema, hookward_inbox, hookward_records, hookward_dedupe, hookward_leases, \
            hookward_failures, hookward_pauses",
        )
        .execute(&pool)
        .await
        .unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn deleting_by_hand_in_postgres_forgets_the_id_in_that_schema_alone() {
    let server = Postgres::start();
    let operator = Pool::Postgres(server.pool().await);
    let open = async || {
        let pool = server.pool().await;
        Database::set_up(PgStore::open(pool.clone()).await.unwrap(), Pool::Postgres(pool)).await
    };
    open().await;
    operator.execute("ALTER SCHEMA public RENAME TO moved; CREATE SCHEMA public").await;
    let other = open().await;
    let url = format!("{}?options=-csearch_path%3Dmoved", server.url());
    let store = PgStore::attach(PgPool::connect(&url).await.unwrap()).await.unwrap();
    let inbox = Inbox::new(store.clone(), "test");
    let signed = other.sender.request("{}").id("A").sign();
    assert_eq!(other.deliver("A").await, 200);

    for removal in [
        "DELETE FROM moved.hookward_inbox",
        "TRUNCATE moved.hookward_inbox",
        "TRUNCATE moved.hookward_inbox, moved.hookward_records",
        "DELETE FROM moved.hookward_inbox",
    ] {
        assert_eq!(crate::deliver(&other.receiver, &inbox, &signed).await, 200);
        assert_eq!(store.count(None, State::Pending).await.unwrap(), 1, "before {removal}");
        operator.execute(removal).await;
        assert_eq!(other.entry("A").await.state, State::Pending);
    }
}

#[tokio::test]
async fn attaching_creates_nothing_and_takes_migrations_applied_by_hand() {
    let folder = tempfile::tempdir().unwrap();
    let options = SqliteConnectOptions::new().filename(folder.path().join("inbox.db"));
    assert!(matches!(SqliteStore::attach(options.clone()).await, Err(OpenError::Database(_))));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let pool = Pool::Sqlite(
        SqlitePool::connect_with(options.clone().create_if_missing(true)).await.unwrap(),
    );
    assert!(matches!(SqliteStore::attach(options.clone()).await, Err(OpenError::NotAnInbox)));
    for migration in SqliteStore::MIGRATIONS {
        pool.execute(migration).await;
    }
    assert!(SqliteStore::attach(options).await.is_ok());
}

#[tokio::test]
async fn a_version_1_sqlite_database_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join("inbox.db"))
        .create_if_missing(true);
    let pool = Pool::Sqlite(SqlitePool::connect_with(options.clone()).await.unwrap());
    pool.execute(include_str!("../fixtures/v1/sqlite.sql")).await;
    assert_fixture_is_intact(
        Database::set_up(SqliteStore::open_with(options).await.unwrap(), pool).await,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn a_version_1_postgres_database_opens_whole() {
    let server = Postgres::start();
    let pool = Pool::Postgres(server.pool().await);
    pool.execute(include_str!("../fixtures/v1/postgres.sql")).await;
    // The owner migrates, and the program has the rights that it was given for version 1.
    let grant = "CREATE ROLE program LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO program";
    pool.execute(grant).await;
    PgStore::open(server.pool().await).await.unwrap();
    let own = PgPool::connect(&server.url().replace("test@", "program@")).await.unwrap();
    assert_fixture_is_intact(Database::set_up(PgStore::open(own).await.unwrap(), pool).await).await;
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_version_1_redis_key_is_recognised() {
    let server = Redis::start().await;
    let mut connection = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    redis::cmd("SET")
        .arg(&["hookward:226169d89912144746270f2871b48623", "done"])
        .exec(&mut connection)
        .unwrap();
    remembers_the_inline_id(&RedisStore::connect(server.url()).await.unwrap()).await;
}

async fn remembers_the_inline_id(store: &impl DedupeStore) {
    assert_eq!(
        store
            .claim(Key::new("test", None, "inline"), Token(1), Duration::from_secs(1))
            .await
            .unwrap(),
        Claim::Done
    );
}

async fn assert_fixture_is_intact(database: Database<impl Store>) {
    #[derive(serde::Deserialize)]
    enum Stored {
        #[serde(rename = "thing.done")]
        Done(Value),
    }
    remembers_the_inline_id(&database.store).await;
    let dead = database.entry("dead").await;
    assert_eq!(
        (dead.state, dead.attempts, dead.last_error.as_deref()),
        (State::Dead, 36, Some("it broke"))
    );
    assert_eq!(dead.received_at, std::time::UNIX_EPOCH + Duration::from_secs(1_790_000_000));
    assert_eq!(
        (database.deliver("done").await, database.entry("done").await.state),
        (200, State::Done)
    );

    let worker = Worker::new(database.inbox.clone(), async |delivery: Delivery| {
        let OrUnknown::Known(Stored::Done(data)) = delivery.parse()? else {
            return Err("unknown".into());
        };
        let seen =
            (&data["n"], delivery.provider(), delivery.secret_name(), delivery.header("x-kept"));
        if seen == (&Value::from("é"), "acme", "OLD", Some("yes")) {
            Ok(())
        } else {
            Err(format!("{seen:?}").into())
        }
    });
    let drained = async {
        assert_eq!(database.until("pending", State::Done).await.tenant.as_deref(), Some("north"));
        assert_eq!(database.until("running", State::Done).await.attempts, 2);
    };
    worker.run_until(drained).await.unwrap();
    assert_eq!(database.deliver("new").await, 200);
    assert_eq!(database.entry("new").await.state, State::Pending);
}
