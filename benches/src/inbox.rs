//! Accepting deliveries, and how the inbox keeps up as it grows.

use std::time::{Duration, Instant};

use axum::{
    Router,
    http::HeaderMap,
    routing::{post, post_service},
};
use bytes::Bytes;
use hookward::{
    Delivery, Provider, Secret, Verifier,
    dedupe::{Key, Token},
    inbox::{Change, Inbox, InboxStore, Record, State, Worker},
};
use hookward_axum::store_in;
use hookward_bench::{
    inputs::{SECRET, Shape, body, receiver, signed, uuid},
    load::send_good,
    micros, percentile,
    servers::Postgres,
    stacks::block_on,
    table,
};
use hookward_sqlx::{PgStore, SqliteStore};
use sqlx::{
    postgres::PgPoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::runtime::Runtime;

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

pub async fn fill(store: &impl InboxStore, count: usize) {
    let record = Record {
        provider: "doquill".into(),
        tenant: None,
        id: None,
        event_type: Some("render.succeeded".into()),
        secret_name: "secret 1".into(),
        data_path: "data".into(),
        headers: "{}".into(),
        body: body(Shape::Compact, 400),
    };
    for _ in 0..count / 500 {
        let row = |id: String| {
            (Some(Key::new("bench", None, &id)), Record { id: Some(id), ..record.clone() })
        };
        store.insert("bench", &Vec::from_iter((0..500).map(|_| row(uuid())))).await.unwrap();
    }
}

/// A handler that verifies, and makes one insert.
macro_rules! one_insert {
    ($pool:expr, $bytes:literal) => {{
        let pool = $pool;
        sqlx::query(concat!("CREATE TABLE events (id text PRIMARY KEY, body ", $bytes, ")"))
            .execute(&pool)
            .await
            .unwrap();
        let verifier =
            std::sync::Arc::new(Verifier::new(Provider::doquill(), [Secret::new(SECRET)]).unwrap());
        post(move |headers: HeaderMap, body: Bytes| async move {
            let delivery = verifier.verify(&headers, body).unwrap();
            let insert = sqlx::query("INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING");
            insert.bind(delivery.id()).bind(&delivery.body()[..]).execute(&pool).await.unwrap();
        })
    }};
}

async fn serve(app: Router) -> std::net::SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(hookward_axum::serve(listener, app, std::future::pending()));
    address
}

fn inbox_route(store: &impl InboxStore) -> Router {
    Router::new()
        .route("/inbox", post_service(store_in(receiver(), Inbox::new(store.clone(), "bench"))))
}

pub fn accept() {
    let (runtime, folder, postgres) = (Runtime::new().unwrap(), folder(), Postgres::start());
    let (sqlite, pg, addresses) = runtime.block_on(async {
        let sqlite = SqliteStore::open(folder.path().join("inbox.db")).await.unwrap();
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("plain.db"))
            .create_if_missing(true);
        let options =
            options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        // One connection is fastest for SQLite, whose writers otherwise sleep on its lock.
        let plain = SqlitePoolOptions::new()
            .max_connections(1)
            .test_before_acquire(false)
            .connect_lazy_with(options);
        let pool = PgPoolOptions::new()
            .max_connections(32)
            .test_before_acquire(false)
            .connect_lazy(&postgres.url())
            .unwrap();
        let pg = PgStore::open(pool.clone()).await.unwrap();
        let apps = [
            inbox_route(&sqlite).route("/insert", one_insert!(plain, "blob")),
            inbox_route(&pg).route("/insert", one_insert!(pool, "bytea")),
        ];
        (sqlite, pg, futures_util::future::join_all(apps.map(serve)).await)
    });

    table(
        "Acknowledgements over HTTP, against one insert per request",
        "Store | Body | Per second, 64 connections | One insert | Ratio | Lone request | One insert | Difference",
    );
    for (name, address) in ["SQLite", "Postgres"].into_iter().zip(&addresses) {
        for size in [400, 4000] {
            let body = body(Shape::Compact, size);
            let (mut rates, mut lone) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
            block_on(async {
                for index in [0, 1].repeat(7) {
                    let path = ["/inbox", "/insert"][index];
                    rates[index]
                        .push(send_good(*address, path, 64, &signed(&body, 6000)).await.per_second);
                }
                for index in [0, 1].repeat(30) {
                    let path = ["/inbox", "/insert"][index];
                    lone[index]
                        .extend(send_good(*address, path, 1, &signed(&body, 100)).await.latencies);
                }
            });
            let [[ours, peer], [our_lone, peer_lone]] =
                [rates, lone].map(|pair| pair.map(|mut values| percentile(&mut values, 0.5)));
            let (ratio, difference) = (ours / peer, (our_lone / peer_lone - 1.0) * 100.0);
            println!(
                "| {name} | {size} B | {ours:.0} | {peer:.0} | {ratio:.1}x | {our_lone:.0} µs | {peer_lone:.0} µs | {difference:+.0}% |"
            );
        }
    }

    // Until the load above is written out, any sync on this disk can stall for 200 ms.
    hookward_bench::servers::run(&mut std::process::Command::new("sync"));
    table("A lone request after 120 ms of quiet", "Store | Hookward | One insert | Difference");
    for (name, address) in ["SQLite", "Postgres"].into_iter().zip(addresses) {
        block_on(after_quiet(name, address));
    }

    table(
        "From sending to the handler of an idle worker that shares only the database",
        "Store | Median | Longest of 100",
    );
    runtime.block_on(pick_up("SQLite", sqlite));
    runtime.block_on(pick_up("Postgres", pg));
}

