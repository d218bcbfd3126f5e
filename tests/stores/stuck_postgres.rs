//! Postgres with stuck sessions, dead connections, poolers and unusual server settings.

use std::time::Duration;

use futures_util::future::join_all;
use hookward::{
    Delivery,
    inbox::{Inbox, InboxAdmin, State, Transaction, Worker},
    testing::check_inbox_store,
};
use hookward_sqlx::{OpenError, PgStore};
use hookward_tests::{eventually, pgbouncer::PgBouncer, relay::Relay, servers::Postgres};
use sqlx::{PgPool, postgres::PgPoolOptions};
use tokio::time::{sleep, timeout};

use crate::{
    Database, Pool, Store, WRITE,
    workers::{Gated, start},
};

const SECOND: Duration = Duration::from_secs(1);

/// The store connects to `url`, and the test's own queries go straight to `server`.
async fn database_at(url: &str, server: &Postgres) -> Database<PgStore> {
    let store = PgStore::open(PgPool::connect_lazy(url).unwrap()).await.unwrap();
    Database::set_up(store, Pool::Postgres(server.pool().await)).await
}

fn url_via(relay: &Relay) -> String {
    format!("postgres://test@{}/postgres", relay.address)
}

fn writing_worker(inbox: &Inbox<PgStore>) -> Worker<PgStore> {
    Worker::transactional(
        inbox.clone(),
        async |_: Delivery, mut transaction: Transaction<PgStore>| {
            Ok(PgStore::execute(transaction.connection().await?, WRITE).await?)
        },
    )
}

