use std::time::Duration;

use futures_util::future::join_all;
use hookward::{
    Provider,
    dedupe::{Key, Token},
    inbox::{Inbox, InboxAdmin, State},
};
use hookward_sqlx::SqliteStore;
use hookward_tests::{eventually, pair};
use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;

use crate::{Database, Pool, Store, deliver};

crate::on_both_databases!(
    concurrent_repeats_are_stored_once_for_each_endpoint,
    one_bad_row_does_not_fail_its_neighbours,
    a_request_of_many_events_is_stored_whole_or_not_at_all,
    any_text_can_be_stored_and_credentials_never_are,
    expired_dedupe_keys_are_swept,
    a_burst_is_stored_in_full_while_the_database_is_locked,
);

async fn concurrent_repeats_are_stored_once_for_each_endpoint(database: Database<impl Store>) {
    let inboxes = [
        database.inbox.clone(),
        Inbox::new(database.store.clone(), "test"),
        Inbox::new(database.store.clone(), "other"),
    ];
    let requests: Vec<_> = (0..900)
        .map(|index| database.sender.request("{}").id(&(index / 9).to_string()).sign())
        .collect();
    let sending = requests
        .iter()
        .zip(inboxes.iter().cycle())
        .map(|(signed, inbox)| deliver(&database.receiver, inbox, signed));
    assert_eq!(join_all(sending).await, [200; 900]);
    for (endpoint, count) in [(Some("test"), 100), (Some("other"), 100), (None, 200)] {
        assert_eq!(database.store.count(endpoint, State::Pending).await.unwrap(), count);
    }
}

async fn refuse_id_17(database: &Database<impl Store>) {
    let refuse = match database.pool {
        Pool::Sqlite(_) => {
            "CREATE TRIGGER t BEFORE INSERT ON hookward_records WHEN new.id = '17' BEGIN SELECT raise(ABORT, 'no'); END"
        }
        Pool::Postgres(_) => "ALTER TABLE hookward_records ADD CHECK (id <> '17')",
    };
    database.pool.execute(refuse).await;
}

async fn one_bad_row_does_not_fail_its_neighbours(database: Database<impl Store>) {
    refuse_id_17(&database).await;
    let statuses = join_all((0..40).map(async |id| database.deliver(&id.to_string()).await)).await;
    assert_eq!(statuses, Vec::from_iter((0..40).map(|id| if id == 17 { 503 } else { 200 })));
    assert_eq!(database.store.count(None, State::Pending).await.unwrap(), 39);
}

async fn a_request_of_many_events_is_stored_whole_or_not_at_all(database: Database<impl Store>) {
    refuse_id_17(&database).await;
    let (sender, builder) = pair(Provider::quickbooks());
    let receiver = builder.store_timeout(Duration::from_secs(20)).build().unwrap();
    let send = async |ids: Vec<u32>| {
        let events = Vec::from_iter(ids.iter().map(|id| json!({ "id": id.to_string() })));
        deliver(&receiver, &database.inbox, &sender.request(json!(events).to_string()).sign()).await
    };
    let with_repeats = (1000..10_000).chain(1000..2000).collect();
    let statuses = tokio::join!(send((0..600).rev().collect()), send(with_repeats));
    assert_eq!(statuses, (503, 200));
    assert_eq!(send((9990..10_010).collect()).await, 200);
    assert_eq!(database.store.count(None, State::Pending).await.unwrap(), 9010);
}

