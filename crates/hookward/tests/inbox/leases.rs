use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use hookward::{
    Delivery,
    inbox::{State, Transaction, Worker},
    testing::{MemoryInboxStore, StoreFault, StoreStep},
};
use tokio::{sync::Notify, time::sleep};

use crate::{HOUR, Harness, MS, SECOND, count_of, scripted, start};

/// Clears its flag when the handler's future is dropped.
struct Alive(Arc<AtomicBool>);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_handler_keeps_its_lease_with_a_renewal_every_five_seconds() {
    let (renewals, faults) = count_of(StoreStep::Renew);
    let harness = Harness::new().with_faults(faults);
    harness.deliver("A").await;
    let _running = [(); 2].map(|()| start(harness.worker_taking(SECOND * 202)));
    sleep(SECOND * 400).await;
    assert_eq!(
        (harness.state_and_attempts("A").await, harness.called().len()),
        ((State::Done, 1), 1)
    );
    assert!((33..=40).contains(&*renewals.lock().unwrap()), "{renewals:?}");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_cannot_renew_stops_its_handler_before_the_lease_ends() {
    for fault in [
        StoreFault::Unavailable,
        StoreFault::SlowRequest(SECOND * 16),
        StoreFault::SlowReply(SECOND * 16),
    ] {
        let (harness, is_alive) = (Harness::new(), Arc::new(AtomicBool::new(true)));
        harness.deliver("A").await;
        let cut_off = harness.with_faults(move |step| {
            matches!(step, StoreStep::Renew | StoreStep::Settle).then_some(fault)
        });
        let flag = is_alive.clone();
        let _sick = start(cut_off.worker(move |_| {
            let alive = Alive(flag.clone());
            async move {
                let _alive = alive;
                std::future::pending().await
            }
        }));
        sleep(SECOND * 17).await;
        let _healthy = start(harness.worker_taking(MS));
        assert!(is_alive.load(SeqCst), "{fault:?}");
        sleep(SECOND * 2).await;
        assert!(!is_alive.load(SeqCst), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_reply_is_lost_costs_no_attempt_and_no_lease() {
    let harness =
        Harness::new().with_faults(scripted(StoreStep::Claim, &[Some(StoreFault::ReplyLost)]));
    harness.deliver("A").await;
    let _running = start(harness.worker_taking(MS));
    sleep(SECOND * 2).await;
    assert_eq!(
        (harness.state_and_attempts("A").await, harness.entry("A").await.last_error),
        ((State::Done, 1), None)
    );
}

#[tokio::test(start_paused = true)]
async fn an_outcome_outlasts_an_outage_and_holds_up_no_other() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let harness = Harness::new().with_faults(move |step| {
        (matches!(step, StoreStep::Renew | StoreStep::Settle) && down.load(SeqCst))
            .then_some(StoreFault::Unavailable)
    });
    harness.deliver_many(3000).await;
    let _running = start(harness.worker_taking(MS).concurrency(64));
    sleep(SECOND * 60).await;
    assert!(
        (2048..3000).contains(&harness.called().len()),
        "claims pause: {}",
        harness.called().len()
    );
    is_down.store(false, SeqCst);
    sleep(SECOND * 5).await;
    assert_eq!((harness.count(State::Done).await, harness.called().len()), (3000, 3000));

    // Three rejections: the batch of four, its first half, and one delivery of that half.
    let harness =
        Harness::new().with_faults(scripted(StoreStep::Settle, &[Some(StoreFault::Rejected); 3]));
    harness.deliver_many(4).await;
    let _running = start(harness.worker_taking(MS));
    sleep(MS * 500).await;
    assert_eq!(harness.count(State::Done).await, 3);
    sleep(SECOND).await;
    assert_eq!((harness.count(State::Done).await, harness.called().len()), (4, 4));
}

#[tokio::test(start_paused = true)]
async fn an_error_that_the_store_rejects_is_written_in_ascii() {
    let harness =
        Harness::new().with_faults(scripted(StoreStep::Settle, &[Some(StoreFault::Rejected)]));
    harness.deliver("A").await;
    let _running = start(harness.worker(async |_| Err("cut…".into())));
    sleep(MS).await;
    assert_eq!(harness.entry("A").await.last_error.unwrap(), r"cut\u{2026}");
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_reply_is_lost_is_not_repeated() {
    for crashes in [false, true] {
        let harness = Harness::new();
        harness.deliver("A").await;
        let handler = async |_: Delivery, mut transaction: Transaction<MemoryInboxStore>| {
            transaction.connection().await?.push("row".into());
            Ok(())
        };
        let fault = if crashes { StoreFault::SlowReply(HOUR) } else { StoreFault::ReplyLost };
        let first = start(Worker::transactional(
            harness.with_faults(scripted(StoreStep::Commit, &[Some(fault)])).inbox,
            handler,
        ));
        sleep(SECOND).await;
        first.crash().await;
        let _second = start(harness.worker_taking(MS));
        sleep(SECOND * 30).await;
        assert_eq!(
            (harness.state_and_attempts("A").await, harness.store.committed().len()),
            ((State::Done, 1), 1)
        );
        assert_eq!(harness.called().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_delivery_that_kills_its_worker_is_dead() {
    for position in [0, 3, 5] {
        let (harness, killed) = (Harness::new(), Arc::new(Notify::new()));
        harness.deliver_many(position).await;
        harness.deliver("poison").await;
        harness.deliver_many(5).await;
        let mut crashes = 0;
        loop {
            let kill = killed.clone();
            let worker = harness.worker(move |id| {
                let kill = kill.clone();
                async move {
                    if id == "poison" {
                        kill.notify_one();
                    }
                    sleep(SECOND * 2).await;
                    Ok(())
                }
            });
            let running = start(worker.max_attempts(3));
            tokio::select! {
                () = killed.notified() => running.crash().await,
                () = sleep(SECOND * 120) => break,
            }
            crashes += 1;
        }
        let poison = harness.entry("poison").await;
        assert_eq!((poison.state, poison.attempts, crashes), (State::Dead, 3, 2 + 3));
        assert!(poison.last_error.unwrap().contains("its worker died"));
        for id in 0..5 {
            assert_eq!(harness.state_and_attempts(&id.to_string()).await, (State::Done, 1));
        }
    }
}
