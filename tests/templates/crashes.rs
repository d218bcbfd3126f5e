//! Kills and freezes replicas, and drops their traffic, at seeded random moments under load.
//! `HOOKWARD_FAULTS` sets how many; the default is 8.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use hookward::{
    inbox::{Filter, InboxAdmin, State},
    testing::doquill,
};
use hookward_sqlx::{PgStore, SqliteStore};
use hookward_tests::{
    client::Client,
    eventually,
    programs::{Template, doquill_sender},
    relay::Relay,
    servers::Postgres,
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::DOQUILL;

const MS: Duration = Duration::from_millis(1);

/// Faults are injected into the database and into every replica but the last.
struct Load {
    replicas: Vec<SocketAddr>,
    is_over: AtomicBool,
    /// Odd while the database is down or replicas are still reconnecting, and even otherwise.
    outages: AtomicU32,
    healthy_replies: AtomicU32,
}

/// Retries each event until it is acknowledged, and sends one in four again after that. Each
/// sender's events share a `job_id`, which the `replica` program orders by.
async fn send(name: u64, load: Arc<Load>) -> Vec<String> {
    let (sender, mut random) = (doquill_sender(), fastrand::Rng::with_seed(name));
    let mut acknowledged = Vec::new();
    while !load.is_over.load(Relaxed) {
        let mut body: serde_json::Value =
            serde_json::from_str(&doquill::render_succeeded()).unwrap();
        body["data"]["job_id"] = name.to_string().into();
        let id = format!("{name}-{}", acknowledged.len());
        for _ in 0..if random.u8(..4) == 0 { 2 } else { 1 } {
            loop {
                let (index, outages) =
                    (random.usize(..load.replicas.len()), load.outages.load(Relaxed));
                let is_healthy = index + 1 == load.replicas.len();
                let request = sender.request(body.to_string()).id(&id).sign().to_http(DOQUILL);
                let client_timeout = MS * if is_healthy { 60_000 } else { 150 };
                let answer =
                    timeout(client_timeout, Client::new(load.replicas[index]).send(request)).await;
                let status = answer.ok().and_then(Result::ok).map(|answer| answer.status);
                if is_healthy && outages % 2 == 0 && outages == load.outages.load(Relaxed) {
                    assert_eq!(status, Some(200), "the healthy replica's answer");
                    load.healthy_replies.fetch_add(1, Relaxed);
                }
                match status {
                    Some(200) => break,
                    Some(503) | None => sleep(MS * 10).await,
                    Some(status) => panic!("answered {status}"),
                }
            }
        }
        acknowledged.push(id);
        sleep(MS * random.u32(..80)).await;
    }
    acknowledged
}

/// Returns the ids that were acknowledged. Some freezes outlast the `replica` program's lease.
async fn inject_faults_under_load(
    replicas: &mut [Template],
    postgres: Option<(&Postgres, &Relay)>,
) -> Vec<String> {
    let faults: u32 = std::env::var("HOOKWARD_FAULTS").map_or(8, |faults| faults.parse().unwrap());
    let load = Arc::new(Load {
        replicas: replicas.iter().map(|replica| replica.address).collect(),
        is_over: AtomicBool::new(false),
        outages: AtomicU32::new(0),
        healthy_replies: AtomicU32::new(0),
    });
    let senders: JoinSet<_> = (0..16).map(|name| send(name, load.clone())).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for fault in 0..faults {
        sleep(MS * random.u32(20..600)).await;
        let victim = &mut replicas[random.usize(..replicas.len() - 1)];
        match (fault % 10, postgres) {
            (4, Some((server, _))) => {
                load.outages.fetch_add(1, Relaxed);
                server.crash();
                server.resume();
                sleep(MS * 500).await;
                load.outages.fetch_add(1, Relaxed);
            }
            (2 | 7, Some((_, relay))) => relay.silence_open_connections(),
            (1 | 5 | 8, _) => {
                victim.signal("STOP");
                sleep(MS * random.u32(100..3000)).await;
                victim.signal("CONT");
            }
            _ => victim.kill_and_restart(),
        }
    }
    load.is_over.store(true, Relaxed);
    let acknowledged = timeout(MS * 120_000, senders.join_all()).await.unwrap().concat();
    println!(
        "the healthy replica answered {} requests, all with 200",
        load.healthy_replies.load(Relaxed)
    );
    acknowledged
}

async fn drained(store: &impl InboxAdmin, acknowledged: usize) {
    eventually("the inbox drains", async || {
        store.count(None, State::Done).await.unwrap() >= acknowledged as u64
    })
    .await;
    let entries = store.list(&Filter { limit: u32::MAX, ..Filter::default() }).await.unwrap();
    let interrupted = entries.iter().filter(|entry| entry.last_error.is_some()).count();
    println!("{acknowledged} events acknowledged, {interrupted} of them interrupted in a worker");
}

/// `rows` are in order of insertion. A sender waits for each acknowledgement, so its events
/// arrive in order.
fn assert_exactly_once(mut acknowledged: Vec<String>, mut rows: Vec<String>, is_ordered: bool) {
    let mut next = HashMap::<&str, u32>::new();
    for (sender, index) in
        rows.iter().filter(|_| is_ordered).map(|row| row.split_once('-').unwrap())
    {
        let expected = next.entry(sender).or_default();
        assert_eq!(index, expected.to_string(), "the order of sender {sender}");
        *expected += 1;
    }
    acknowledged.sort();
    rows.sort();
    assert!(
        !rows.is_empty() && acknowledged == rows,
        "{} acknowledged, {} rows",
        acknowledged.len(),
        rows.len()
    );
}

/// Only the `replica` program uses order keys and reads `LEASE_MS`. The templates do neither.
async fn replicas(program: &str, urls: [&str; 3]) -> Vec<Template> {
    let mut replicas = Vec::new();
    for url in urls {
        replicas
            .push(Template::start(program, &[("DATABASE_URL", url), ("LEASE_MS", "2000")]).await);
    }
    replicas
}

async fn on_sqlite(program: &str) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}/inbox.db", folder.path().display());
    let store = SqliteStore::open_with(url.parse().unwrap()).await.unwrap();
    sqlx::query("CREATE TABLE renders (event_id TEXT)").execute(store.pool()).await.unwrap();
    let mut replicas = replicas(program, [&url; 3]).await;
    let acknowledged = inject_faults_under_load(&mut replicas, None).await;
    drained(&store, acknowledged.len()).await;
    let rows = sqlx::query_scalar("SELECT event_id FROM renders ORDER BY rowid")
        .fetch_all(store.pool())
        .await;
    assert_exactly_once(acknowledged, rows.unwrap(), program == "replica");
}

async fn on_postgres(program: &str) {
    let server = Postgres::start();
    sqlx::query("CREATE TABLE renders (event_id text, place serial)")
        .execute(&server.pool().await)
        .await
        .unwrap();
    let relay = Relay::to(server.address).await;
    let relayed = format!("postgres://test@{}/postgres", relay.address);
    let mut replicas = replicas(program, [&relayed, &relayed, &server.url()]).await;
    let acknowledged = inject_faults_under_load(&mut replicas, Some((&server, &relay))).await;
    let pool = server.pool().await;
    drained(&PgStore::attach(pool.clone()).await.unwrap(), acknowledged.len()).await;
    let rows =
        sqlx::query_scalar("SELECT event_id FROM renders ORDER BY place").fetch_all(&pool).await;
    assert_exactly_once(acknowledged, rows.unwrap(), program == "replica");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sqlite_template_loses_nothing_and_doubles_nothing() {
    on_sqlite("sqlite-inbox").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn ordered_keys_stay_in_order_on_sqlite() {
    on_sqlite("replica").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn the_postgres_template_loses_nothing_and_doubles_nothing() {
    on_postgres("postgres-inbox").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn ordered_keys_stay_in_order_on_postgres() {
    on_postgres("replica").await;
}
