use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use hookward::{
    BoxError, Provider, Receiver,
    dedupe::{Claim, DedupeStore, Key, MemoryStore, Token},
    inbox::{Filter, InboxAdmin},
    provider::Field,
    testing::SignedRequest,
};
use hookward_tests::{client::Client, eventually, pair};
use tokio::time::sleep;

use crate::stack::{Server, Stack, Step};

crate::on_every_stack!(
    of_many_at_once_one_is_handled,
    an_overlapping_repeat_gets_503_and_its_retry_runs,
    a_handler_survives_a_hang_up,
    shutdown_waits_for_a_handler_whose_sender_hung_up,
    a_claim_outlasts_the_handler_and_the_recording_of_its_outcome,
    a_batch_stops_at_the_first_failure_of_the_store,
    a_forgery_cannot_poison_an_id,
    two_endpoints_on_one_store_both_run,
    a_forgotten_id_is_handled_again,
    without_an_id_nothing_is_dropped,
    an_id_in_an_array_is_found_and_an_absent_one_is_logged,
    one_github_event_at_two_hooks_is_two_deliveries,
);

async fn of_many_at_once_one_is_handled(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    let signed = sender.request("{}").sign();
    let statuses = join_all((0..32).map(|_| server.client.status("/hook", &signed))).await;
    assert!(
        statuses.contains(&200) && statuses.iter().all(|status| [200, 503].contains(status)),
        "{statuses:?}"
    );
    let repeat = server.client.post("/hook", &signed).await;
    assert_eq!((repeat.status, repeat.body.len(), server.handler.started().len()), (200, 0, 1));
}

async fn an_overlapping_repeat_gets_503_and_its_retry_runs(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[Step::WaitThen(500)]).await;
    let signed = sender.request("{}").sign();
    let (first, second) = tokio::join!(server.client.status("/hook", &signed), async {
        server.handler.until_started(1).await;
        let answer = server.client.post("/hook", &signed).await;
        server.handler.let_one_go();
        answer
    });
    assert_eq!(
        (first, second.status, &second.body[..]),
        (500, 503, &b"webhook not taken now, retry later"[..])
    );
    assert_eq!(second.headers["retry-after"], "10");
    assert_eq!(server.client.status("/hook", &signed).await, 200);
    assert_eq!(server.handler.finished(), 2);
}

async fn hang_up_mid_handler(server: &Server, signed: &SignedRequest, resets: bool) {
    let client = Client { resets, ..server.client };
    tokio::select! {
        status = client.status("/hook", signed) => panic!("answered {status}"),
        () = server.handler.until_started(1) => {}
    }
    // Time for the server to notice, and to drop the request's future.
    sleep(Duration::from_millis(200)).await;
}

async fn a_handler_survives_a_hang_up(stack: Stack) {
    for resets in [false, true] {
        let (sender, builder) = pair(Provider::doquill());
        let server = stack.serve(builder, &[Step::WaitThen(200)]).await;
        let signed = sender.request("{}").sign();
        hang_up_mid_handler(&server, &signed, resets).await;
        assert_eq!(server.client.status("/hook", &signed).await, 503);
        server.handler.let_one_go();
        eventually("the success is recorded", async || {
            server.client.status("/hook", &signed).await == 200
        })
        .await;
        assert_eq!((server.handler.started().len(), server.handler.finished()), (1, 1));
    }
}

async fn shutdown_waits_for_a_handler_whose_sender_hung_up(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let mut server = stack.serve(builder, &[Step::WaitThen(200)]).await;
    hang_up_mid_handler(&server, &sender.request("{}").sign(), true).await;
    let (stop, task) = server.running.take().unwrap();
    drop(stop);
    sleep(Duration::from_millis(200)).await;
    assert_eq!(server.client.status("/hook", &sender.request("{}").sign()).await, 503);
    sleep(Duration::from_millis(200)).await;
    assert!(!task.is_finished());
    server.handler.let_one_go();
    task.await.unwrap();
    assert_eq!(server.handler.finished(), 1);
}

/// Fails every claim, and keeps the leases that were asked for.
#[derive(Clone, Default)]
struct FailingStore(Arc<Mutex<Vec<Duration>>>);

impl DedupeStore for FailingStore {
    async fn claim(&self, _: Key, _: Token, lease: Duration) -> Result<Claim, BoxError> {
        self.0.lock().unwrap().push(lease);
        Err("the store is down".into())
    }

    async fn complete(&self, _: Key, _: Token, _: Duration) -> Result<(), BoxError> {
        Ok(())
    }

    async fn release(&self, _: Key, _: Token) -> Result<(), BoxError> {
        Ok(())
    }

    async fn forget(&self, _: Key) -> Result<(), BoxError> {
        Ok(())
    }
}

