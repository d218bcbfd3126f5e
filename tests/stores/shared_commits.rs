//! SQLite has one writer, which handlers share with each other and with deliveries.

use std::{path::Path, time::Duration};

use futures_util::future::join_all;
use hookward::{
    Delivery, Provider, Receiver,
    inbox::{HandlerError, Inbox, InboxAdmin, State, Transaction, Worker},
};
use hookward_sqlx::SqliteStore;
use hookward_tests::eventually;
use sqlx::{SqlitePool, sqlite::SqliteConnectOptions};
use tokio::time::sleep;

use crate::{
    Database, Pool, Store, WRITE, deliver,
    workers::{Gated, start},
};

async fn open(folder: &Path) -> Database<SqliteStore> {
    let store = SqliteStore::open(folder.join("inbox.db")).await.unwrap();
    Database::set_up(store.clone(), Pool::Sqlite(store.pool().clone())).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_transaction_is_cancelled_so_that_any_process_can_store() {
    const ENDLESS: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) INSERT INTO effects SELECT max(i) FROM n";
    let folder = tempfile::tempdir().unwrap();
    let (database, gated) = (open(folder.path()).await, Gated::new());
    let elsewhere =
        Inbox::new(SqliteStore::open(folder.path().join("inbox.db")).await.unwrap(), "test");
    let gate = gated.clone();
    let handler = move |delivery: Delivery, mut transaction: Transaction<SqliteStore>| {
        let gate = gate.clone();
        async move {
            SqliteStore::write(&mut transaction).await;
            match delivery.id().unwrap() {
                "queries" => SqliteStore::execute(transaction.connection().await?, ENDLESS).await?,
                id if id.starts_with("waits") => gate.pass().await,
                _ => {}
            }
            Ok(())
        }
    };
    for id in ["waits 1", "waits 2", "queries"] {
        database.deliver(id).await;
    }
    let _worker = start(Worker::transactional(database.inbox.clone(), handler).max_attempts(1));
    gated.until_calls(1).await;
    // Shorter than two slow transactions, so a delivery that waits for a second one fails.
    let receiver = Receiver::builder(Provider::doquill()).secret(database.sender.secret());
    let receiver = receiver.store_timeout(Duration::from_millis(3500)).build().unwrap();
    let sending = (0..20).zip([&database.inbox, &elsewhere].into_iter().cycle()).map(
        async |(index, inbox)| {
            sleep(Duration::from_millis(index * 100)).await;
            assert_eq!(deliver(&receiver, inbox, &database.sender.request("{}").sign()).await, 200);
        },
    );
    join_all(sending).await;
    for id in ["waits 1", "waits 2", "queries"] {
        let error = database.until(id, State::Dead).await.last_error.unwrap();
        assert!(error.contains("kept its transaction open for over 2 s"), "{id}: {error}");
    }
    eventually("the rest are done", async || {
        database.store.count(None, State::Done).await.unwrap() == 20
    })
    .await;
    assert_eq!(database.effects().await, 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_failure_of_one_handler_costs_another_its_writes_or_an_attempt() {
    const FAILING: [(&str, &str); 5] = [
        ("errs", "SELECT 1"),
        ("rolls back", "INSERT OR ROLLBACK INTO parents VALUES (1)"),
        ("rolls back unseen", "INSERT OR ROLLBACK INTO parents VALUES (1)"),
        ("fails at commit", "INSERT INTO children VALUES (2)"),
        ("commits", "COMMIT"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let database = open(folder.path()).await;
    let tables = "CREATE TABLE parents (id INTEGER PRIMARY KEY); INSERT INTO parents VALUES (1);
        CREATE TABLE children (parent REFERENCES parents DEFERRABLE INITIALLY DEFERRED)";
    database.pool.execute(tables).await;
    let handler = async |delivery: Delivery, mut transaction: Transaction<SqliteStore>| {
        SqliteStore::write(&mut transaction).await;
        let Some((id, sql)) = FAILING.into_iter().find(|(id, _)| delivery.id() == Some(id)) else {
            return Ok(());
        };
        let result = SqliteStore::execute(transaction.connection().await?, sql).await;
        match id {
            "errs" => Err(HandlerError::from("no")),
            "rolls back unseen" | "commits" => {
                drop(SqliteStore::execute(transaction.connection().await?, WRITE).await);
                Ok(())
            }
            _ => Ok(result?),
        }
    };
    for (round, (failing, _)) in FAILING.into_iter().enumerate() {
        for index in 0..12 {
            database
                .deliver(&if index == 6 { failing.to_owned() } else { format!("{round} {index}") })
                .await;
        }
        Worker::transactional(database.inbox.clone(), handler)
            .max_attempts(1)
            .run_until_idle()
            .await
            .unwrap();
        assert_eq!(database.entry(failing).await.state, State::Dead, "{failing}");
        let healthy = 11 * (round as i64 + 1);
        let done = database
            .pool
            .number("SELECT count(*) FROM hookward_inbox WHERE state = 'done' AND attempts = 1")
            .await;
        assert_eq!((done, database.effects().await), (healthy, healthy), "{failing}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_that_outlasts_a_claim_costs_no_attempt() {
    let folder = tempfile::tempdir().unwrap();
    let (database, gated) = (open(folder.path()).await, Gated::new());
    database.deliver("A").await;
    gated.release(9);
    let lock = database.store.pool().begin_with("BEGIN IMMEDIATE").await.unwrap();
    let _worker = start(gated.worker(&database.inbox));
    sleep(Duration::from_secs(8)).await;
    drop(lock);
    assert_eq!((database.until("A", State::Done).await.attempts, gated.calls()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_shrinks_after_a_long_reader_and_handling_rewrites_no_body() {
    let folder = tempfile::tempdir().unwrap();
    let database = open(folder.path()).await;
    let log_megabytes = || folder.path().join("inbox.db-wal").metadata().unwrap().len() >> 20;
    let mut reader = database.store.pool().begin().await.unwrap();
    sqlx::query("SELECT count(*) FROM hookward_inbox").execute(&mut *reader).await.unwrap();
    for _ in 0..20 {
        database.sender.request(vec![b' '; 2 << 20]).deliver(&database.inbox, None).await;
    }
    Worker::new(database.inbox.clone(), async |_: Delivery| Ok(())).run_until_idle().await.unwrap();
    assert!((40..43).contains(&log_megabytes()), "{}", log_megabytes());
    reader.rollback().await.unwrap();
    for id in ["A", "B"] {
        database.deliver(id).await;
    }
    assert!(log_megabytes() <= 16, "{}", log_megabytes());
}

#[tokio::test]
async fn a_file_that_was_migrated_by_hand_is_as_durable_once_attached() {
    let folder = tempfile::tempdir().unwrap();
    let options = SqliteConnectOptions::new().filename(folder.path().join("inbox.db"));
    let by_hand = SqlitePool::connect_with(options.clone().create_if_missing(true)).await.unwrap();
    for migration in SqliteStore::MIGRATIONS {
        sqlx::raw_sql(*migration).execute(&by_hand).await.unwrap();
    }
    by_hand.close().await;
    let pool = Pool::Sqlite(SqliteStore::attach(options).await.unwrap().pool().clone());
    assert_eq!(pool.number("SELECT journal_mode = 'wal' FROM pragma_journal_mode").await, 1);
    assert_eq!(pool.number("SELECT synchronous FROM pragma_synchronous").await, 2);
}
