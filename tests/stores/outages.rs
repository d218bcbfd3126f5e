//! A store that is down or hangs gives 503, and service resumes by itself.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use axum::{Router, body::Body, routing::post};
use hookward::{
    Provider,
    dedupe::DedupeStore,
    inbox::{Inbox, InboxAdmin, State, Worker},
    testing::{Sender, doquill},
};
use hookward_axum::{WebhookEvent, WebhookLayer};
use hookward_sqlx::PgStore;
use hookward_tests::{eventually, pair, relay::Relay, servers::Postgres};
use tower::ServiceExt;

use crate::deliver;

pub struct Inline {
    app: Router,
    sender: Sender,
    pub runs: Arc<AtomicU32>,
}

impl Inline {
    pub fn new(
        store: impl DedupeStore,
        during_handler: impl Fn() + Clone + Send + Sync + 'static,
    ) -> Self {
        let (sender, builder) = pair(Provider::doquill());
        let runs = Arc::new(AtomicU32::new(0));
        let counted = runs.clone();
        let handler = move |_: WebhookEvent| async move {
            counted.fetch_add(1, SeqCst);
            during_handler();
        };
        let app = Router::new()
            .route("/", post(handler))
            .layer(WebhookLayer::new(builder.dedupe(store, "test").build().unwrap()));
        Self { app, sender, runs }
    }

    pub async fn send(&self, id: &str) -> u16 {
        let request = self.sender.request(doquill::ping()).id(id).sign().to_http::<Body>("/");
        self.app.clone().oneshot(request).await.unwrap().status().as_u16()
    }

    pub async fn survives(&self, id: &str, fail: impl FnOnce(), recover: impl AsyncFnOnce()) {
        let runs = self.runs.load(SeqCst);
        fail();
        assert_eq!((self.send(id).await, self.runs.load(SeqCst)), (503, runs));
        recover().await;
        eventually("service resumes", async || self.send(id).await == 200).await;
        assert_eq!((self.send(id).await, self.runs.load(SeqCst)), (200, runs + 1));
    }

    pub async fn survives_a_hang(&self, relay: &Relay) {
        assert_eq!(self.send("before").await, 200);
        self.survives(
            "hang",
            || _ = relay.frozen.send_replace(true),
            async || _ = relay.frozen.send_replace(false),
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn postgres_dedupe() {
    let server = Postgres::start();
    let relay = Relay::to(server.address).await;
    let pool = sqlx::PgPool::connect(&format!("postgres://test@{}/postgres", relay.address))
        .await
        .unwrap();
    let inline = Inline::new(PgStore::open(pool).await.unwrap(), || {});
    inline.survives_a_hang(&relay).await;
    inline.survives("down", || server.crash(), async || server.resume()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn postgres_inbox_and_its_worker() {
    let server = Postgres::start();
    let store = PgStore::open(server.pool().await).await.unwrap();
    let (inbox, (sender, builder)) = (Inbox::new(store.clone(), "test"), pair(Provider::doquill()));
    let (receiver, signed) = (builder.build().unwrap(), sender.request(doquill::ping()).sign());
    tokio::spawn(
        Worker::new(inbox.clone(), async |_: WebhookEvent| Ok(()))
            .run_until(std::future::pending()),
    );

    server.crash();
    assert_eq!(deliver(&receiver, &inbox, &signed).await, 503);
    server.resume();
    eventually("service resumes", async || deliver(&receiver, &inbox, &signed).await == 200).await;
    eventually("the worker resumes", async || store.count(None, State::Done).await.unwrap() == 1)
        .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn what_postgres_acknowledged_survives_its_crash_though_sessions_commit_asynchronously() {
    let server = Postgres::start();
    let pool = server.pool().await;
    let store = PgStore::open(pool.clone()).await.unwrap();
    for setting in
        ["ALTER SYSTEM SET synchronous_commit = off", "ALTER SYSTEM SET wal_writer_delay = '10s'"]
    {
        sqlx::raw_sql(setting).execute(&pool).await.unwrap();
    }
    server.crash();
    server.resume();

    let (inbox, (sender, builder)) = (Inbox::new(store.clone(), "test"), pair(Provider::doquill()));
    let receiver = builder.build().unwrap();
    for _ in 0..5 {
        assert_eq!(deliver(&receiver, &inbox, &sender.request("{}").sign()).await, 200);
    }
    server.crash();
    server.resume();
    assert_eq!(store.count(None, State::Pending).await.unwrap(), 5);
}
