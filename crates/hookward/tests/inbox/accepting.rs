use std::sync::Arc;

use hookward::{
    Delivery, Provider, Verifier,
    inbox::{Inbox, State},
    testing::{Sender, StoreFault, StoreStep},
};
use tokio::{
    task::{JoinHandle, yield_now},
    time::{sleep, timeout},
};

use crate::{Harness, MS, SECOND, count_of, scripted};

fn delivery(provider: Provider, body: impl Into<bytes::Bytes>) -> Delivery {
    let sender = Sender::random(provider.clone());
    let signed = sender.request(body).sign();
    Verifier::new(provider, [sender.secret()])
        .unwrap()
        .verify(&signed.headers, signed.body)
        .unwrap()
}

/// Resolves to the millisecond at which the delivery was stored, or to the error.
fn enqueue(harness: &Harness, delivery: &Delivery) -> JoinHandle<Result<u128, String>> {
    let (harness, delivery) = (harness.clone(), delivery.clone());
    tokio::spawn(async move {
        let stored = harness.inbox.enqueue(&delivery).await;
        stored.map(|()| harness.began.elapsed().as_millis()).map_err(|error| error.to_string())
    })
}

async fn results(tasks: Vec<JoinHandle<Result<u128, String>>>) -> Vec<Result<u128, String>> {
    let mut results = Vec::new();
    for task in tasks {
        results.push(task.await.unwrap());
    }
    results
}

#[tokio::test(start_paused = true)]
async fn deliveries_share_commits_and_the_queue_holds_4096() {
    let (commits, faults) = count_of(StoreStep::Store);
    let (harness, repeated) =
        (Harness::new().with_faults(faults), delivery(Provider::davi(), "{}"));
    let first = enqueue(&harness, &repeated);
    while *commits.lock().unwrap() == 0 {
        yield_now().await;
    }
    let results = results(
        [first].into_iter().chain((0..4100).map(|_| enqueue(&harness, &repeated))).collect(),
    )
    .await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1 + 4096);
    assert!(results[4100].as_ref().is_err_and(|error| error.contains("queue is full")));
    assert_eq!(
        (harness.count(State::Pending).await, *commits.lock().unwrap()),
        (1, 1 + 4096 / 256)
    );
}

#[tokio::test(start_paused = true)]
async fn large_bodies_neither_delay_a_small_one_nor_keep_it_out() {
    let harness = Harness::new().with_faults(|_| Some(StoreFault::SlowReply(SECOND)));
    let [large, medium, small] =
        [25_000_000, 3 << 20, 2].map(|size| delivery(Provider::davi(), vec![b' '; size]));
    for _ in 0..2 {
        let start = harness.began.elapsed().as_millis();
        let sent = [[&large; 16].as_slice(), &[&small]].concat();
        let results =
            results(sent.into_iter().map(|delivery| enqueue(&harness, delivery)).collect()).await;
        assert_eq!(
            results.iter().filter(|result| result.is_ok()).count(),
            11 + 1,
            "256 MiB may wait"
        );
        assert_eq!(results[16], Ok(start + 1000));
    }
    let start = harness.began.elapsed().as_millis();
    let results = results((0..4).map(|_| enqueue(&harness, &medium)).collect()).await;
    assert_eq!(
        results,
        [1000, 1000, 1000, 2000].map(|time| Ok(start + time)),
        "8 MiB join the first"
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejected_row_fails_alone_and_a_store_that_is_down_is_not_asked_row_by_row() {
    let (refused, down) = (Some(StoreFault::Rejected), Some(StoreFault::Unavailable));
    for (script, expected) in [
        (&[refused, None, refused][..], &[true, false, true][..]),
        (&[refused, None, down, down], &[true, false, false]),
        (&[down], &[true, true, true]),
        (&[Some(StoreFault::ReplyLost)], &[true, true, true]),
        (&[down, down], &[false, false, false]),
        (&[refused], &[false]),
    ] {
        let harness = Harness::new().with_faults(scripted(StoreStep::Store, script));
        let tasks =
            expected.iter().map(|_| enqueue(&harness, &delivery(Provider::davi(), "{}"))).collect();
        assert_eq!(
            Vec::from_iter(results(tasks).await.iter().map(Result::is_ok)),
            expected,
            "{script:?}"
        );
        assert_eq!(
            harness.count(State::Pending).await,
            expected.iter().filter(|is_ok| **is_ok).count() as u64
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_does_not_fail_its_group_commit() {
    let harness = Harness::new().with_faults(|_| Some(StoreFault::SlowRequest(SECOND)));
    let other = enqueue(&harness, &delivery(Provider::davi(), "{}"));
    assert!(timeout(MS, harness.inbox.enqueue(&delivery(Provider::davi(), "{}"))).await.is_err());
    assert!(other.await.unwrap().is_ok());
    sleep(SECOND).await;
    assert_eq!(harness.count(State::Pending).await, 2);
}

#[test]
fn an_inbox_outlives_the_runtime_that_was_committing() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    let harness = Arc::new(
        Harness::new()
            .with_faults(scripted(StoreStep::Store, &[Some(StoreFault::SlowRequest(SECOND))])),
    );
    let attempt =
        async || timeout(MS, harness.inbox.enqueue(&delivery(Provider::davi(), "{}"))).await;
    assert!(runtime().block_on(attempt()).is_err());
    assert!(runtime().block_on(attempt()).unwrap().is_ok());
}

#[tokio::test]
async fn an_inbox_takes_one_provider() {
    let harness = Harness::new();
    harness.inbox.enqueue(&delivery(Provider::davi(), "{}")).await.unwrap();
    let error =
        harness.inbox.clone().enqueue(&delivery(Provider::github(), "{}")).await.unwrap_err();
    assert!(error.to_string().contains("both davi and github"), "{error}");
}

#[test]
fn a_name_that_cannot_work_fails_at_once() {
    for name in ["", " ", "a\n", "a\0", &"a".repeat(501)] {
        assert!(
            std::panic::catch_unwind(|| drop(Inbox::new(Harness::new().store, name))).is_err(),
            "{name:?}"
        );
    }
    drop(Inbox::new(Harness::new().store, &"a".repeat(500)));
}
