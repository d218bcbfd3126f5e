//! The Redis store through outages and failovers.

use std::sync::atomic::Ordering::SeqCst;

use hookward_redis::RedisStore;
use hookward_tests::{relay::Relay, servers::Redis};

use crate::outages::Inline;

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn redis_dedupe() {
    let server = Redis::start().await;
    let (address, relay) = (server.address, Relay::to(server.address).await);
    let inline = Inline::new(
        RedisStore::connect(format!("redis://{}", relay.address)).await.unwrap(),
        || {},
    );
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
    let configure = move |replicas: &str| {
        let mut connection = redis::Client::open(&*url).unwrap().get_connection().unwrap();
        redis::cmd("CONFIG")
            .arg(&["SET", "min-replicas-to-write", replicas])
            .exec(&mut connection)
            .unwrap();
    };
    let refuse_writes = configure.clone();
    let inline =
        Inline::new(RedisStore::connect(server.url()).await.unwrap(), move || refuse_writes("1"));
    assert_eq!(inline.send("A").await, 200);
    configure("0");
    assert_eq!((inline.send("A").await, inline.runs.load(SeqCst)), (503, 1));
}