async fn after_quiet(name: &str, address: std::net::SocketAddr) {
    let mut latencies = [Vec::new(), Vec::new()];
    for (index, request) in [0, 1].into_iter().cycle().zip(signed(&body(Shape::Compact, 400), 400))
    {
        tokio::time::sleep(Duration::from_millis(120)).await;
        let report = send_good(address, ["/inbox", "/insert"][index], 1, &[request]).await;
        latencies[index].extend(report.latencies);
    }
    let [ours, peer] = latencies.map(|mut values| percentile(&mut values, 0.5));
    println!("| {name} | {ours:.0} µs | {peer:.0} µs | {:+.0}% |", (ours / peer - 1.0) * 100.0);
}

async fn pick_up(name: &str, store: impl InboxStore) {
    let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
    let handler =
        move |_: Delivery| std::future::ready(started.send(Instant::now()).map_err(Into::into));
    let worker = tokio::spawn(
        Worker::new(Inbox::new(store.clone(), "idle"), handler).run_until(std::future::pending()),
    );
    let address = serve(
        Router::new().route("/", post_service(store_in(receiver(), Inbox::new(store, "idle")))),
    )
    .await;
    let mut waits = Vec::new();
    for request in signed(&body(Shape::Compact, 400), 100) {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(30..60))).await;
        let sent = Instant::now();
        send_good(address, "/", 1, &[request]).await;
        waits.push(micros(starts.recv().await.unwrap() - sent) / 1e3);
    }
    worker.abort();
    println!(
        "| {name} | {:.1} ms | {:.1} ms |",
        percentile(&mut waits, 0.5),
        percentile(&mut waits, 1.0)
    );
}

/// Claims and completes all that is pending, and returns how many a second.
async fn complete_all(store: &impl InboxStore, batch: u32) -> f64 {
    let (start, mut count) = (Instant::now(), 0);
    loop {
        let claimed = store.claim("bench", Token(1), Duration::from_secs(60), batch).await.unwrap();
        if claimed.is_empty() {
            return count as f64 / start.elapsed().as_secs_f64();
        }
        let done = |&(attempt, _): &_| Change {
            attempt,
            state: State::Done,
            delay: Duration::ZERO,
            error: None,
            refund: false,
        };
        count += store.apply(&Vec::from_iter(claimed.iter().map(done))).await.unwrap().len();
    }
}

pub fn scale() {
    table(
        "With a million done rows, against 100,000",
        "Store | Accepted per second | Change | Claimed and completed per second | Change",
    );
    let (runtime, folder) = (Runtime::new().unwrap(), folder());
    let sqlite = ["small", "large"]
        .map(|name| runtime.block_on(SqliteStore::open(folder.path().join(name))).unwrap());
    compare("SQLite", &runtime, sqlite);
    let servers = [Postgres::start(), Postgres::start()];
    compare(
        "Postgres",
        &runtime,
        servers.each_ref().map(|server| {
            runtime.block_on(async { PgStore::open(server.pool().await).await.unwrap() })
        }),
    );
}

fn compare(name: &str, runtime: &Runtime, stores: [impl InboxStore; 2]) {
    for (store, rounds) in stores.iter().zip([10, 100]) {
        for _ in 0..rounds {
            runtime.block_on(fill(store, 10_000));
            runtime.block_on(complete_all(store, 1000));
        }
    }
    let addresses = stores.each_ref().map(|store| runtime.block_on(serve(inbox_route(store))));
    let (mut accepted, mut claimed) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for index in [0, 1].repeat(9) {
        accepted[index].push(
            block_on(send_good(
                addresses[index],
                "/inbox",
                64,
                &signed(&body(Shape::Compact, 400), 3000),
            ))
            .per_second,
        );
        claimed[index].push(runtime.block_on(complete_all(&stores[index], 64)));
    }
    let [accepted, claimed] = [accepted, claimed].map(|pair| {
        let [small, large] = pair.map(|mut rates| percentile(&mut rates, 0.5));
        format!("{large:.0} | {:+.0}%", (large / small - 1.0) * 100.0)
    });
    println!("| {name} | {accepted} | {claimed} |");
}
