use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use hookward::{
    ConfigError, Delivery, OrUnknown, Provider, Receiver, Tenant,
    doquill::Event,
    inbox::{HandlerError, Inbox, InboxStore, State, Transaction, Worker},
    testing::Sender,
};
use hookward_axum::WebhookEvent;
use hookward_sqlx::PgStore;
use hookward_tests::{eventually, servers::Postgres};
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    task::JoinHandle,
    time::sleep,
};

use crate::{Database, Pool, Store, deliver};

crate::on_both_databases!(
    a_worker_gets_the_event_that_an_inline_handler_would,
    failures_are_retried_until_dead_and_can_be_revived,
    the_wait_doubles_with_jitter,
    concurrency_is_bounded,
    a_long_handler_keeps_its_lease,
    a_transactions_writes_happen_exactly_once,
    a_lost_lease_rolls_the_transaction_back,
    shutdown_finishes_what_it_can_and_releases_the_rest,
    old_done_deliveries_are_pruned_and_dead_ones_kept,
);

pub const MS: Duration = Duration::from_millis(1);

/// Dropping the sender shuts the worker down.
pub fn start(
    worker: Worker<impl InboxStore>,
) -> (oneshot::Sender<()>, JoinHandle<Result<(), ConfigError>>) {
    let (stop, stopped) = oneshot::channel();
    (stop, tokio::spawn(worker.run_until(async { drop(stopped.await) })))
}

/// A handler that counts its calls, and blocks each until the test releases it.
#[derive(Clone)]
pub struct Gated(Arc<(AtomicU32, Semaphore)>);

impl Gated {
    pub fn new() -> Self {
        Self(Arc::new((AtomicU32::new(0), Semaphore::new(0))))
    }

    pub fn worker<S: Store>(&self, inbox: &Inbox<S>) -> Worker<S> {
        let gated = self.clone();
        Worker::transactional(inbox.clone(), move |_: Delivery, mut transaction| {
            let gated = gated.clone();
            async move {
                gated.pass().await;
                S::write(&mut transaction).await;
                Ok(())
            }
        })
    }

    pub async fn pass(&self) {
        self.0.0.fetch_add(1, SeqCst);
        self.0.1.acquire().await.unwrap().forget();
    }

    pub fn calls(&self) -> u32 {
        self.0.0.load(SeqCst)
    }

    pub async fn until_calls(&self, count: u32) {
        eventually("the handler is called", async || self.calls() >= count).await;
    }

    pub fn release(&self, count: usize) {
        self.0.1.add_permits(count);
    }
}

async fn a_worker_gets_the_event_that_an_inline_handler_would(database: Database<impl Store>) {
    #[derive(serde::Deserialize)]
    enum Shop {
        #[serde(rename = "orders/paid")]
        Paid { total: u32 },
    }
    let sender = Sender::random(Provider::shopify());
    let tenant = Tenant::new("north", [sender.secret().named("current")]);
    let receiver = Receiver::builder(Provider::shopify())
        .secret_lookup(move |_| std::future::ready(Ok(Some(tenant.clone()))));

    // The worker gets its own `Inbox`, as it would in another process.
    let (seen, mut events) = mpsc::unbounded_channel();
    let _worker = start(Worker::new(
        Inbox::new(database.store.clone(), "test"),
        move |webhook: WebhookEvent<OrUnknown<Shop>>| {
            std::future::ready(seen.send(webhook).map_err(|_| "closed".into()))
        },
    ));
    let signed = sender
        .request("total=5")
        .id("A")
        .event_type("orders/paid")
        .header("x-shopify-shop-domain", "shop.example")
        .sign();
    assert_eq!(deliver(&receiver.build().unwrap(), &database.inbox, &signed).await, 200);

    let WebhookEvent { event, delivery } = events.recv().await.unwrap();
    assert!(matches!(event, OrUnknown::Known(Shop::Paid { total: 5 })));
    assert_eq!(
        (delivery.provider(), delivery.id(), delivery.tenant()),
        ("shopify", Some("A"), Some("north"))
    );
    assert_eq!(
        (delivery.secret_name(), delivery.header("x-shopify-shop-domain")),
        ("current", Some("shop.example"))
    );
    assert_eq!(database.until("A", State::Done).await.attempts, 1);
}

