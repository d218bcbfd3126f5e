//! Events per second from HTTP to the user's committed row.

use std::{
    env,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use hookward::testing::SignedRequest;
use hookward_bench::{
    inputs::{render_of_size, signed},
    load::send_good,
    percentile, release_binaries,
    servers::Postgres,
    stacks::PATH,
    table,
};

use crate::{
    database::{Database, postgres_in_service},
    receivers::create_events,
    server::Server,
    with_store,
};

const EVENTS: usize = 19_200;
const HISTORY: usize = 1_000_000;

/// Makes a new database for each run, unless it has ones with a history: the peers', then ours.
struct Databases<'a> {
    server: Option<&'a Postgres>,
    with_history: Option<[Database; 2]>,
}

struct Rates {
    committed: f64,
    acknowledged: f64,
}

/// `only` may name a store, as `sqlite`, and a kind of database, `new` or `million`.
pub async fn run(only: &[&str]) {
    let rounds = env::var("ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let [sqlite_template, postgres_template] = release_binaries(["sqlite-inbox", "postgres-inbox"]);
    let is_wanted = |name, other| only.contains(&name) || !only.contains(&other);
    table(
        "Events per second, from HTTP to a committed row; and acknowledgements meanwhile",
        "Store | Database | Body | By hand, one query | By hand, begin and commit | One at a time | Batched | Acknowledged, one at a time | Acknowledged, batched",
    );
    for (store, other, template) in
        [("sqlite", "postgres", &sqlite_template), ("postgres", "sqlite", &postgres_template)]
    {
        for (kind, other_kind) in [("new", "million"), ("million", "new")] {
            if !is_wanted(store, other) || !is_wanted(kind, other_kind) {
                continue;
            }
            let server = if store == "postgres" { Some(postgres_in_service().await) } else { None };
            let mut databases = Databases { server: server.as_ref(), with_history: None };
            if kind == "million" {
                databases.with_history = Some([
                    databases.create(false, HISTORY).await,
                    databases.create(true, HISTORY).await,
                ]);
            }
            for size in [400, 10_000] {
                let cells = compare(&databases, template, size, rounds).await;
                println!("| {store} | {kind} | {size} B | {cells} |");
            }
        }
    }
}

async fn compare(databases: &Databases<'_>, template: &Path, size: usize, rounds: usize) -> String {
    let own = |kind| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["serve-receiver", kind]);
        command
    };
    // SQLite's template takes one event at a time, and Postgres's takes batches.
    let mut ours = [Command::new(template), own("inbox")];
    ours.rotate_left(usize::from(databases.server.is_some()));
    let [single, batched] = ours;
    let mut programs = [own("one-insert"), own("one-trip"), own("usual"), single, batched];

    let mut all = [const { Vec::new() }; 5];
    for _ in 0..rounds {
        for (index, program) in programs.iter_mut().enumerate() {
            let is_ours = index >= 3;
            let new;
            let database = match &databases.with_history {
                Some(both) => &both[usize::from(is_ours)],
                None => {
                    new = databases.create(is_ours, 0).await;
                    &new
                }
            };
            // The peers' rate is steady, so they get fewer events.
            let requests = signed(&render_of_size(size), if is_ours { EVENTS } else { EVENTS / 2 });
            all[index].push(time(program, database, &requests, index > 0).await);
        }
    }
    let median = |index: usize, rate: fn(&Rates) -> f64| {
        percentile(&mut Vec::from_iter(all[index].iter().map(rate)), 0.5)
    };
    let [one_insert, one_trip, usual, single, batched] =
        [0, 1, 2, 3, 4].map(|index| median(index, |rates| rates.committed));
    let [single_acks, batched_acks] = [3, 4].map(|index| median(index, |rates| rates.acknowledged));
    let against = |rate: f64, peer: f64| format!("{rate:.0} ({:.2}x)", rate / peer);
    let best = one_trip.max(usual);
    format!(
        "{one_trip:.0} | {usual:.0} | {} | {} | {} | {}",
        against(single, best),
        against(batched, best),
        against(single_acks, one_insert),
        against(batched_acks, one_insert)
    )
}

async fn time(
    program: &mut Command,
    database: &Database,
    requests: &[SignedRequest],
    adds_rows: bool,
) -> Rates {
    database.execute("DELETE FROM renders").await;
    // What the last program left unwritten would otherwise be written out in this one's time.
    database.execute(database.pick("SELECT 1", "CHECKPOINT")).await;
    hookward_bench::servers::run(&mut Command::new("sync"));
    let server = Server::start(program.env("DATABASE_URL", &database.url)).await;
    let start = Instant::now();
    let acknowledged = send_good(server.1, PATH, 64, requests).await.per_second;
    while adds_rows && database.number("SELECT count(*) FROM renders").await < requests.len() as i64
    {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let committed = requests.len() as f64 / start.elapsed().as_secs_f64();
    // Killed with outcomes unrecorded, it would leave work for the next program.
    tokio::time::sleep(Duration::from_millis(100)).await;
    Rates { committed, acknowledged }
}

impl Databases<'_> {
    async fn create(&self, is_ours: bool, history: usize) -> Database {
        let database = Database::new(self.server).await;
        database.execute("CREATE TABLE renders (event_id text NOT NULL)").await;
        if !is_ours {
            create_events(&database).await;
        }
        if history > 0 && is_ours {
            database.fill_format_1("doquill", history).await;
            let start = Instant::now();
            with_store!(database, |store| drop(store));
            eprintln!(
                "{}: migrating {history} rows from format 1 took {:.1?}",
                database.name(),
                start.elapsed()
            );
        } else if history > 0 {
            let cache = database.pick("PRAGMA cache_size = -500000;", "");
            database
                .execute(&format!(
                    "{cache} INSERT INTO events SELECT {}",
                    database.series("id, body", history)
                ))
                .await;
        }
        if history > 0 {
            database.tidy().await;
        }
        database
    }
}
