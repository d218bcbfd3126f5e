//! SIGKILL at seeded random moments, under load from senders that retry.
//! `HOOKWARD_KILLS` sets how many; the default is 8.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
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
    servers::Postgres,
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::DOQUILL;

const ROWS: &str = "SELECT event_id FROM renders";

/// Retries each event until it is acknowledged, and sends one in four again after that.
async fn send(name: u64, replicas: Vec<SocketAddr>, stop: Arc<AtomicBool>) -> Vec<String> {
    let (sender, mut random) = (doquill_sender(), fastrand::Rng::with_seed(name));
    let mut acknowledged = Vec::new();
    while !stop.load(Relaxed) {
        let (id, body) = (format!("{name}-{}", acknowledged.len()), doquill::render_succeeded());
        for _ in 0..if random.u8(..4) == 0 { 2 } else { 1 } {
            loop {
                let client = Client::new(replicas[random.usize(..replicas.len())]);
                let request = sender.request(body.clone()).id(&id).sign().to_http(DOQUILL);
                match client.send(request).await.map(|answer| answer.status).ok() {
                    Some(200) => break,
                    Some(503) | None => sleep(Duration::from_millis(10)).await,
                    Some(status) => panic!("answered {status}"),
                }
            }
        }
        acknowledged.push(id);
        sleep(Duration::from_millis(random.u64(..40))).await;
    }
    acknowledged
}

/// Returns the ids that were acknowledged.
async fn survive(replicas: &mut [Template], restart_database: impl Fn()) -> Vec<String> {
    let kills: u32 = std::env::var("HOOKWARD_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let (stop, mut random) = (Arc::new(AtomicBool::new(false)), fastrand::Rng::with_seed(1));
    let addresses: Vec<_> = replicas.iter().map(|replica| replica.address).collect();
    let senders: JoinSet<_> =
        (0..16).map(|name| send(name, addresses.clone(), stop.clone())).collect();
    for kill in 0..kills {
        sleep(Duration::from_millis(random.u64(20..600))).await;
        if kill % 10 == 4 {
            restart_database();
            sleep(Duration::from_millis(500)).await;
        }
        replicas[random.usize(..replicas.len())].kill_and_restart();
    }
    stop.store(true, Relaxed);
    timeout(Duration::from_secs(120), senders.join_all()).await.unwrap().concat()
}

async fn drained(store: &impl InboxAdmin, acknowledged: usize) {
    eventually("the inbox drains", async || {
        store.count(None, State::Done).await.unwrap() >= acknowledged as u64
    })
    .await;
    let entries = store.list(&Filter { limit: u32::MAX, ..Filter::default() }).await.unwrap();
    let interrupted = entries.iter().filter(|entry| entry.attempts > 1).count();
    println!("{acknowledged} events acknowledged, {interrupted} of them interrupted in a worker");
}

fn assert_exactly_once(mut acknowledged: Vec<String>, mut rows: Vec<String>) {
    acknowledged.sort();
    rows.sort();
    assert!(
        !rows.is_empty() && acknowledged == rows,
        "{} acknowledged, {} rows",
        acknowledged.len(),
        rows.len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_loses_nothing_and_doubles_nothing() {
    let mut replicas = [Template::start("sqlite-inbox", &[]).await];
    let acknowledged = survive(&mut replicas, || {}).await;
    // Opened only now, so that each restart had to recover the file by itself.
    let store = SqliteStore::open(replicas[0].folder.path().join("webhooks.db")).await.unwrap();
    drained(&store, acknowledged.len()).await;
    assert_exactly_once(
        acknowledged,
        sqlx::query_scalar(ROWS).fetch_all(store.pool()).await.unwrap(),
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn two_postgres_replicas_lose_nothing_and_double_nothing_though_it_crashes_too() {
    let server = Postgres::start();
    let variables = [("DATABASE_URL", &*server.url())];
    let mut replicas = [
        Template::start("postgres-inbox", &variables).await,
        Template::start("postgres-inbox", &variables).await,
    ];
    let acknowledged = survive(&mut replicas, || {
        server.crash();
        server.resume();
    })
    .await;
    let pool = server.pool().await;
    drained(&PgStore::attach(pool.clone()).await.unwrap(), acknowledged.len()).await;
    assert_exactly_once(acknowledged, sqlx::query_scalar(ROWS).fetch_all(&pool).await.unwrap());
}