async fn failures_are_retried_until_dead_and_can_be_revived(database: Database<impl Store>) {
    let failing = Worker::new(database.inbox.clone(), async |event: Event| {
        let Event::Ping(ping) = event else { return Ok(()) };
        match &*ping.id {
            "errs" => Err(format!("no\0{}", "!".repeat(5000)).into()),
            "panics" => std::panic::resume_unwind(Box::new("a bug")),
            "stalls" => std::future::pending().await,
            "permanent" => Err(HandlerError::permanent("never")),
            _ => Ok(()),
        }
    });
    let (stop, task) = start(failing.max_attempts(2).backoff(MS, MS).handler_timeout(MS * 100));
    deliver(
        &database.receiver,
        &database.inbox,
        &database.sender.request("{}").id("malformed").sign(),
    )
    .await;
    for id in ["errs", "panics", "stalls", "permanent", "fine"] {
        database.deliver(id).await;
    }
    for (id, attempts, error) in [
        ("errs", 2, "no\u{fffd}!"),
        ("panics", 2, "panicked: a bug"),
        ("stalls", 2, "timed out"),
        ("permanent", 1, "never"),
        ("malformed", 2, "no event type"),
    ] {
        let entry = database.until(id, State::Dead).await;
        let last_error = entry.last_error.unwrap();
        assert!(
            entry.attempts == attempts
                && last_error.contains(error)
                && last_error.chars().count() <= 2000,
            "{id}: {last_error}"
        );
    }
    database.until("fine", State::Done).await;
    drop(stop);
    task.await.unwrap().unwrap();

    assert!(database.store.retry(database.entry("errs").await.number).await.unwrap());
    for id in ["panics", "fine"] {
        assert_eq!(database.deliver(id).await, 200);
    }
    assert_eq!(database.entry("fine").await.state, State::Done);
    let _fixed = start(Worker::new(database.inbox.clone(), async |_: Event| Ok(())));
    for id in ["errs", "panics"] {
        assert_eq!(database.until(id, State::Done).await.attempts, 1);
    }
    assert_eq!(database.store.count(None, State::Dead).await.unwrap(), 3);
}

async fn the_wait_doubles_with_jitter(database: Database<impl Store>) {
    for id in ["0", "2", "2b", "9"] {
        database.deliver(id).await;
        database.set(id, &format!("attempts = {}", &id[..1])).await;
    }
    let hours = Duration::from_hours;
    let (began, mut waits) = (SystemTime::now() - MS, Vec::new());
    let _worker = start(
        Worker::new(database.inbox.clone(), async |_: Event| Err("no".into()))
            .backoff(hours(100), hours(1000)),
    );
    for (id, least) in [("0", 100), ("2", 400), ("2b", 400), ("9", 1000)] {
        eventually("it has failed", async || database.entry(id).await.last_error.is_some()).await;
        let wait = database.entry(id).await.due_at.duration_since(began).unwrap();
        assert!(hours(least) <= wait && wait <= hours(least * 2 + 1), "{id}: {wait:?}");
        waits.push(wait);
    }
    assert!(waits[1].abs_diff(waits[2]) > Duration::from_secs(1), "{waits:?}");
}

async fn concurrency_is_bounded(database: Database<impl Store>) {
    for id in 0..40 {
        database.deliver(&id.to_string()).await;
    }
    let gated = Gated::new();
    let _worker = start(gated.worker(&database.inbox).concurrency(12));
    gated.until_calls(12).await;
    sleep(MS * 200).await;
    assert_eq!(
        (gated.calls(), database.store.count(None, State::Running).await.unwrap()),
        (12, 12)
    );
    gated.release(40);
    eventually("all are done", async || database.effects().await == 40).await;
}

async fn a_long_handler_keeps_its_lease(database: Database<impl Store>) {
    let (gated, lease) = (Gated::new(), Duration::from_secs(2));
    let _workers = [(); 2].map(|()| start(gated.worker(&database.inbox).lease(lease)));
    database.deliver("A").await;
    sleep(lease * 2).await;
    gated.release(2);
    assert_eq!((database.until("A", State::Done).await.attempts, gated.calls()), (1, 1));
}

async fn a_transactions_writes_happen_exactly_once<S: Store>(database: Database<S>) {
    let attempts = Arc::new(AtomicU32::new(0));
    let handler = move |_: Event, mut transaction: Transaction<S>| {
        let attempt = attempts.fetch_add(1, SeqCst);
        async move {
            S::write_nested(transaction.connection().await?).await;
            match attempt {
                0 => Err("after the write".into()),
                1 => std::panic::resume_unwind(Box::new("after the write")),
                2 => std::future::pending().await,
                _ => Ok(()),
            }
        }
    };
    let _worker = start(
        Worker::transactional(database.inbox.clone(), handler)
            .backoff(MS, MS)
            .handler_timeout(MS * 500),
    );
    database.deliver("A").await;
    assert!(database.until("A", State::Done).await.attempts >= 4);
    assert_eq!(database.effects().await, 1);
}

