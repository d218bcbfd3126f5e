//! A store shares its pool and its database with the user.

use std::time::Duration;

use hookward::inbox::{InboxAdmin, State};
use hookward_sqlx::{PgStore, SqliteStore};
use hookward_tests::{eventually, servers::Postgres};
use sqlx::postgres::PgPoolOptions;

use crate::{Database, Pool};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn storing_never_takes_a_pools_last_connections_and_gives_all_back() {
    let server = Postgres::start();
    for size in 1..=4 {
        let options = PgPoolOptions::new().max_connections(size);
        let pool = options.connect(&server.url()).await.unwrap();
        Pool::Postgres(pool.clone()).execute("DROP TABLE IF EXISTS effects").await;
        let store = PgStore::open(pool.clone()).await.unwrap();
        let database = Database::set_up(store, Pool::Postgres(pool.clone())).await;

        // A steady sender would keep one connection checked out indefinitely.
        let sending = async {
            for id in 0.. {
                assert_eq!(database.deliver(&format!("{size} {id}")).await, 200);
            }
        };
        let querying = async {
            for _ in 0..50 {
                database.store.count(None, State::Pending).await.unwrap();
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            () = sending => unreachable!(),
            () = querying => {}
        }
        assert_eq!(database.deliver("last").await, 200);
        eventually("every connection is back", async || pool.num_idle() == pool.size() as usize)
            .await;
    }
}

#[test]
fn a_store_can_be_dropped_outside_its_runtime() {
    let (folder, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let path = folder.path().join("inbox.db");
    let stored = |id| {
        runtime.block_on(async {
            let store = SqliteStore::open(&path).await.unwrap();
            let pool = Pool::Sqlite(store.pool().clone());
            pool.execute("DROP TABLE IF EXISTS effects").await;
            let database = Database::set_up(store, pool).await;
            for _ in 0..5 {
                assert_eq!(database.deliver(id).await, 200);
            }
            database
        })
    };
    drop(stored("while it runs"));
    let last = stored("after it stops");
    drop(runtime);
    drop(last);
}
