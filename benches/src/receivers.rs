//! The programs that the end-to-end benchmark times beside the templates. Like those, each adds a
//! row to `renders` and prints a line for every event.

use std::sync::Arc;

use axum::{
    Router,
    http::HeaderMap,
    routing::{MethodRouter, post, post_service},
};
use bytes::Bytes;
use hookward::{
    Delivery, Provider, Secret, Verifier, WebhookEvent,
    doquill::Event,
    inbox::{HandlerError, Inbox, InboxStore, Transaction, Worker},
};
use hookward_axum::store_in;
use hookward_bench::{inputs::SECRET, payloads::Source, stacks::PATH};
use hookward_sqlx::{PgStore, SqliteStore};
use sqlx::{postgres::PgPoolOptions, query, sqlite::SqlitePoolOptions};

use crate::database::{Database, Pool, sqlite_options};

const RENDER: &str = "INSERT INTO renders VALUES ($1)";
const EVENT: &str = "INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING";

pub async fn serve(kind: &str) {
    let database = Database::at(&std::env::var("DATABASE_URL").unwrap());
    let route = match (kind, &database.pool) {
        ("inbox", Pool::Sqlite(_)) => {
            let store = SqliteStore::open_with(database.url.parse().unwrap()).await.unwrap();
            with_worker(store, |inbox| Worker::batched(inbox, batch_on_sqlite))
        }
        ("inbox", Pool::Postgres(pool)) => {
            let store = PgStore::open(pool.clone()).await.unwrap();
            with_worker(store, |inbox| Worker::transactional(inbox, one_on_postgres))
        }
        (kind, _) => by_hand(&database, kind),
    };
    let listener =
        tokio::net::TcpListener::bind(std::env::var("LISTEN_ADDR").unwrap()).await.unwrap();
    hookward_axum::serve(listener, Router::new().route(PATH, route), std::future::pending()).await;
}

/// The peer's table. Like Hookward's, it compresses with LZ4 on Postgres.
pub async fn create_events(database: &Database) {
    let body = database.pick("blob", "bytea COMPRESSION lz4");
    database.execute(&format!("CREATE TABLE events (id text PRIMARY KEY, body {body})")).await;
}

fn with_worker<S: InboxStore>(store: S, worker: impl Fn(Inbox<S>) -> Worker<S>) -> MethodRouter {
    let inbox = Inbox::new(store, "doquill");
    tokio::spawn(worker(inbox.clone()).run_until(std::future::pending()));
    post_service(store_in(Source::Doquill.receiver(), inbox))
}

fn render_id(webhook: &WebhookEvent) -> &str {
    let Event::RenderSucceeded(render) = &webhook.event else { panic!("only renders are sent") };
    &render.id
}

fn print_handled(WebhookEvent { event, delivery }: &WebhookEvent) {
    let line = format!(
        "handled {} {}",
        delivery.id().unwrap().escape_debug(),
        event.event_type().escape_debug()
    );
    println!("{line}");
}

async fn one_on_postgres(
    webhook: WebhookEvent,
    mut transaction: Transaction<PgStore>,
) -> Result<(), HandlerError> {
    query(RENDER).bind(render_id(&webhook)).execute(transaction.connection().await?).await?;
    print_handled(&webhook);
    Ok(())
}

async fn batch_on_sqlite(
    batch: Vec<WebhookEvent>,
    mut transaction: Transaction<SqliteStore>,
) -> Result<(), HandlerError> {
    let ids = serde_json::to_string(&Vec::from_iter(batch.iter().map(render_id)))?;
    let insert = query("INSERT INTO renders SELECT value FROM json_each($1)").bind(ids);
    insert.execute(transaction.connection().await?).await?;
    batch.iter().for_each(print_handled);
    Ok(())
}

/// `one-trip` sends the whole transaction as one query. `usual` uses sqlx's `begin` and `commit`.
/// `one-insert` only stores the event.
fn by_hand(database: &Database, kind: &str) -> MethodRouter {
    macro_rules! handler {
        ($pool:expr, $one_trip:literal) => {{
            let verifier =
                Arc::new(Verifier::new(Provider::doquill(), [Secret::new(SECRET)]).unwrap());
            let (pool, kind) = ($pool, Arc::<str>::from(kind));
            post(move |headers: HeaderMap, body: Bytes| async move {
                let delivery: Delivery = verifier.verify(&headers, body).unwrap();
                let event = |sql| query(sql).bind(delivery.id()).bind(&delivery.body()[..]);
                if &*kind == "one-insert" {
                    event(EVENT).execute(&pool).await.unwrap();
                    return;
                }
                let webhook = delivery.parse().unwrap();
                if &*kind == "one-trip" {
                    event($one_trip).bind(render_id(&webhook)).execute(&pool).await.unwrap();
                } else {
                    let mut transaction = pool.begin().await.unwrap();
                    if event(EVENT).execute(&mut *transaction).await.unwrap().rows_affected() == 1 {
                        query(RENDER)
                            .bind(render_id(&webhook))
                            .execute(&mut *transaction)
                            .await
                            .unwrap();
                    }
                    transaction.commit().await.unwrap();
                }
                print_handled(&webhook);
            })
        }};
    }
    match database.pool {
        // One connection is fastest for SQLite, whose writers otherwise sleep on its lock.
        Pool::Sqlite(_) => handler!(
            SqlitePoolOptions::new()
                .max_connections(1)
                .test_before_acquire(false)
                .connect_lazy_with(sqlite_options(&database.url)),
            "BEGIN IMMEDIATE; INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING;
            INSERT INTO renders SELECT $3 WHERE changes() = 1; COMMIT"
        ),
        Pool::Postgres(_) => handler!(
            PgPoolOptions::new()
                .max_connections(32)
                .test_before_acquire(false)
                .connect_lazy(&database.url)
                .unwrap(),
            "WITH new AS (INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id)
            INSERT INTO renders SELECT $3 FROM new"
        ),
    }
}