/// Runs for longer than a lease, so that renewals and rescues also run into the locks.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn neither_locked_rows_nor_a_pool_that_handlers_hold_stop_the_rest() {
    let server = Postgres::start();
    let pool = server.pool().await;
    let database = Database::set_up(
        PgStore::open(pool.clone()).await.unwrap(),
        Pool::Postgres(server.pool().await),
    )
    .await;
    let (calls, gated) = (Gated::new(), Gated::new());
    calls.release(1000);
    let replica = || {
        let (calls, gated, pool) = (calls.clone(), gated.clone(), pool.clone());
        start(Worker::new(Inbox::new(database.store.clone(), "test"), move |delivery: Delivery| {
            let (calls, gated, pool) = (calls.clone(), gated.clone(), pool.clone());
            async move {
                calls.pass().await;
                match delivery.id().unwrap() {
                    "locked" => gated.pass().await,
                    id if id.starts_with("slow") => {
                        sqlx::query("SELECT pg_sleep(24)").execute(&pool).await?;
                    }
                    _ => {}
                }
                Ok(())
            }
        }))
    };
    let _first = replica();
    for id in (0..10).map(|index| format!("slow {index}")).chain(["locked".into()]) {
        assert_eq!(database.deliver(&id).await, 200);
    }
    calls.until_calls(11).await;
    let (_second, operator) = (replica(), server.pool().await);
    let mut session = operator.begin().await.unwrap();
    sqlx::query("SELECT 1 FROM hookward_inbox FOR UPDATE").execute(&mut *session).await.unwrap();
    gated.release(1);

    for index in 0..25 {
        assert_eq!(database.deliver(&index.to_string()).await, 200);
        timeout(SECOND * 10, database.until(&index.to_string(), State::Done)).await.unwrap();
        sleep(SECOND).await;
    }
    session.rollback().await.unwrap();
    eventually("all are done", async || {
        database.store.count(None, State::Done).await.unwrap() == 36
    })
    .await;
    assert_eq!(calls.calls(), 36, "each ran once");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn a_locked_key_and_a_slow_commit_delay_only_themselves() {
    let server = Postgres::start();
    let (database, operator) = (database_at(&server.url(), &server).await, server.pool().await);
    let slow = "CREATE TABLE slow (); CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(8); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON slow INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()";
    database.pool.execute(slow).await;
    let (calls, gate) = (Gated::new(), Gated::new());
    calls.release(9);
    let (counter, gated) = (calls.clone(), gate.clone());
    let handler = move |delivery: Delivery, mut transaction: Transaction<PgStore>| {
        let (counter, gated) = (counter.clone(), gated.clone());
        async move {
            counter.pass().await;
            PgStore::write(&mut transaction).await;
            match delivery.id().unwrap() {
                "commits slowly" => {
                    PgStore::execute(
                        transaction.connection().await?,
                        "INSERT INTO slow DEFAULT VALUES",
                    )
                    .await?
                }
                "stays open" => gated.pass().await,
                _ => {}
            }
            Ok(())
        }
    };
    let _worker = start(Worker::transactional(database.inbox.clone(), handler));
    for id in ["locked", "commits slowly", "stays open"] {
        database.deliver(id).await;
    }
    database.until("locked", State::Done).await;
    let mut session = operator.begin().await.unwrap();
    sqlx::query("DELETE FROM hookward_inbox WHERE number = 1")
        .execute(&mut *session)
        .await
        .unwrap();
    let statuses = join_all(["locked", "free"].map(async |id| database.deliver(id).await)).await;
    assert_eq!(statuses, [503, 200]);
    session.rollback().await.unwrap();

    database.until("commits slowly", State::Done).await;
    gate.release(1);
    database.until("stays open", State::Done).await;
    assert_eq!((calls.calls(), database.effects().await), (4, 4));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn service_resumes_when_the_open_connections_go_silent() {
    let server = Postgres::start();
    let relay = Relay::to(server.address).await;
    let database = database_at(&url_via(&relay), &server).await;
    // Each retry inserts a key that the abandoned transaction still has locked.
    database.pool.execute("CREATE TABLE once (id text PRIMARY KEY)").await;
    let gated = Gated::new();
    let gate = gated.clone();
    let handler = move |delivery: Delivery, mut transaction: Transaction<PgStore>| {
        let gate = gate.clone();
        async move {
            let insert = sqlx::query("INSERT INTO once VALUES ($1)").bind(delivery.id());
            insert.execute(transaction.connection().await?).await?;
            gate.pass().await;
            Ok(PgStore::execute(transaction.connection().await?, WRITE).await?)
        }
    };
    let _worker = start(Worker::transactional(database.inbox.clone(), handler));
    join_all((0..8).map(async |id| database.deliver(&id.to_string()).await)).await;
    gated.until_calls(8).await;

    relay.silence_open_connections();
    gated.release(1000);
    let resumed = async {
        eventually("deliveries are taken", async || database.deliver("new").await == 200).await;
        eventually("all are handled", async || database.effects().await == 9).await;
    };
    timeout(SECOND * 30, resumed).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn service_resumes_when_the_old_primary_stays_up_read_only() {
    let (old, new) = (Postgres::start(), Postgres::start());
    let (relay, promoted) = (Relay::to(old.address).await, database_at(&new.url(), &new).await);
    let database = database_at(&url_via(&relay), &old).await;
    let _worker = start(writing_worker(&database.inbox));
    database.deliver("before").await;
    database.until("before", State::Done).await;

    relay.point_at(new.address);
    database.pool.execute("ALTER SYSTEM SET default_transaction_read_only = on").await;
    database.pool.execute("SELECT pg_reload_conf(), pg_sleep(0.2)").await;
    assert_eq!(database.deliver("after").await, 200);
    timeout(SECOND * 30, promoted.until("after", State::Done)).await.unwrap();
    assert_eq!(promoted.effects().await, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer; tests/run runs it"]
async fn a_pooler_gives_right_results_or_is_refused() {
    let server = Postgres::start();
    let direct = database_at(&server.url(), &server).await;
    let mut setups = vec![("pool_mode = session\ndefault_pool_size = 50".to_owned(), true)];
    for variant in ["", "server_round_robin = 1", "default_pool_size = 1"] {
        let untracked =
            if PgBouncer::tracks_statements() { "max_prepared_statements = 0" } else { "" };
        setups.push((format!("pool_mode = transaction\n{variant}\n{untracked}"), false));
    }
    if PgBouncer::tracks_statements() {
        setups.push(("pool_mode = transaction\nmax_prepared_statements = 200".into(), true));
    }
    for (settings, is_safe) in setups {
        println!("{settings:?}");
        let pooler = PgBouncer::start(&server, &settings).await;
        for query in
            ["", "", "?statement-cache-capacity=0"].iter().take(if is_safe { 1 } else { 3 })
        {
            let pool = PgPool::connect_lazy(&format!("{}{query}", pooler.url())).unwrap();
            match PgStore::open(pool.clone()).await {
                Ok(store) if is_safe => {
                    let write = async |open: &mut hookward_sqlx::PgTransaction| {
                        PgStore::execute(open, WRITE).await.unwrap()
                    };
                    check_inbox_store(store, write, async || direct.effects().await as u64).await;
                    let setting: String =
                        sqlx::query_scalar("SHOW enable_seqscan").fetch_one(&pool).await.unwrap();
                    assert_eq!(setting, "on", "the store's settings reach no other client");
                }
                Err(error @ OpenError::UnsafePooler) if !is_safe => {
                    assert!(error.to_string().contains("session mode"))
                }
                other => panic!("{settings:?}: {other:?}"),
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn stricter_isolation_changes_nothing_and_handlers_keep_it() {
    let case = async |level: &'static str| {
        let server = Postgres::start();
        let setting = format!("ALTER ROLE test SET default_transaction_isolation = '{level}'");
        Pool::Postgres(server.pool().await).execute(setting.leak()).await;
        let database = database_at(&server.url(), &server).await;
        let handler = move |delivery: Delivery, mut transaction: Transaction<PgStore>| async move {
            let show =
                sqlx::query_scalar::<_, String>("SELECT current_setting('transaction_isolation')");
            assert_eq!(show.fetch_one(transaction.connection().await?).await?, level);
            PgStore::write(&mut transaction).await;
            if delivery.id() == Some("long") {
                sleep(SECOND * 7).await;
            }
            Ok(())
        };
        let inboxes = [(); 3].map(|()| Inbox::new(database.store.clone(), "test"));
        let _workers = inboxes.clone().map(|inbox| start(Worker::transactional(inbox, handler)));
        database.deliver("long").await;
        let repeats = (0..900).zip(inboxes.iter().cycle()).map(async |(index, inbox)| {
            sleep(Duration::from_millis(index / 3 * 3)).await;
            let signed = database.sender.request("{}").id(&(index / 3).to_string()).sign();
            crate::deliver(&database.receiver, inbox, &signed).await
        });
        assert_eq!(join_all(repeats).await, [200; 900]);
        database.until("long", State::Done).await;
        let first_time =
            "SELECT count(*) FROM hookward_inbox WHERE state = 'done' AND attempts = 1";
        assert_eq!(
            (database.pool.number(first_time).await, database.effects().await),
            (301, 301),
            "{level}"
        );
    };
    tokio::join!(case("repeatable read"), case("serializable"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn an_error_that_the_encoding_cannot_hold_is_still_recorded() {
    let server = Postgres::start();
    Pool::Postgres(server.pool().await)
        .execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
        .await;
    let pool = PgPool::connect(&format!("postgres://test@{}/latin", server.address)).await.unwrap();
    let database =
        Database::set_up(PgStore::open(pool.clone()).await.unwrap(), Pool::Postgres(pool)).await;
    join_all((0..8).map(async |id| database.deliver(&id.to_string()).await)).await;
    let handler = async |delivery: Delivery| {
        if delivery.id() == Some("3") { Err("failed: …".into()) } else { Ok(()) }
    };
    Worker::new(database.inbox.clone(), handler).max_attempts(1).run_until_idle().await.unwrap();
    assert_eq!(database.entry("3").await.last_error.unwrap(), r"failed: \u{2026}");
    assert_eq!(database.store.count(None, State::Done).await.unwrap(), 7);
}

/// Counts rows and index entries read, which unlike time does not depend on the machine.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn a_burst_into_a_table_that_was_analysed_empty_reads_few_rows() {
    const BURST: i64 = 3000;
    let server = Postgres::start();
    let Database { store, pool, sender, .. } = database_at(&server.url(), &server).await;
    let inbox = Inbox::new(store, "test").order_by("key");
    let deliver = async |index: i64| {
        let body =
            if index % 2 == 0 { "{}".to_owned() } else { format!(r#"{{"key":{}}}"#, index % 1000) };
        let tenant = (index % 5).to_string();
        sender
            .request(body)
            .id(&(index % (BURST - 100)).to_string())
            .deliver(&inbox, Some(&tenant))
            .await;
    };
    pool.execute("VACUUM ANALYZE").await;
    for index in 0..20 {
        deliver(index).await;
        writing_worker(&inbox).run_until_idle().await.unwrap();
    }
    join_all((20..BURST).map(deliver)).await;
    writing_worker(&inbox).retention(Duration::ZERO).run_until_idle().await.unwrap();
    drop(inbox);

    let stat =
        "SELECT sum(n_tup_del)::bigint FROM pg_stat_user_tables WHERE relname = 'hookward_inbox'";
    eventually("the counts are in", async || pool.number(stat).await == BURST - 100).await;
    sleep(SECOND).await;
    let read =
        "SELECT ((SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE relname LIKE 'hookward%')
        + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes))::bigint";
    let per_delivery = pool.number(read).await / BURST;
    println!("{per_delivery} rows and index entries read for each delivery");
    assert!((5..100).contains(&per_delivery), "{per_delivery}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn the_pools_after_connect_applies_and_inboxes_share_one_listener() {
    let server = Postgres::start();
    let operator = Pool::Postgres(server.pool().await);
    operator.execute("CREATE SCHEMA own").await;
    let options = PgPoolOptions::new().after_connect(|connection, _| {
        Box::pin(async {
            sqlx::Executor::execute(connection, "SET search_path = own").await.map(drop)
        })
    });
    let pool = options.connect(&server.url()).await.unwrap();
    let database =
        Database::set_up(PgStore::open(pool.clone()).await.unwrap(), Pool::Postgres(pool)).await;
    let others =
        ["second", "third"].map(|name| writing_worker(&Inbox::new(database.store.clone(), name)));
    let _worker = start(others.into_iter().fold(writing_worker(&database.inbox), Worker::and));
    database.deliver("A").await;
    database.until("A", State::Done).await;
    assert_eq!(operator.number("SELECT count(*) FROM own.effects, own.hookward_inbox").await, 1);
    sleep(SECOND).await;
    assert_eq!(
        operator.number("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'").await,
        1
    );
}
