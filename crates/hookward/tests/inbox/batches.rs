use std::sync::{Arc, Mutex};

use hookward::{
    WebhookEvent,
    inbox::{HandlerError, State, Transaction, Worker},
    testing::MemoryInboxStore,
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{HOUR, Harness, MS, SECOND, start};

type Sizes = Arc<Mutex<Vec<usize>>>;

fn batched(harness: &Harness) -> (Sizes, Worker<MemoryInboxStore>) {
    let sizes = Sizes::default();
    let seen = sizes.clone();
    let handler = move |batch: Vec<WebhookEvent<Value>>,
                        mut transaction: Transaction<MemoryInboxStore>| {
        seen.lock().unwrap().push(batch.len());
        async move {
            for id in batch.iter().map(|webhook| webhook.delivery.id().unwrap()) {
                transaction.connection().await?.push(id.to_owned());
                match id {
                    "errs" => return Err("no".into()),
                    "permanent" => return Err(HandlerError::permanent("never")),
                    "panics" => std::panic::resume_unwind(Box::new("a bug")),
                    "stalls" => std::future::pending().await,
                    "waits" => return Err(HandlerError::retry_after("later", HOUR)),
                    _ => {}
                }
            }
            Ok(())
        }
    };
    (sizes, Worker::batched(harness.inbox.clone(), handler).backoff(HOUR * 9, HOUR * 9))
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_what_is_due_and_a_lone_event_waits_for_nothing() {
    for (size, expected) in [(None, &[256, 44, 1][..]), (Some(120), &[120, 120, 60, 1])] {
        let harness = Harness::new();
        harness.deliver_many(300).await;
        let (sizes, worker) = batched(&harness);
        let _running = start(size.into_iter().fold(worker, Worker::batch_size));
        sleep(MS * 100).await;
        harness.deliver("lone").await;
        sleep(MS).await;
        assert_eq!(harness.count(State::Done).await, 301);
        assert_eq!(&sizes.lock().unwrap()[..], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_failing_delivery_of_a_batch_uses_an_attempt() {
    for failing in ["errs", "permanent", "panics", "stalls", "waits", "malformed"] {
        let harness = Harness::new();
        harness.deliver_many(20).await;
        harness.deliver_for(None, failing, if failing == "malformed" { "{" } else { "{}" }).await;
        harness.deliver_many(31).await;
        let (sizes, worker) = batched(&harness);
        // With one slot, the halves of the batch stay queued for longer than a new job may.
        let _running = start(worker.concurrency(1).handler_timeout(SECOND * 5));
        sleep(SECOND * 60).await;

        let state = if failing == "permanent" { State::Dead } else { State::Pending };
        assert_eq!(
            harness.state_and_attempts(failing).await,
            (state, u32::from(failing != "waits"))
        );
        for id in 0..31 {
            assert_eq!(
                harness.state_and_attempts(&id.to_string()).await,
                (State::Done, 1),
                "{id} beside {failing}"
            );
        }
        assert!(
            harness.store.committed().len() == 31 && sizes.lock().unwrap().len() <= 1 + 2 * 5,
            "{sizes:?}"
        );
    }
}
