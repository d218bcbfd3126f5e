//! Ten minutes of steady load on Postgres with pruning on: once alone, and at the same time on a
//! second server where another session keeps a transaction open, so that vacuum can remove nothing.

use std::time::{Duration, Instant};

use axum::{Router, routing::post_service};
use hookward::{
    WebhookEvent,
    inbox::{Inbox, Transaction, Worker},
};
use hookward_axum::store_in;
use hookward_bench::{
    inputs::{render_succeeded, signed},
    load::send_good,
    payloads::Source,
    servers::Postgres,
    table,
};
use hookward_sqlx::PgStore;

use crate::database::Database;

const PER_SECOND: usize = 1000;
const RETENTION: Duration = Duration::from_secs(60);

pub async fn run() {
    let (alone, beside) = tokio::join!(minutes(false), minutes(true));
    table(
        "Offered 1,000 events a second, kept for a minute",
        "Minute | Committed per second | Tables, MB | With a transaction open: per second | Tables, MB",
    );
    for (minute, (alone, beside)) in alone.iter().zip(beside).enumerate() {
        println!("| {} | {alone} | {beside} |", minute + 1);
    }
}

async fn minutes(keeps_a_transaction_open: bool) -> Vec<String> {
    let server = Postgres::start();
    let (database, pool) = (Database::at(&server.url()), server.pool().await);
    database.execute("CREATE TABLE renders (event_id text)").await;
    let inbox = Inbox::new(PgStore::open(pool.clone()).await.unwrap(), "steady");
    let handler = async |batch: Vec<WebhookEvent>, mut transaction: Transaction<PgStore>| {
        let ids = Vec::from_iter(batch.iter().map(|webhook| webhook.delivery.id()));
        sqlx::query("INSERT INTO renders SELECT unnest($1)")
            .bind(ids)
            .execute(transaction.connection().await?)
            .await?;
        Ok(())
    };
    let worker = Worker::batched(inbox.clone(), handler).retention(RETENTION);
    let worker = tokio::spawn(worker.run_until(std::future::pending()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = Router::new().route("/", post_service(store_in(Source::Doquill.receiver(), inbox)));
    tokio::spawn(hookward_axum::serve(listener, app, std::future::pending()));

    let mut other_session = pool.begin().await.unwrap();
    if keeps_a_transaction_open {
        sqlx::query("SELECT txid_current()").execute(&mut *other_session).await.unwrap();
    }
    let (body, mut ticks) = (render_succeeded(), tokio::time::interval(Duration::from_millis(200)));
    let (mut rows, mut committed) = (Vec::new(), 0);
    for _ in 0..10 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(60) {
            ticks.tick().await;
            send_good(address, "/", 32, &signed(&body, PER_SECOND / 5)).await;
        }
        let before = std::mem::replace(
            &mut committed,
            database.number("SELECT count(*) FROM renders").await,
        );
        let size = "SELECT pg_total_relation_size('hookward_inbox') + pg_total_relation_size('hookward_records')";
        let rate = (committed - before) as f64 / start.elapsed().as_secs_f64();
        rows.push(format!("{rate:.0} | {}", database.number(size).await / 1_000_000));
    }
    worker.abort();
    rows
}
