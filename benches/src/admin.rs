//! What an operator waits for, with a million deliveries stored.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hookward::{
    Provider,
    inbox::{Action, BulkAction, Filter, Inbox, InboxStore, State},
    testing::Sender,
};
use hookward_bench::{servers::Postgres, table};
use hookward_sqlx::{PgStore, SqliteStore};
use sqlx::{AssertSqlSafe, raw_sql};

const ROWS: i64 = 1_000_000;
const MONTH_MILLIS: i64 = 31 * 24 * 3_600_000;

/// A month of 400 B deliveries at four endpoints, for 1,000 tenants. One in 200 is dead and one in
/// 200 is pending. They are written as SQL, because their times are in the past.
fn fill(body: &str) -> AssertSqlSafe<String> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let (start, gap) = (now - MONTH_MILLIS, MONTH_MILLIS / ROWS);
    AssertSqlSafe(format!(
        "WITH RECURSIVE series (n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM series WHERE n < {ROWS})
        INSERT INTO hookward_records (number, provider, tenant, id, event_type, secret_name, data_path, headers, body)
        SELECT n, 'provider ' || (n % 4), 'tenant ' || (n % 1000), 'evt_' || (n * 2654435761 % 4294967296),
            'type ' || (n % 21), 'secret 1', 'data', '{{}}', {body} FROM series;
        INSERT INTO hookward_inbox (number, endpoint, state, attempts, due_at, received_at, lane, order_key, last_error)
        SELECT number, 'endpoint ' || (number % 4),
            CASE number % 199 WHEN 0 THEN 'dead' WHEN 1 THEN 'ready' ELSE 'done' END, 1,
            {start} + number * {gap}, {start} + number * {gap}, tenant,
            CASE WHEN number % 4 = 0 THEN 'customer ' || (number % 50000) END,
            CASE WHEN number % 199 = 0 THEN 'the ledger answered ' || (500 + number % 5) END
        FROM hookward_records"
    ))
}

pub fn run() {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let folder = tempfile::tempdir().unwrap();
        let sqlite = SqliteStore::open(folder.path().join("inbox.db")).await.unwrap();
        raw_sql(fill("zeroblob(400)")).execute(sqlite.pool()).await.unwrap();
        let on_sqlite = measure(&sqlite).await;
        sqlite.close().await;

        let server = Postgres::start();
        let pool = server.pool().await;
        let postgres = PgStore::open(pool.clone()).await.unwrap();
        raw_sql(fill("repeat('x', 400)::bytea")).execute(&pool).await.unwrap();
        let restart = format!("ALTER TABLE hookward_records ALTER number RESTART {}", ROWS + 1);
        raw_sql(AssertSqlSafe(restart)).execute(&pool).await.unwrap();
        // As autovacuum would have, in a month.
        raw_sql("VACUUM ANALYZE").execute(&pool).await.unwrap();
        raw_sql("CHECKPOINT").execute(&pool).await.unwrap();
        let on_postgres = measure(&postgres).await;

        table(
            "With a million deliveries, in ms; the median of five",
            "Request | SQLite | Postgres",
        );
        for ((name, sqlite), (_, postgres)) in on_sqlite.into_iter().zip(on_postgres) {
            println!("| {name} | {sqlite:.1} | {postgres:.1} |");
        }
    });
}

async fn measure(store: &impl InboxStore) -> Vec<(&'static str, f64)> {
    let admin = store.admin();
    let (page, text) =
        (|| Filter { limit: 51, ..Filter::default() }, |text: &str| Some(text.to_owned()));
    let days_ago = |days: u64| Some(SystemTime::now() - Duration::from_hours(24 * days));
    let dead = Some(State::Dead);
    let mut times = Vec::new();
    // A filter that matches nothing has to rule out every row, so it is the slowest of its kind.
    for (name, filter, expected) in [
        ("An id", Filter { id: text("evt_2654435761"), ..page() }, 1),
        ("The newest page", page(), 51),
        ("A tenant's page", Filter { tenant: text("tenant 7"), ..page() }, 51),
        ("A tenant's dead letters", Filter { tenant: text("tenant 7"), state: dead, ..page() }, 5),
        ("An order key", Filter { order_key: text("customer 8"), ..page() }, 20),
        ("A page from 20 days ago", Filter { until: days_ago(20), ..page() }, 51),
        ("A tenant that has none", Filter { tenant: text("none"), ..page() }, 0),
        ("A type that has none", Filter { event_type: text("none"), ..page() }, 0),
        ("An error that none has", Filter { error_contains: text("none"), ..page() }, 0),
        (
            "An endpoint and a provider that never meet",
            Filter { endpoint: text("endpoint 1"), provider: text("provider 2"), ..page() },
            0,
        ),
    ] {
        times.push((
            name,
            median(async || {
                assert_eq!(admin.list(&filter).await.unwrap().len(), expected, "{name}")
            })
            .await,
        ));
    }
    times.push((
        "The overview",
        median(async || assert_eq!(admin.overview().await.unwrap().len(), 4)).await,
    ));
    let groups = async || assert_eq!(admin.dead_by_error(&page()).await.unwrap().len(), 20);
    times.push(("Dead letters by error", median(groups).await));

    let start = Instant::now();
    let replay = BulkAction::plan(admin, Action::Retry, page()).await.unwrap();
    assert_eq!(replay.run(admin, drop).await.unwrap().changed, 5025);
    times.push(("Replaying 5,025 dead letters, once", start.elapsed().as_secs_f64() * 1e3));

    let (inbox, sender) = (Inbox::new(store.clone(), "live"), Sender::random(Provider::doquill()));
    let (mut waits, start) = (Vec::new(), Instant::now());
    let intake = async {
        loop {
            let start = Instant::now();
            sender.request("{}").deliver(&inbox, None).await;
            waits.push(start.elapsed());
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let oldest = Filter { before: Some(50_001), ..page() };
    let erasure = BulkAction::plan(admin, Action::Erase, oldest).await.unwrap();
    tokio::select! {
        progress = erasure.run(admin, drop) => assert_eq!(progress.unwrap().changed, 50_000),
        _ = intake => {}
    }
    times.push(("Erasing 50,000, once", start.elapsed().as_secs_f64() * 1e3));
    times.push((
        "The longest that a new delivery waited meanwhile",
        waits.iter().max().unwrap().as_secs_f64() * 1e3,
    ));
    times
}

async fn median(call: impl AsyncFn()) -> f64 {
    let mut times = [Duration::ZERO; 5];
    for time in &mut times {
        let start = Instant::now();
        call().await;
        *time = start.elapsed();
    }
    times.sort();
    times[2].as_secs_f64() * 1e3
}
