//! Draining a backlog with a handler that only takes the typed event. A run ends when the
//! database shows every job finished.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use apalis::prelude::*;
use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, WorkerOptions,
};
use hookward::{
    WebhookEvent,
    inbox::{Inbox, InboxStore, State},
};
use hookward_bench::{events::Render, inputs::render_succeeded, resident_megabytes, table};
use hookward_sqlx::{PgStore, SqliteStore};
use serde::{Deserialize, Serialize};

use crate::database::{fill, folder, postgres_in_service};

const BACKLOG: usize = 50_000;

static HANDLED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Serialize, Deserialize, awa::JobArgs)]
struct Job {
    id: String,
    created_at: jiff::Timestamp,
    data: Render,
}

impl TaskHandler for Job {
    const IDENTIFIER: &'static str = "render";

    async fn run(self, _: graphile_worker::WorkerContext) -> impl IntoTaskHandlerResult {
        HANDLED.fetch_add(1, Relaxed);
    }
}

fn job() -> Job {
    serde_json::from_slice(&render_succeeded()).unwrap()
}

/// Jobs a second. The database is asked only once every handler has run. A run that is still going
/// after 5 s is credited with the handlers that have run.
async fn rate<T>(
    count: usize,
    working: impl Future<Output = T>,
    is_recorded: impl AsyncFn() -> bool,
) -> f64 {
    HANDLED.store(0, Relaxed);
    let start = Instant::now();
    let drained = async {
        while HANDLED.load(Relaxed) < count || !is_recorded().await {
            if start.elapsed() > Duration::from_secs(5) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! {
        _ = working => panic!("the worker stopped"),
        () = drained => HANDLED.load(Relaxed) as f64 / start.elapsed().as_secs_f64(),
    }
}

/// `setting` is a number of workers, and the handlers that each runs at once.
async fn hookward(store: impl InboxStore, count: usize, setting: (usize, u32)) -> f64 {
    fill(&Inbox::new(store.clone(), "bench"), count).await;
    let (workers, concurrency) = setting;
    let work = |_| {
        let handler = async |_: WebhookEvent| {
            HANDLED.fetch_add(1, Relaxed);
            Ok(())
        };
        let worker = hookward::inbox::Worker::new(Inbox::new(store.clone(), "bench"), handler);
        worker.concurrency(concurrency).run_until(std::future::pending())
    };
    let working = tokio::task::JoinSet::from_iter((0..workers).map(work)).join_all();
    rate(count, working, async || store.admin().count(None, State::Running).await.unwrap() == 0)
        .await
}

/// Its `setup` turns syncing off, and that is left so. `by_hand` goes beyond its docs: it
/// drops the index that SQLite wrongly picks for each acknowledgement, and does not lock tasks.
async fn apalis(batch: usize, by_hand: bool) -> f64 {
    use apalis_sqlite::{Config, SqliteStorage};
    let folder = folder();
    let url = format!("sqlite://{}/jobs.db?mode=rwc", folder.path().display());
    let pool = sqlx::sqlite::SqlitePoolOptions::new()
        .max_connections(1)
        .test_before_acquire(false)
        .connect(&url)
        .await
        .unwrap();
    SqliteStorage::setup(&pool).await.unwrap();
    let mut backend = SqliteStorage::new(&pool)
        .with_config(Config::default().batch_size(batch).lock_tasks(!by_hand));
    backend.push_bulk(vec![job(); BACKLOG]).await.unwrap();
    sqlx::raw_sql(if by_hand { "DROP INDEX LIdx; ANALYZE" } else { "ANALYZE" })
        .execute(&pool)
        .await
        .unwrap();
    async fn handle(_: Job) -> Result<(), BoxDynError> {
        HANDLED.fetch_add(1, Relaxed);
        Ok(())
    }
    let backend = backend.poll_with_interval(Duration::from_millis(1));
    let working = WorkerBuilder::new("bench").backend(backend).build(handle).run();
    let unfinished =
        || sqlx::query("SELECT 1 FROM Jobs WHERE status <> 'Done' LIMIT 1").fetch_optional(&pool);
    rate(BACKLOG, working, async || unfinished().await.unwrap().is_none()).await
}

/// With the local queue and batched completions that its docs advise for throughput.
async fn graphile(workers: usize, concurrency: usize, queue: usize) -> f64 {
    let server = postgres_in_service().await;
    let pool = server.pool().await;
    let build = |_| {
        WorkerOptions::default()
            .pg_pool(pool.clone())
            .concurrency(concurrency)
            .listen_os_shutdown_signals(false)
            .local_queue(LocalQueueConfig::default().with_size(queue))
            .complete_job_batch_delay(Duration::from_millis(1))
            .define_job::<Job>()
    };
    let mut all = Vec::new();
    for options in (0..workers).map(build) {
        all.push(options.init().await.unwrap());
    }
    let spec = JobSpec::default();
    all[0].create_utils().add_jobs(&vec![(job(), &spec); BACKLOG]).await.unwrap();
    sqlx::query("ANALYZE").execute(&pool).await.unwrap();
    let unfinished =
        || sqlx::query("SELECT 1 FROM graphile_worker._private_jobs LIMIT 1").fetch_optional(&pool);
    let working = tokio::task::JoinSet::from_iter(
        all.into_iter().map(|worker| async move { worker.run().await.is_ok() }),
    )
    .join_all();
    rate(BACKLOG, working, async || unfinished().await.unwrap().is_none()).await
}

/// On its default storage engine, with the batch insert that its docs advise.
async fn awa(max_workers: u32, claimers: u16) -> f64 {
    let server = postgres_in_service().await;
    let options =
        sqlx_for_awa::postgres::PgPoolOptions::new().max_connections(24).test_before_acquire(false);
    let pool = options.connect(&server.url()).await.unwrap();
    awa::migrations::run(&pool).await.unwrap();
    let client = |queue: &str| {
        let config = awa::QueueConfig {
            max_workers,
            claimers,
            poll_interval: Duration::from_millis(5),
            ..Default::default()
        };
        let handler = |_: Job, _: &awa::JobContext| async {
            HANDLED.fetch_add(1, Relaxed);
            Ok(awa::JobResult::Completed)
        };
        awa::Client::builder(pool.clone()).queue(queue, config).register(handler).build().unwrap()
    };
    // A first start sets the storage engine up.
    let first = client("other");
    first.start().await.unwrap();
    first.shutdown(Duration::from_secs(5)).await;
    let storage = awa::QueueStorage::new(awa::QueueStorageConfig::default()).unwrap();
    let jobs = vec![awa::model::insert::params(&job()).unwrap(); BACKLOG];
    storage.enqueue_params_copy(&pool, &jobs).await.unwrap();
    sqlx_for_awa::query("ANALYZE").execute(&pool).await.unwrap();

    let client = client("default");
    client.start().await.unwrap();
    let completed =
        async || awa::admin::state_counts(&pool).await.unwrap()[&awa::JobState::Completed];
    rate(BACKLOG, std::future::pending::<()>(), async || completed().await >= BACKLOG as i64).await
}

async fn on_sqlite(count: usize, setting: (usize, u32)) -> f64 {
    let folder = folder();
    hookward(SqliteStore::open(folder.path().join("inbox.db")).await.unwrap(), count, setting).await
}

async fn on_postgres(setting: (usize, u32)) -> f64 {
    let server = postgres_in_service().await;
    hookward(PgStore::open(server.pool().await).await.unwrap(), BACKLOG, setting).await
}

/// The best of two, each on a runtime of its own, so that no task outlives its run.
fn best(run: impl AsyncFn() -> f64) -> f64 {
    (0..2).map(|_| tokio::runtime::Runtime::new().unwrap().block_on(run())).fold(0.0, f64::max)
}

pub fn run() {
    table("Resident MB after draining a SQLite backlog", "20,000 | 200,000");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let resident = [20_000, 200_000].map(|count| {
        runtime.block_on(on_sqlite(count, (1, 256)));
        format!("{:.1}", resident_megabytes("self"))
    });
    println!("| {} |", resident.join(" | "));

    table(
        "Jobs drained per second",
        "Store | Hookward, 16 at once | 1,024 at once | Two such workers | Peer at its best | Best against best",
    );
    let settings = [(1, 16), (1, 1024), (2, 1024)];
    let sqlite = settings.map(|setting| best(async || on_sqlite(BACKLOG, setting).await));
    let postgres = settings.map(|setting| best(async || on_postgres(setting).await));
    let apalis = |by_hand| [100, 1000].map(|batch| best(async || apalis(batch, by_hand).await));
    let graphile = [(1, 24, 500), (1, 256, 500), (1, 24, 2000), (2, 24, 500), (2, 24, 2000)]
        .map(|(workers, at_once, queue)| best(async || graphile(workers, at_once, queue).await));
    let awa = [(256, 1), (1024, 1), (1024, 2)]
        .map(|(at_once, claimers)| best(async || awa(at_once, claimers).await));
    for (name, [default, tuned, two], peer, rates) in [
        ("SQLite", sqlite, "apalis", &apalis(false)[..]),
        ("SQLite", sqlite, "apalis, tuned by hand", &apalis(true)),
        ("Postgres", postgres, "graphile_worker", &graphile),
        ("Postgres", postgres, "awa", &awa),
    ] {
        let rate = rates.iter().copied().fold(0.0, f64::max);
        println!(
            "| {name} | {default:.0} | {tuned:.0} | {two:.0} | {peer}: {rate:.0} | {:.1}x |",
            default.max(tuned).max(two) / rate
        );
    }
}