async fn a_claim_outlasts_the_handler_and_the_recording_of_its_outcome(stack: Stack) {
    let ((sender, builder), store) = (pair(Provider::doquill()), FailingStore::default());
    let builder = builder
        .handler_timeout(Duration::from_secs(30))
        .store_timeout(Duration::from_secs(5))
        .dedupe(store.clone(), "test");
    let server = stack.serve(builder, &[]).await;
    assert_eq!(server.client.status("/hook", &sender.request("{}").sign()).await, 503);
    assert_eq!(*store.0.lock().unwrap(), [Duration::from_secs(30 + 5 + 2)]);
}

async fn a_batch_stops_at_the_first_failure_of_the_store(stack: Stack) {
    let ((sender, builder), store) = (pair(Provider::sendgrid()), FailingStore::default());
    let server = stack.serve(builder.dedupe(store.clone(), "test"), &[]).await;
    let signed = sender.request(r#"[{"sg_event_id":"A"},{"sg_event_id":"B"}]"#).sign();
    assert_eq!(server.client.status("/hook", &signed).await, 503);
    assert_eq!((store.0.lock().unwrap().len(), server.handler.started().len()), (1, 0));
}

async fn a_forgery_cannot_poison_an_id(stack: Stack) {
    let (sender, builder) = pair(Provider::davi());
    let server = stack.serve(builder, &[]).await;
    let real = sender.request("{}").id("A").sign();
    assert_eq!(server.client.status("/hook", &real.clone().tampered()).await, 401);
    assert_eq!(server.client.status("/hook", &real).await, 200);
    assert_eq!(server.handler.started()[0].id(), Some("A"));
}

async fn two_endpoints_on_one_store_both_run(stack: Stack) {
    let (sender, store) = (pair(Provider::doquill()).0, MemoryStore::new(100, Duration::ZERO));
    let signed = sender.request("{}").sign();
    for (endpoint, runs) in [("first", 1), ("second", 1), ("first", 0)] {
        let builder = Receiver::builder(Provider::doquill())
            .secret(sender.secret())
            .dedupe(store.clone(), endpoint);
        let server = stack.serve(builder, &[]).await;
        assert_eq!(
            (server.client.status("/hook", &signed).await, server.handler.finished()),
            (200, runs)
        );
    }
}

async fn a_forgotten_id_is_handled_again(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    let signed = sender.request("{}").id("A").sign();
    for (forgotten, runs) in [("A", 1), ("B", 1), ("A", 2)] {
        server.receiver.forget(forgotten).await.unwrap();
        assert_eq!(
            (server.client.status("/hook", &signed).await, server.handler.finished()),
            (200, runs)
        );
    }
}

async fn without_an_id_nothing_is_dropped(stack: Stack) {
    let (sender, builder) = pair(Provider::davi());
    let server = stack.serve(builder, &[]).await;
    let mut absent = sender.request("{}").sign();
    absent.headers.retain(|(name, _)| name != "x-webhook-delivery");
    let empty = sender.request("{}").id("").sign();
    for signed in [&absent, &absent, &empty, &empty] {
        assert_eq!(server.client.status("/hook", signed).await, 200);
    }
    assert_eq!(server.handler.finished(), 4);
}

async fn an_id_in_an_array_is_found_and_an_absent_one_is_logged(stack: Stack) {
    let body = r#"{"entry":[{"id":"A"},{"id":"B"}],"type":"app_rate_limited"}"#;
    let at = |path| Provider::davi().id(Field::body(path));
    for (provider, id, warning) in [
        (at("entry.0.id"), Some("A"), None),
        (at("entry.1.id"), Some("B"), None),
        (at("entry.2.id"), None, Some("the body field entry.2.id")),
        (at("entyr.0.id"), None, Some("the body field entyr.0.id")),
        (Provider::slack().id(Field::body("typo")), None, Some("the body field typo")),
        (Provider::slack(), None, None),
        (Provider::dropbox(), None, None),
    ] {
        let (sender, builder) = pair(provider);
        let server = stack.serve(builder, &[]).await;
        server.take_log();
        for path in ["/hook", "/hook", "/inbox"] {
            assert_eq!(server.client.status(path, &sender.request(body).sign()).await, 200);
            let log = server.take_log();
            assert!(warning.map_or(!log.contains("WARN"), |text| log.contains(text)), "{log}");
        }
        assert_eq!(server.handler.started()[0].id(), id);
        assert_eq!(server.handler.finished(), if id.is_some() { 1 } else { 2 });
    }
}

async fn one_github_event_at_two_hooks_is_two_deliveries(stack: Stack) {
    let (sender, builder) = pair(Provider::github());
    let server = stack.serve(builder, &[]).await;
    for (hook, body) in [("1", r#"{"a":1}"#), ("2", r#"{"a":2}"#), ("1", r#"{"a":1}"#)] {
        let signed = sender.request(body).id("guid").header("x-github-hook-id", hook).sign();
        for path in ["/hook", "/inbox"] {
            assert_eq!(server.client.status(path, &signed).await, 200);
        }
    }
    let handled = server.handler.started();
    assert_eq!(Vec::from_iter(handled.iter().filter_map(|one| one.id())), ["guid:1", "guid:2"]);
    assert_eq!(server.store.list(&Filter::default()).await.unwrap().len(), 2);
}
