use std::sync::{Arc, Mutex};

use hookward::{
    WebhookEvent,
    inbox::{HandlerError, State, Transaction, Worker},
    testing::MemoryInboxStore,
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{Desk, HOUR, MS, SECOND, start};

type Sizes = Arc<Mutex<Vec<usize>>>;

fn batched(desk: &Desk) -> (Sizes, Worker<MemoryInboxStore>) {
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
    (sizes, Worker::batched(desk.inbox.clone(), handler).backoff(HOUR * 9, HOUR * 9))
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_what_is_due_and_a_lone_event_waits_for_nothing() {
    for (size, expected) in [(None, &[256, 44, 1][..]), (Some(120), &[120, 120, 60, 1])] {
        let desk = Desk::new();
        desk.deliver_many(300).await;
        let (sizes, worker) = batched(&desk);
        let _running = start(size.into_iter().fold(worker, Worker::batch_size));
        sleep(MS * 100).await;
        desk.deliver("lone").await;
        sleep(MS).await;
        assert_eq!(desk.count(State::Done).await, 301);
        assert_eq!(&sizes.lock().unwrap()[..], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_guilty_delivery_fails_and_spends_an_attempt() {
    for guilty in ["errs", "permanent", "panics", "stalls", "waits", "malformed"] {
        let desk = Desk::new();
        desk.deliver_many(20).await;
        desk.deliver_for(None, guilty, if guilty == "malformed" { "{" } else { "{}" }).await;
        desk.deliver_many(31).await;
        let (sizes, worker) = batched(&desk);
        // With one slot, the halves wait for longer than a fresh claim would be kept.
        let _running = start(worker.concurrency(1).handler_timeout(SECOND * 5));
        sleep(SECOND * 60).await;

        let state = if guilty == "permanent" { State::Dead } else { State::Pending };
        assert_eq!(desk.standing(guilty).await, (state, u32::from(guilty != "waits")));
        for id in 0..31 {
            assert_eq!(
                desk.standing(&id.to_string()).await,
                (State::Done, 1),
                "{id} beside {guilty}"
            );
        }
        assert!(
            desk.store.committed().len() == 31 && sizes.lock().unwrap().len() <= 1 + 2 * 5,
            "{sizes:?}"
        );
    }
}
