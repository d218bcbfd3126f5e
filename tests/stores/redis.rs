//! The Redis store through outages and failovers.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use hookward::dedupe::{Claim, DedupeStore, Key, Token};
use hookward_redis::RedisStore;
use hookward_tests::{relay::Relay, servers::Redis};

use crate::outages::Inline;

fn execute(url: &str, command: &str) {
    let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
    redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).exec(&mut connection).unwrap();
}

async fn behind_a_relay() -> (Redis, Relay, RedisStore) {
    let server = Redis::start().await;
    let relay = Relay::to(server.address).await;
    let store = RedisStore::connect(format!("redis://{}", relay.address)).await.unwrap();
    (server, relay, store)
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_failover_that_leaves_the_old_primary_read_only_refuses_no_delivery() {
    let ((old, relay, store), new) = (behind_a_relay().await, Redis::start().await);
    let inline = Inline::new(store, || {});
    assert_eq!(inline.send("before").await, 200);
    relay.point_at(new.address);
    execute(&old.url(), &format!("REPLICAOF {} {}", new.address.ip(), new.address.port()));
    assert_eq!((inline.send("after").await, inline.send("after").await), (200, 200));
    assert_eq!(inline.runs.load(SeqCst), 2);
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_silent_connection_refuses_one_delivery() {
    let (_server, relay, store) = behind_a_relay().await;
    let inline = Inline::new(store, || {});
    relay.silence_open_connections();
    assert_eq!((inline.send("A").await, inline.send("A").await), (503, 200));
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_claim_that_lands_after_its_caller_gave_up_is_released() {
    let (server, relay, store) = behind_a_relay().await;
    let (key, lease) = (Key::new("test", None, "A"), Duration::from_secs(600));
    relay.frozen.send_replace(true);
    let late = tokio::time::timeout(Duration::from_millis(100), store.claim(key, Token(1), lease));
    assert!(late.await.is_err());
    relay.frozen.send_replace(false);

    let mut observer = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    hookward_tests::eventually("the claim and its release land", async || {
        let info: String = redis::cmd("INFO").arg("commandstats").query(&mut observer).unwrap();
        info.contains("cmdstat_eval:calls=2,")
    })
    .await;
    assert_eq!(store.claim(key, Token(2), lease).await.unwrap(), Claim::Won);
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_refused_password_is_tried_again() {
    let server = Redis::start().await;
    let admin = server.url();
    execute(&admin, "ACL SETUSER receiver on >right ~* +@all");
    let store = RedisStore::connect(format!("redis://receiver:right@{}", server.address));
    let inline = Inline::new(store.await.unwrap(), || {});
    execute(&admin, "ACL SETUSER receiver off");
    execute(&admin, "CLIENT KILL USER receiver");
    assert_eq!(inline.send("A").await, 503);
    execute(&admin, "ACL SETUSER receiver on");
    assert_eq!(inline.send("A").await, 200);
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn redis_dedupe() {
    let (server, relay, store) = behind_a_relay().await;
    let (address, inline) = (server.address, Inline::new(store, || {}));
    inline.survives_a_hang(&relay).await;
    let mut restarted = None;
    inline
        .survives(
            "down",
            || drop(server),
            async || restarted = Some(Redis::start_at(address).await),
        )
        .await;

    drop(restarted);
    let _restarted = Redis::start_at(address).await;
    assert_eq!(inline.send("the first after a restart that nobody noticed").await, 200);
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn redis_takes_two_round_trips_for_a_new_id_and_one_for_a_repeat() {
    let server = Redis::start().await;
    let inline = Inline::new(RedisStore::connect(server.url()).await.unwrap(), || {});
    let mut observer = redis::Client::open(server.url()).unwrap().get_connection().unwrap();
    let mut reads = || {
        let info: redis::InfoDict = redis::cmd("INFO").arg("stats").query(&mut observer).unwrap();
        info.get::<u32>("total_reads_processed").unwrap()
    };
    for round_trips in [2, 1] {
        let before = reads();
        assert_eq!(inline.send("A").await, 200);
        assert_eq!(reads() - before - 1, round_trips);
    }
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_success_that_cannot_be_recorded_is_still_a_success_and_is_not_released() {
    let server = Redis::start().await;
    let url = server.url();
    let configure =
        move |count: &str| execute(&url, &format!("CONFIG SET min-replicas-to-write {count}"));
    let refuse_writes = configure.clone();
    let inline =
        Inline::new(RedisStore::connect(server.url()).await.unwrap(), move || refuse_writes("1"));
    assert_eq!(inline.send("A").await, 200);
    configure("0");
    assert_eq!((inline.send("A").await, inline.runs.load(SeqCst)), (503, 1));
}
