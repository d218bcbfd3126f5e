use std::time::Duration;

use bytes::Bytes;
use hookward::{
    Provider,
    inbox::State,
    testing::{Sender, StoreStep},
};
use tokio::time::sleep;

use crate::{HOUR, Harness, MS, SECOND, count_of, start};

#[tokio::test(start_paused = true)]
async fn tenants_take_turns_whatever_their_backlog() {
    for concurrency in [1, 3, 16] {
        let harness = Harness::new();
        for (tenant, count) in [("a", 100), ("b", 4), ("c", 4), ("d", 4), ("e", 100)] {
            for index in 0..count {
                harness.deliver_for(Some(tenant), &format!("{tenant}{index}"), "{}").await;
            }
        }
        let _running = start(harness.worker_taking(SECOND * 2).concurrency(concurrency));
        sleep(SECOND * 500).await;
        let called = harness.called();
        let small = called[..20].iter().filter(|id| id.starts_with(['b', 'c', 'd'])).count();
        assert_eq!((small, called.len()), (12, 212), "{concurrency} at once: {called:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_and_fresh_deliveries_take_turns() {
    let harness = Harness::new();
    harness.deliver_many(50).await;
    let failing =
        start(harness.worker(async |_| Err("no".into())).backoff(SECOND * 10, SECOND * 10));
    sleep(SECOND).await;
    failing.shut_down().await;
    sleep(SECOND * 30).await;
    harness.calls.lock().unwrap().clear();
    for index in 0..50 {
        harness.deliver(&format!("fresh {index}")).await;
    }
    let _running = start(harness.worker_taking(SECOND * 2).concurrency(1));
    sleep(SECOND * 19).await;
    let called = harness.called();
    assert_eq!((called.len(), called.iter().filter(|id| id.starts_with("fresh")).count()), (10, 5));
}

#[tokio::test(start_paused = true)]
async fn a_tenants_limit_holds_across_workers_and_leaves_slots_for_others() {
    let harness = Harness::new();
    for index in 0..10 {
        harness.deliver_for(Some("busy"), &index.to_string(), "{}").await;
    }
    let _running =
        [(); 2].map(|()| start(harness.worker_taking(MS * 10_100).tenant_concurrency(3)));
    sleep(SECOND * 5).await;
    harness.deliver_for(Some("quiet"), "other", "{}").await;
    sleep(MS).await;
    assert_eq!(harness.called(), ["0", "1", "2", "other"]);
    sleep(MS * 5200).await;
    assert_eq!(harness.called().len(), 7, "a freed place is taken at once");
}

#[tokio::test(start_paused = true)]
async fn what_was_claimed_ahead_is_put_back_when_handlers_turn_slow() {
    let (claims, faults) = count_of(StoreStep::Claim);
    let harness = Harness::new().with_faults(faults);
    harness.deliver_many(400).await;
    let handler = async |id: String| {
        sleep(if id.parse::<u32>().unwrap() < 200 { Duration::ZERO } else { HOUR }).await;
        Ok(())
    };
    let _running = start(harness.worker(handler).concurrency(4));
    sleep(MS * 500).await;
    assert!(harness.count(State::Running).await > 4);
    sleep(SECOND * 2).await;
    let before = *claims.lock().unwrap();
    sleep(SECOND * 10).await;
    assert_eq!(
        (harness.count(State::Running).await, harness.state_and_attempts("210").await),
        (4, (State::Pending, 0))
    );
    assert_eq!(*claims.lock().unwrap(), before, "with no slot free, it claims nothing");
}

#[tokio::test(start_paused = true)]
async fn a_worker_holds_a_bounded_number_of_bytes() {
    let (harness, body) = (Harness::new(), Bytes::from(vec![b' '; 9 << 20]));
    for _ in 0..12 {
        Sender::random(Provider::davi()).request(body.clone()).deliver(&harness.inbox, None).await;
    }
    let _running = start(harness.worker_taking(SECOND * 10));
    sleep(SECOND * 5).await;
    assert_eq!(harness.count(State::Running).await, 8);
    sleep(SECOND * 20).await;
    assert_eq!(harness.count(State::Done).await, 12);
}
