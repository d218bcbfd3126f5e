use std::time::Duration;

use hookward::{
    dedupe::{Claim, DedupeStore, Key, MemoryStore, Token},
    testing::check_dedupe_store,
};
use hookward_tests::logs;

const HOUR: Duration = Duration::from_hours(1);

fn key(id: u32) -> Key {
    Key::new("test", None, &id.to_string())
}

async fn handle(store: &MemoryStore, ids: std::ops::Range<u32>) {
    for id in ids {
        assert_eq!(store.claim(key(id), Token(1), HOUR).await.unwrap(), Claim::Won);
        store.complete(key(id), Token(1), HOUR).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn it_conforms() {
    check_dedupe_store(MemoryStore::new(1000, HOUR)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn threads_never_both_win_a_claim() {
    let store = MemoryStore::new(100_000, HOUR);
    let racers = (0..4).map(|token| {
        let store = store.clone();
        tokio::spawn(async move {
            let mut wins = 0;
            for id in 0..10_000 {
                if store.claim(key(id), Token(token), HOUR).await.unwrap() == Claim::Won {
                    store.complete(key(id), Token(token), HOUR).await.unwrap();
                    wins += 1;
                }
            }
            wins
        })
    });
    assert_eq!(
        futures_util::future::try_join_all(racers).await.unwrap().iter().sum::<u32>(),
        10_000
    );
}

#[tokio::test]
async fn long_after_it_is_full_it_keeps_the_newest_ids_and_every_live_claim() {
    let store = MemoryStore::new(500, HOUR);
    store.claim(key(u32::MAX), Token(1), HOUR).await.unwrap();
    handle(&store, 0..5000).await;
    for id in 4500..5000 {
        assert_eq!(store.claim(key(id), Token(2), HOUR).await.unwrap(), Claim::Done, "{id}");
    }
    assert_eq!(store.claim(key(0), Token(2), HOUR).await.unwrap(), Claim::Won);
    assert_eq!(store.claim(key(u32::MAX), Token(2), HOUR).await.unwrap(), Claim::InFlight);
}

#[tokio::test(start_paused = true)]
async fn it_warns_only_of_evictions_inside_the_retry_window() {
    logs::take();
    let store = MemoryStore::new(1000, HOUR / 2);
    handle(&store, 0..1000).await;
    store.forget(key(999)).await.unwrap();
    tokio::time::advance(HOUR / 2).await;
    handle(&store, 1000..1800).await;
    assert_eq!(logs::take(), "");
    handle(&store, 1800..3000).await;
    assert!(logs::take().contains("may still retry"));
}

#[test]
fn keys_never_change_and_never_run_together() {
    assert_eq!(Key::new("renders", None, "evt_1").to_string(), "b09ba1107babb2e1eee09257e4ad8bdc");
    assert_eq!(
        Key::new("renders", Some("acme"), "evt_1").to_string(),
        "7b179e71adc7bdf8f6461a8a0cf2d6fc"
    );
    assert_eq!(crate::hex(key(1).as_bytes()), key(1).to_string());
    let keys = [
        ("ab", None, "c"),
        ("a", None, "bc"),
        ("a", Some("b"), "c"),
        ("ab", Some(""), "c"),
        ("a", Some("bc"), ""),
    ];
    let distinct: std::collections::HashSet<_> =
        keys.map(|(endpoint, tenant, id)| Key::new(endpoint, tenant, id)).into();
    assert_eq!(distinct.len(), keys.len());
}

#[tokio::test(start_paused = true)]
async fn an_id_is_kept_for_31_days_and_no_longer() {
    let (sender, builder) = hookward_tests::pair(hookward::Provider::doquill());
    let receiver = builder.build().unwrap();
    let send =
        async |body: String| crate::deliver(&receiver, &sender.request(body).id("A").sign()).await;
    assert_eq!(send(hookward::testing::doquill::ping()).await, 200);
    // This body gets 500 if it reaches the handler.
    for (wait, status) in [(31 * 24 - 1, 200), (1, 500)] {
        tokio::time::advance(HOUR * wait).await;
        assert_eq!(send("{}".into()).await, status);
    }
}
