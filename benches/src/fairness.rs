//! What order keys and tenants cost, and how well they keep one backlog from holding up the rest.
//! Workers have their default settings, and a handler that only takes the typed event.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use hookward::{
    Delivery, WebhookEvent,
    inbox::{Inbox, InboxStore, State, Worker},
};
use hookward_bench::{
    inputs::{render_succeeded, sender},
    percentile, resident_megabytes, table,
};
use tokio::{task::JoinHandle, time::sleep};

use crate::{
    database::{Database, postgres_in_service},
    with_store,
};

const BACKLOG: usize = 100_000;
const OTHERS: usize = 20_000;

/// A tenant and an order key. Deliveries whose key is `stuck`, or whose tenant is `busy`, are the backlog.
type Labels = fn(usize) -> (Option<String>, Option<String>);

const PLAIN: Labels = |_| (None, None);
const OWN_KEY: Labels = |index| (None, Some(format!("customer-{}", index * 7919 % 100_003)));
const MANY_TENANTS: Labels = |index| (Some(format!("tenant-{}", index % 10_000)), None);
const TEN_TENANTS: Labels = |index| (Some(format!("tenant-{}", index % 10)), None);
const STUCK_KEY: Labels = |_| (None, Some("stuck".into()));
const BUSY_TENANT: Labels = |_| (Some("busy".into()), None);

pub async fn run() {
    let postgres = postgres_in_service().await;
    let servers = [None, Some(&postgres)];
    table(
        "Drained per second, of 100,000; and resident MB afterwards",
        "Store | No key or tenant | A key each | 10,000 tenants",
    );
    for server in servers {
        let (mut cells, mut plain) = (Vec::new(), None);
        for labels in [PLAIN, OWN_KEY, MANY_TENANTS] {
            let database = Database::new(server).await;
            let rate = with_store!(database, |store| {
                let bench = Bench::new(store);
                bench.fill(BACKLOG, labels).await;
                bench.drain(BACKLOG).await
            });
            let share = rate / *plain.get_or_insert(rate) * 100.0;
            cells.push(format!("{rate:.0} ({share:.0}%), {:.0} MB", resident_megabytes("self")));
        }
        println!("| {} | {} |", server.map_or("SQLite", |_| "Postgres"), cells.join(" | "));
    }

    table(
        "Beside a backlog of 100,000",
        "Store | Backlog | Another starts, just after the worker | Later: median | Longest of 20 | Others per second | With no backlog",
    );
    for server in servers {
        for (name, backlog, others) in
            [("one stuck key", STUCK_KEY, PLAIN), ("one tenant", BUSY_TENANT, TEN_TENANTS)]
        {
            let (alone, beside) = (Database::new(server).await, Database::new(server).await);
            let normal = with_store!(alone, |store| {
                let bench = Bench::new(store);
                bench.fill(OTHERS, others).await;
                bench.drain(OTHERS).await
            });
            let (first, mut waits, rate) =
                with_store!(beside, |store| Bench::new(store).beside(backlog, others).await);
            println!(
                "| {} | {name} | {first:.0} ms | {:.0} ms | {:.0} ms | {rate:.0} | {normal:.0} ({:+.0}%) |",
                beside.name(),
                percentile(&mut waits, 0.5),
                percentile(&mut waits, 1.0),
                (rate / normal - 1.0) * 100.0
            );
        }
    }
}

struct Bench<S> {
    store: S,
    inbox: Inbox<S>,
    /// How many have been handled that are not of the backlog.
    others: Arc<AtomicUsize>,
}

impl<S: InboxStore> Bench<S> {
    fn new(store: S) -> Self {
        let key = |delivery: &Delivery| Some(delivery.id()?.split_once('/')?.0.to_owned());
        Self {
            inbox: Inbox::new(store.clone(), "bench").order_by(key),
            store,
            others: Arc::default(),
        }
    }

    async fn fill(&self, count: usize, labels: Labels) {
        let (sender, body) = (sender(), render_succeeded());
        for start in (0..count).step_by(1000) {
            join_all((start..count.min(start + 1000)).map(async |index| {
                let (tenant, key) = labels(index);
                let id = format!("{}/{}", key.unwrap_or_default(), fastrand::u64(..));
                sender
                    .request(body.clone())
                    .header("webhook-id", &id)
                    .deliver(&self.inbox, tenant.as_deref())
                    .await;
            }))
            .await;
        }
    }

    /// Dropping the sender stops it.
    fn start(&self) -> (tokio::sync::oneshot::Sender<()>, JoinHandle<()>) {
        let others = self.others.clone();
        let handler = move |WebhookEvent { delivery, .. }: WebhookEvent| {
            let is_stuck = delivery.id().unwrap().starts_with("stuck/");
            others.fetch_add(usize::from(!is_stuck && delivery.tenant() != Some("busy")), Relaxed);
            async move { if is_stuck { std::future::pending().await } else { Ok(()) } }
        };
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let worker = Worker::new(self.inbox.clone(), handler).shutdown_grace(Duration::ZERO);
        (
            stop,
            tokio::spawn(async { worker.run_until(async { drop(stopped.await) }).await.unwrap() }),
        )
    }

    async fn until_handled(&self, count: usize) {
        while self.others.load(Relaxed) < count {
            sleep(Duration::from_millis(1)).await;
        }
        self.others.store(0, Relaxed);
    }

    async fn drain(&self, count: usize) -> f64 {
        let (start, (stop, worker)) = (Instant::now(), self.start());
        self.until_handled(count).await;
        drop(stop);
        worker.await.unwrap();
        count as f64 / start.elapsed().as_secs_f64()
    }

    /// Milliseconds until a lone delivery starts, the first time and after that, and the rate of many.
    async fn beside(&self, backlog: Labels, others: Labels) -> (f64, Vec<f64>, f64) {
        self.fill(BACKLOG, backlog).await;
        let (stop, worker) = self.start();
        let mut waits = Vec::new();
        for _ in 0..=20 {
            let start = Instant::now();
            self.fill(1, others).await;
            self.until_handled(1).await;
            waits.push(start.elapsed().as_secs_f64() * 1e3);
        }
        drop(stop);
        worker.await.unwrap();
        // The busy tenant's backlog has shrunk meanwhile.
        let left = self.store.admin().count(None, State::Pending).await.unwrap();
        self.fill(BACKLOG.saturating_sub(left as usize), backlog).await;
        self.fill(OTHERS, others).await;
        (waits.remove(0), waits, self.drain(OTHERS).await)
    }
}
