//! Order keys and tenant fairness on real stores. `hookward`'s own tests cover the in-memory store.

#[path = "../../crates/hookward/tests/inbox/ledger.rs"]
mod ledger;

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use hookward::{
    Delivery,
    inbox::{Filter, Inbox, State, Transaction, Worker},
    testing::drain,
};
use hookward_tests::{eventually, logs};
use ledger::{Event, Ledger};
use tokio::time::sleep;

use crate::{
    Database, Store,
    workers::{Gated, MS, start},
};

crate::on_both_databases!(
    keys_never_overlap_and_order_holds_under_failures_and_crashes,
    many_workers_leave_no_key_blocked,
    a_stuck_key_takes_one_slot_and_is_freed_even_by_hand,
    a_worker_warns_of_an_endpoint_that_nobody_serves,
);

async fn keys_never_overlap_and_order_holds_under_failures_and_crashes<S: Store>(
    database: Database<S>,
) {
    database.pool.execute("CREATE TABLE handled (place bigint, line text)").await;
    let (ledger, mut random) = (Arc::<Ledger>::default(), fastrand::Rng::with_seed(1));
    let (early, late) = (Event::wave(&mut random, 60, false), Event::wave(&mut random, 30, true));
    join_all(early.iter().map(|event| event.deliver(&database.inbox))).await;

    let replica = |is_batched| {
        let ledger = ledger.clone();
        let handler = move |batch: Vec<Delivery>, mut transaction: Transaction<S>| {
            let visit = ledger.visit(&batch);
            async move {
                visit.work(MS * 100).await?;
                for row in batch.iter().map(Ledger::row) {
                    let insert =
                        format!("INSERT INTO handled SELECT count(*), '{row}' FROM handled");
                    S::execute(transaction.connection().await?, insert.leak()).await?;
                }
                Ok(())
            }
        };
        let inbox = Inbox::new(database.store.clone(), "test");
        let worker = match is_batched {
            true => Worker::batched(inbox, handler),
            false => Worker::transactional(inbox, move |one, open| handler(vec![one], open)),
        };
        start(worker.lease(MS * 500).backoff(MS, MS))
    };
    let mut replicas = [replica(false), replica(true)];
    for (index, event) in late.iter().enumerate() {
        sleep(MS * random.u32(..100)).await;
        event.deliver(&database.inbox).await;
        if index % 3 == 0 {
            let slot = random.usize(..2);
            replicas[slot].1.abort();
            replicas[slot] = replica(slot == 1);
        }
    }
    eventually("all are finished", async || {
        let stats = database.store.stats(None).await.unwrap();
        stats.done + stats.dead == 90
    })
    .await;
    let rows = database.pool.texts("SELECT line FROM handled ORDER BY place").await;
    ledger.check(
        &[early, late].concat(),
        &database.store.list(&Filter::default()).await.unwrap(),
        &rows,
        "",
    );
}

async fn many_workers_leave_no_key_blocked(database: Database<impl Store>) {
    let inbox = database.inbox.clone().order_by("key");
    let deliver = |index| {
        database.sender.request(format!(r#"{{"key":{}}}"#, index / 4)).deliver(&inbox, None)
    };
    join_all((0..3000).map(deliver)).await;
    let worker = |_| {
        Worker::new(Inbox::new(database.store.clone(), "test"), async |_: Delivery| Ok(()))
            .concurrency(2)
    };
    let _workers = Vec::from_iter((0..4).map(worker).map(start));
    // The next sweep for stuck keys is a minute away, so it cannot hide one before the timeout.
    let drained = eventually("all are done", async || {
        database.store.count(None, State::Done).await.unwrap() == 3000
    });
    tokio::time::timeout(Duration::from_secs(55), drained).await.unwrap();
}

async fn a_stuck_key_takes_one_slot_and_is_freed_even_by_hand(database: Database<impl Store>) {
    let inbox = database.inbox.clone().order_by("key");
    let deliver = async |id: String, key: &str| {
        database
            .sender
            .request(format!(r#"{{"key":"{key}"}}"#))
            .id(&id)
            .deliver(&inbox, None)
            .await;
    };
    join_all((0..500).map(|index| deliver(index.to_string(), "stuck"))).await;
    deliver("other".into(), "other").await;
    let handler = async |delivery: Delivery| {
        if delivery.id() == Some("0") { Err("stuck".into()) } else { Ok(()) }
    };
    let hour = Duration::from_hours(1);
    Worker::new(inbox.clone(), handler)
        .concurrency(2)
        .backoff(hour, hour)
        .run_until_idle()
        .await
        .unwrap();
    let stats = database.store.stats(None).await.unwrap();
    assert_eq!(
        (stats.pending, stats.done, database.entry("other").await.state),
        (500, 1, State::Done)
    );

    database.pool.execute("DELETE FROM hookward_inbox WHERE number <= 490").await;
    let _worker = start(Worker::new(inbox.clone(), handler));
    database.until("499", State::Done).await;
    assert_eq!(drain(Worker::new(inbox, handler)).await.len(), 11);
}

async fn a_worker_warns_of_an_endpoint_that_nobody_serves(database: Database<impl Store>) {
    let inboxes = ["misspelt", "served elsewhere", "joined", "test"]
        .map(|name| Inbox::new(database.store.clone(), name));
    for inbox in inboxes.iter().chain(&inboxes) {
        database.sender.request("{}").deliver(inbox, None).await;
    }
    let gated = Gated::new();
    let _elsewhere = start(gated.worker(&inboxes[1]).concurrency(1));
    // Runs on its own thread, where the log is captured.
    let joined =
        gated.worker(&inboxes[2]).and(gated.worker(&inboxes[3])).concurrency(1).shutdown_grace(MS);
    let log = tokio::task::spawn_blocking(|| {
        logs::take();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { joined.run_until(sleep(Duration::from_secs(4))).await }).unwrap();
        logs::take()
    });
    let log = log.await.unwrap();
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("no worker serves")));
    assert!(warnings.len() == 1 && warnings[0].contains("misspelt"), "{log}");
}