async fn any_text_can_be_stored_and_credentials_never_are(database: Database<impl Store>) {
    let (sender, builder) = pair(Provider::stripe().keep_headers(["x-kept"]));
    let receiver = builder.build().unwrap();
    let long: String = (0..1024).map(|_| fastrand::alphanumeric()).collect();
    let ids = ["a\0", "a\u{fffd}", "'); DROP TABLE hookward_inbox; --", &long];
    for id in ids {
        let draft = sender.request("{}").id(id).event_type(id).header("x-kept", "yes");
        let signed = draft.header("authorization", "Basic x").header("cookie", "a=b").sign();
        assert_eq!(deliver(&receiver, &database.inbox, &signed).await, 200);
    }
    assert_eq!(database.store.count(None, State::Pending).await.unwrap(), 4);
    let (_, record) =
        database.store.show(database.entry(&long).await.number).await.unwrap().unwrap();
    assert_eq!(record.headers, r#"{"x-kept":"yes"}"#);
}

async fn a_burst_is_stored_in_full_while_the_database_is_locked(database: Database<impl Store>) {
    let requests = Vec::from_iter((0..3000).map(|_| database.sender.request("{}").sign()));
    let pause = async {
        match &database.pool {
            Pool::Sqlite(pool) => {
                let _lock = pool.begin_with("BEGIN IMMEDIATE").await.unwrap();
                tokio::time::sleep(Duration::from_millis(2500)).await;
            }
            pool => {
                pool.execute("BEGIN; LOCK hookward_records; SELECT pg_sleep(2.5); COMMIT").await
            }
        }
    };
    let burst = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        join_all(requests.iter().map(|signed| deliver(&database.receiver, &database.inbox, signed)))
            .await
    };
    assert!(tokio::join!(pause, burst).1 == [200; 3000]);
    assert_eq!(database.store.count(None, State::Pending).await.unwrap(), 3000);
}

async fn expired_dedupe_keys_are_swept(database: Database<impl Store>) {
    let key = |id: i64| Key::new("test", None, &id.to_string());
    for id in 1..=256 {
        let retention = if id < 250 { Duration::ZERO } else { Duration::from_hours(1) };
        database.store.complete(key(id), Token(id), retention).await.unwrap();
    }
    eventually("only live keys are left", async || {
        database.pool.number("SELECT count(*) FROM hookward_dedupe").await == 7
    })
    .await;
}

#[tokio::test]
async fn a_full_disk_gets_503_and_loses_nothing_acknowledged() {
    let folder = tempfile::tempdir().unwrap();
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join("inbox.db"))
        .pragma("max_page_count", "100");
    let store = SqliteStore::open_with(options).await.unwrap();
    let (inbox, (sender, builder)) = (Inbox::new(store.clone(), "test"), pair(Provider::doquill()));
    let receiver = builder.build().unwrap();
    let requests: Vec<_> = (0..20).map(|_| sender.request(vec![b' '; 50_000]).sign()).collect();

    let statuses = join_all(requests.iter().map(|signed| deliver(&receiver, &inbox, signed))).await;
    let count = |status| statuses.iter().filter(|given| **given == status).count() as u64;
    assert!(count(200) > 0 && count(503) > 0 && count(200) + count(503) == 20, "{statuses:?}");
    assert_eq!(store.count(None, State::Pending).await.unwrap(), count(200));

    assert!(store.delete(1).await.unwrap());
    let refused = statuses.iter().position(|status| *status == 503).unwrap();
    assert_eq!(deliver(&receiver, &inbox, &requests[refused]).await, 200);
}

#[tokio::test]
async fn nothing_is_acknowledged_before_its_commit_and_a_full_queue_gets_503() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("inbox.db")).await.unwrap();
    let (inbox, (sender, builder)) = (Inbox::new(store.clone(), "test"), pair(Provider::doquill()));
    let receiver = builder.store_timeout(Duration::from_secs(2)).build().unwrap();
    let lock = store.pool().begin_with("BEGIN IMMEDIATE").await.unwrap();

    hookward_tests::logs::take();
    let requests: Vec<_> = (0..4500).map(|_| sender.request("{}").sign()).collect();
    let statuses = join_all(requests.iter().map(|signed| deliver(&receiver, &inbox, signed))).await;
    assert_eq!(statuses, [503; 4500]);
    assert!(hookward_tests::logs::take().contains("queue is full"));
    drop(lock);
    eventually("service resumes", async || deliver(&receiver, &inbox, &requests[0]).await == 200)
        .await;
}