async fn a_lost_lease_rolls_the_transaction_back(database: Database<impl Store>) {
    // With the long lease the handler reaches its commit; with the short one it is cancelled first.
    for (id, lease) in [("A", Duration::from_mins(10)), ("B", MS * 400)] {
        let gated = Gated::new();
        let (stop, task) = start(
            gated.worker(&database.inbox).lease(lease).shutdown_grace(Duration::from_hours(1)),
        );
        database.deliver(id).await;
        gated.until_calls(1).await;
        database.set(id, "token = 7, lease_end = lease_end + 3600000").await;
        gated.release(usize::from(id == "A"));
        drop(stop);
        eventually("the worker stops", async || task.is_finished()).await;
        assert_eq!((database.entry(id).await.state, database.effects().await), (State::Running, 0));
    }
}

async fn shutdown_finishes_what_it_can_and_releases_the_rest(database: Database<impl Store>) {
    let gated = Gated::new();
    let (stop, task) = start(gated.worker(&database.inbox).shutdown_grace(Duration::from_secs(2)));
    for (id, calls) in [("quick", 1), ("slow", 2)] {
        database.deliver(id).await;
        gated.until_calls(calls).await;
    }
    drop(stop);
    sleep(MS * 100).await;
    database.deliver("late").await;
    gated.release(1);
    task.await.unwrap().unwrap();
    for (id, expected) in
        [("quick", (State::Done, 1)), ("slow", (State::Pending, 0)), ("late", (State::Pending, 0))]
    {
        let entry = database.entry(id).await;
        assert_eq!((entry.state, entry.attempts), expected, "{id}");
    }
    assert_eq!(gated.calls(), 2);
}

async fn old_done_deliveries_are_pruned_and_dead_ones_kept(database: Database<impl Store>) {
    let ids = (0..600).map(|id| id.to_string()).chain(["recent".into(), "dead".into()]);
    futures_util::future::join_all(ids.map(async |id| database.deliver(&id).await)).await;
    let age =
        "UPDATE hookward_inbox SET state = 'done', due_at = due_at - 32 * CAST(86400000 AS bigint)";
    database.pool.execute(age).await;
    database.set("recent", "due_at = due_at + 2 * 86400000").await;
    database.set("dead", "state = 'dead'").await;
    let _worker = start(Gated::new().worker(&database.inbox));
    eventually("the old ones are gone", async || {
        database.pool.number("SELECT count(*) FROM hookward_inbox").await == 2
    })
    .await;
    assert_eq!(
        (database.entry("recent").await.state, database.entry("dead").await.state),
        (State::Done, State::Dead)
    );
}

#[test]
fn an_error_shows_each_of_its_causes_once() {
    let root = || std::io::Error::other("the disk is full");
    let quoting = HandlerError::from(sqlx::Error::Io(root()));
    assert_eq!(quoting.to_string().matches("the disk is full").count(), 1);

    #[derive(Debug)]
    struct Silent(std::io::Error);
    impl std::fmt::Display for Silent {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("cannot save")
        }
    }
    impl std::error::Error for Silent {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    assert_eq!(HandlerError::from(Silent(root())).to_string(), "cannot save: the disk is full");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn a_commit_that_always_conflicts_eventually_uses_an_attempt() {
    let server = Postgres::start();
    let store = PgStore::open(server.pool().await).await.unwrap();
    let database = Database::set_up(store, Pool::Postgres(server.pool().await)).await;
    let always_conflict = "
        CREATE FUNCTION conflict() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE serialization_failure; END';
        CREATE CONSTRAINT TRIGGER conflict AFTER INSERT ON effects INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION conflict()";
    database.pool.execute(always_conflict).await;
    let handler = async |_: Delivery, mut transaction: Transaction<PgStore>| {
        Store::write(&mut transaction).await;
        Ok(())
    };
    let _worker = start(Worker::transactional(database.inbox.clone(), handler).max_attempts(1));
    database.deliver("A").await;
    let error = database.until("A", State::Dead).await.last_error.unwrap();
    assert!(error.contains("keeps conflicting"), "{error}");
    assert_eq!(database.effects().await, 0);
}
