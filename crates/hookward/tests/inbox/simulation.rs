//! Several workers with injected store faults, checked against the ledger's invariants.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use hookward::{
    Delivery,
    inbox::{Filter, InboxAdmin, State, Transaction, Worker},
    testing::{MemoryInboxStore, StoreFault, StoreStep},
};
use tokio::{sync::Notify, time::sleep};

use crate::{
    Harness, MS, SECOND,
    ledger::{Event, Ledger},
    start,
};

fn worker(
    harness: &Harness,
    ledger: &Arc<Ledger>,
    is_batched: bool,
    longest: Duration,
) -> Worker<MemoryInboxStore> {
    let ledger = ledger.clone();
    let handler = move |batch: Vec<Delivery>, mut transaction: Transaction<MemoryInboxStore>| {
        let visit = ledger.visit(&batch);
        async move {
            transaction.connection().await?.extend(batch.iter().map(Ledger::row));
            visit.work(longest).await
        }
    };
    let worker = match is_batched {
        true => Worker::batched(harness.inbox.clone(), handler),
        false => {
            Worker::transactional(harness.inbox.clone(), move |one, open| handler(vec![one], open))
        }
    };
    worker.backoff(SECOND, SECOND * 4).concurrency(3)
}

/// Lets a healthy worker finish what is left, and checks the result.
async fn finish(harness: &Harness, ledger: &Arc<Ledger>, sent: &[Event], context: &str) {
    let last = start(worker(harness, ledger, false, SECOND));
    for _ in 0..600 {
        if harness.count(State::Pending).await + harness.count(State::Running).await > 0 {
            sleep(SECOND).await;
        }
    }
    last.shut_down().await;
    let entries = harness.store.list(&Filter::default()).await.unwrap();
    ledger.check(sent, &entries, &harness.store.committed(), context);
}

/// Some delays are longer than a lease, and some longer than the worker's timeout for a step.
fn any_fault(_: StoreStep) -> Option<StoreFault> {
    let delay = (SECOND * 40).mul_f64(fastrand::f64().powi(3));
    let faults = [
        StoreFault::Rejected,
        StoreFault::Unavailable,
        StoreFault::ReplyLost,
        StoreFault::SlowRequest(delay),
        StoreFault::SlowReply(delay),
    ];
    faults.get(fastrand::usize(..25)).copied()
}

#[tokio::test(start_paused = true)]
async fn under_random_faults_crashes_and_shutdowns() {
    for seed in 0..24 {
        fastrand::seed(seed);
        let (harness, ledger, mut random) =
            (Harness::new(), Arc::default(), fastrand::Rng::with_seed(seed));
        let (early, late) =
            (Event::wave(&mut random, 20, false), Event::wave(&mut random, 12, true));
        for event in &early {
            event.deliver(&harness.inbox).await;
        }
        let replica = || {
            start(worker(&harness.with_faults(any_fault), &ledger, fastrand::bool(), SECOND * 40))
        };
        let mut replicas = vec![replica(), replica(), replica()];
        for event in &late {
            sleep((SECOND * 30).mul_f64(random.f64())).await;
            event.deliver(&harness.inbox).await;
            let leaving = replicas.swap_remove(random.usize(..3));
            replicas.push(replica());
            if random.bool() { leaving.crash().await } else { _ = leaving.shut_down().await }
        }
        for replica in replicas {
            replica.crash().await;
        }
        finish(&harness, &ledger, &[early, late].concat(), &format!("seed {seed}")).await;
    }
}

/// Delays every step, either before or after it takes effect, and crashes the worker during the
/// nth. Together the runs cover every point at which the worker or a handler awaits the store.
#[tokio::test(start_paused = true)]
async fn cancelled_before_and_after_each_step() {
    for (is_batched, fault) in [false, true].into_iter().flat_map(|is_batched| {
        [StoreFault::SlowRequest(MS * 2), StoreFault::SlowReply(MS * 2)]
            .map(|fault| (is_batched, fault))
    }) {
        let mut cancelled_in = Vec::new();
        for nth in 0..70 {
            fastrand::seed(1);
            let (harness, ledger) = (Harness::new(), Arc::default());
            let sent = Event::wave(&mut fastrand::Rng::with_seed(2), 8, false);
            for event in &sent {
                event.deliver(&harness.inbox).await;
            }
            let (steps, reached) =
                (AtomicU32::new(0), Arc::new((Notify::new(), std::sync::OnceLock::new())));
            let signal = reached.clone();
            let faults = harness.with_faults(move |step| {
                if steps.fetch_add(1, SeqCst) == nth {
                    signal.1.set(step).unwrap();
                    signal.0.notify_one();
                }
                Some(fault)
            });
            let running = start(worker(&faults, &ledger, is_batched, SECOND * 4).lease(SECOND * 2));
            reached.0.notified().await;
            sleep(MS).await;
            running.crash().await;
            cancelled_in.extend(reached.1.get().copied());
            finish(&harness, &ledger, &sent, &format!("{fault:?} at step {nth}")).await;
        }
        for step in [
            StoreStep::Claim,
            StoreStep::Renew,
            StoreStep::Settle,
            StoreStep::Rescue,
            StoreStep::Prune,
            StoreStep::Begin,
            StoreStep::Commit,
        ] {
            assert!(cancelled_in.contains(&step), "never cancelled in {step:?}");
        }
    }
}
