//! Replicas that freeze, block their threads, are killed by a delivery, or are told to stop.

use std::time::Duration;

use futures_util::future::join_all;
use hookward::{
    inbox::{Filter, InboxAdmin, State},
    testing::doquill,
};
use hookward_sqlx::{PgStore, SqliteStore};
use hookward_tests::{
    eventually,
    programs::{Template, doquill_sender},
    servers::Postgres,
};
use tokio::time::{Instant, sleep, timeout};

use crate::DOQUILL;

const RENDERS: &str = "CREATE TABLE renders (event_id text PRIMARY KEY)";

async fn send(replica: &Template, id: &str) -> u16 {
    replica
        .client()
        .status(DOQUILL, &doquill_sender().request(doquill::render_succeeded()).id(id).sign())
        .await
}

async fn postgres() -> (Postgres, PgStore) {
    let server = Postgres::start();
    let pool = server.pool().await;
    sqlx::query(RENDERS).execute(&pool).await.unwrap();
    (server, PgStore::open(pool).await.unwrap())
}

async fn sqlite() -> (tempfile::TempDir, String, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/inbox.db", folder.path().display());
    let store = SqliteStore::open_with(url.parse().unwrap()).await.unwrap();
    sqlx::query(RENDERS).execute(store.pool()).await.unwrap();
    (folder, url, store)
}

async fn until_done(store: &dyn InboxAdmin, count: u64) {
    eventually("they are done", async || store.count(None, State::Done).await.unwrap() == count)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn a_replica_that_freezes_inside_its_transaction_holds_up_nobody() {
    let (server, store) = postgres().await;
    let frozen =
        Template::start("replica", &[("DATABASE_URL", &server.url()), ("HOLDS", "1")]).await;
    send(&frozen, "holds").await;
    eventually("it has written its row", async || frozen.output("stdout").contains("holding"))
        .await;
    frozen.signal("STOP");

    let healthy = Template::start("replica", &[("DATABASE_URL", &server.url())]).await;
    let (start, mut sent) = (Instant::now(), 0);
    while store.count(None, State::Done).await.unwrap() <= sent {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "the frozen replica's delivery is still not done"
        );
        assert_eq!(send(&healthy, &sent.to_string()).await, 200);
        sent += 1;
        sleep(Duration::from_millis(200)).await;
    }
    frozen.signal("CONT");
    assert_eq!(send(&frozen, "thawed").await, 200);
    until_done(&store, sent + 2).await;
    let rows: i64 = sqlx::query_scalar("SELECT count(*) FROM renders")
        .fetch_one(&server.pool().await)
        .await
        .unwrap();
    assert_eq!(rows as u64, sent + 2);
}

/// The lease is far shorter than the time for which the handlers block.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn handlers_that_block_their_thread_run_once_and_delay_no_delivery() {
    let ((server, on_postgres), (_folder, file, on_sqlite)) = (postgres().await, sqlite().await);
    let case = async |url: &str, store: &dyn InboxAdmin| {
        let variables = [("DATABASE_URL", url), ("LEASE_MS", "1500")];
        let replicas = [
            Template::start("replica", &variables).await,
            Template::start("replica", &variables).await,
        ];
        let sending = (0..32).map(async |index| {
            sleep(Duration::from_millis(index / 16 * 1000)).await;
            send(&replicas[0], &format!("blocks-{index}")).await
        });
        assert_eq!(join_all(sending).await, [200; 32]);
        until_done(store, 32).await;
        assert_eq!(replicas.map(|replica| replica.output("stdout")).concat().lines().count(), 32);
    };
    let url = server.url();
    tokio::join!(case(&url, &on_postgres), case(&file, &on_sqlite));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn only_the_delivery_that_aborts_the_process_is_dead() {
    let ((server, on_postgres), (_folder, file, on_sqlite)) = (postgres().await, sqlite().await);
    let case = async |url: &str, store: &dyn InboxAdmin| {
        let mut replica = Template::start(
            "replica",
            &[("DATABASE_URL", url), ("LEASE_MS", "1000"), ("MAX_ATTEMPTS", "3")],
        )
        .await;
        join_all((0..5).map(async |index| send(&replica, &format!("lingers-{index}")).await)).await;
        let signed = doquill_sender().request(doquill::ping()).id("aborts").sign();
        let _ = replica.client().send(signed.to_http(DOQUILL)).await;
        eventually("all are finished", async || {
            replica.restart_if_ended();
            let stats = store.stats(None).await.unwrap();
            stats.done + stats.dead == 6
        })
        .await;
        let dead =
            store.list(&Filter { state: Some(State::Dead), ..Filter::default() }).await.unwrap();
        assert_eq!(
            Vec::from_iter(dead.iter().map(|entry| (entry.id.as_deref(), entry.attempts))),
            [(Some("aborts"), 3)]
        );
    };
    let url = server.url();
    tokio::join!(case(&url, &on_postgres), case(&file, &on_sqlite));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn sigterm_fails_no_running_handler() {
    let (server, store) = postgres().await;
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END';
        CREATE TRIGGER slow BEFORE INSERT ON renders EXECUTE FUNCTION slow()";
    sqlx::raw_sql(slow).execute(&server.pool().await).await.unwrap();
    let mut template = Template::start("postgres-inbox", &[("DATABASE_URL", &server.url())]).await;
    for index in 0..32 {
        assert_eq!(send(&template, &index.to_string()).await, 200);
    }
    assert!(timeout(Duration::from_secs(30), template.terminate()).await.unwrap().success());
    let entries = store.list(&Filter::default()).await.unwrap();
    assert!(entries.iter().any(|entry| entry.state == State::Done));
    for entry in entries {
        assert_eq!(
            (entry.attempts, entry.last_error),
            (u32::from(entry.state == State::Done), None)
        );
    }
    assert!(!template.output("stderr").contains("hookward"), "{}", template.output("stderr"));
}
