use std::{
    collections::BTreeSet,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{body::Body, extract::Request};
use hookward::{
    Delivery, Head, Provider, Verifier,
    inbox::{Filter, Inbox, InboxAdmin, InboxStore},
    provider::Field,
    scheme::Hmac,
    testing::{MemoryInboxStore, Sender, StoreFault},
};
use hookward_axum::WebhookLayer;
use hookward_tests::{all_providers, pair};
use tower::{Layer, ServiceExt, service_fn};

use crate::stack::{Server, Stack, Step, from_inbox};

crate::on_every_stack!(
    a_retry_runs_only_the_events_that_did_not_succeed,
    events_that_always_fail_do_not_starve_the_rest_of_their_batch,
    a_retry_resumes_a_batch_that_timed_out_and_wraps_around,
    each_event_is_filtered_and_stored_by_itself,
);

fn acme() -> Provider {
    Provider::new("acme", "signature", Hmac::sha256("{body}"))
        .batch("events.*")
        .id(Field::body("id"))
        .event_type([Field::body("type")])
}

fn event(id: usize) -> String {
    format!(r#"{{"id":{id},"type":"{}"}}"#, ["even", "odd"][id % 2])
}

fn batch(ids: impl IntoIterator<Item = usize>) -> String {
    format!(r#"{{"events":[{}]}}"#, Vec::from_iter(ids.into_iter().map(event)).join(", "))
}

fn started(server: &Server) -> String {
    server.handler.started().iter().map(|event| event.id().unwrap()).collect()
}

async fn a_retry_runs_only_the_events_that_did_not_succeed(stack: Stack) {
    let (sender, builder) = pair(acme());
    let script = [Step::Answer(200), Step::Answer(503), Step::Answer(200), Step::Panic];
    let server = stack.serve(builder, &script).await;
    let signed = sender.request(batch([1, 2, 3, 1])).sign();
    for (status, runs) in [(503, "123"), (500, "1232"), (200, "12322"), (200, "12322")] {
        assert_eq!(
            (server.client.status("/tenants/a", &signed).await, &*started(&server)),
            (status, runs)
        );
    }
    let last = server.client.post("/json", &sender.request(batch([4, 5])).sign()).await;
    assert_eq!(last.body, r#"{"id":5,"type":"odd"}"#);
    assert_eq!(server.client.status("/hook", &sender.request(batch([])).sign()).await, 200);
}

async fn events_that_always_fail_do_not_starve_the_rest_of_their_batch(stack: Stack) {
    let without_ids = Provider::new("acme", "signature", Hmac::sha256("{body}")).batch("events.*");
    for provider in [acme(), without_ids] {
        for fault in [Step::Answer(500), Step::Panic, Step::WaitThen(200)] {
            let (sender, builder) = pair(provider.clone());
            let builder = builder.handler_timeout(Duration::from_millis(200));
            let server = stack.serve(builder, &[]).await;
            server
                .handler
                .always
                .lock()
                .unwrap()
                .extend([1, 3].map(|id| (event(id).into(), fault)));

            let signed = sender.request(batch(1..=5)).sign();
            let reached = || {
                BTreeSet::from_iter(server.handler.started().iter().map(|run| run.body().clone()))
            };
            for attempt in 1.. {
                assert!(server.client.status("/hook", &signed).await >= 500);
                if reached().len() == 5 {
                    break;
                }
                assert!(attempt < 5, "the retries reached only {:?}", reached());
            }
        }
    }
}

async fn a_retry_resumes_a_batch_that_timed_out_and_wraps_around(stack: Stack) {
    let (sender, builder) = pair(acme());
    let builder = builder.handler_timeout(Duration::from_secs(1));
    let server = stack.serve(builder, &[Step::Answer(200), Step::WaitThen(200)]).await;
    // The last batch starts with the same event, and must not inherit the other's position.
    for (ids, status, runs) in
        [([1, 2, 3, 4], 503, "12"), ([1, 2, 3, 4], 200, "12342"), ([1, 5, 6, 7], 200, "12342567")]
    {
        let signed = sender.request(batch(ids)).sign();
        assert_eq!(
            (server.client.status("/hook", &signed).await, &*started(&server)),
            (status, runs)
        );
    }
}

async fn each_event_is_filtered_and_stored_by_itself(stack: Stack) {
    let (sender, builder) = pair(acme());
    let server = stack.serve(builder.only(["odd"]), &[]).await;
    for path in ["/hook", "/inbox"] {
        for ids in [&[1, 2, 3][..], &[4, 6], &[3, 5]] {
            let signed = sender.request(batch(ids.iter().copied())).sign();
            assert_eq!(server.client.status(path, &signed).await, 200);
        }
    }
    assert_eq!(started(&server), "135");
    let mut bodies =
        Vec::from_iter(from_inbox(&server.store, 3).await.iter().map(|event| event.body().clone()));
    bodies.sort();
    assert_eq!(bodies, [1, 3, 5].map(|id| format!(r#"{{"id":{id},"type":"odd"}}"#)));
}

#[tokio::test]
async fn a_batch_goes_on_after_a_tower_services_error() {
    let (sender, builder) = pair(acme());
    let handled = Arc::new(AtomicUsize::new(0));
    let service = WebhookLayer::new(builder.build().unwrap()).layer(service_fn({
        let handled = handled.clone();
        move |request: Request| {
            let is_poison = request.extensions().get::<Delivery>().unwrap().id() == Some("2");
            handled.fetch_add(usize::from(!is_poison), Relaxed);
            ready(if is_poison { Err("a bug") } else { Ok(()) })
        }
    }));
    let signed = sender.request(batch(1..=4)).sign();
    assert_eq!(service.oneshot(signed.to_http::<Body>("/")).await.err(), Some("a bug"));
    assert_eq!(handled.load(Relaxed), 3);
}

#[tokio::test]
async fn a_batch_has_a_limit() {
    let (sender, builder) = pair(acme());
    let builder = builder.store_timeout(Duration::from_secs(60));
    let server = Stack::new(false, false).serve(builder, &[]).await;
    for (count, status, stored) in [(10_001, 413, 0), (10_000, 200, 10_000)] {
        assert_eq!(
            server.client.status("/inbox", &sender.request(batch(0..count)).sign()).await,
            status
        );
        assert_eq!(server.store.list(&everything()).await.unwrap().len(), stored);
    }
}

#[tokio::test]
async fn every_provider_drops_repeats_if_it_has_an_id() {
    for provider in all_providers() {
        let facts = provider.describe();
        let mut body = serde_json::json!({});
        for path in facts.id.iter().filter_map(Field::body_path) {
            *path.split('.').fold(&mut body, |parent, key| &mut parent[key]) = "1".into();
        }
        let (sender, builder) = pair(provider);
        let server = Stack::new(false, false).serve(builder, &[]).await;
        let [first, second] = ["A", "B"].map(|id| sender.request(body.to_string()).id(id).sign());
        for path in ["/hook", "/inbox"] {
            for signed in [&first, &first, &second] {
                let status = server.client.status(path, signed).await;
                assert_eq!(status, facts.success_status.unwrap_or(200), "{}", facts.name);
            }
        }
        let stored = server.store.list(&Filter::default()).await.unwrap().len();
        let expected = if facts.id.is_empty() { 3 } else { 2 };
        assert_eq!((server.handler.finished(), stored), (expected, expected), "{}", facts.name);
    }
}

#[tokio::test]
async fn a_batch_is_one_commit_even_when_the_store_refuses_it() {
    let calls = Arc::new(AtomicUsize::new(0));
    // The two requests share the first call, and then have one each.
    let store = MemoryInboxStore::new().with_faults({
        let calls = calls.clone();
        move |_| (calls.fetch_add(1, Relaxed) < 2).then_some(StoreFault::Rejected)
    });
    let (inbox, sender) = (Inbox::new(store.clone(), "test"), Sender::random(acme()));
    let verifier = Verifier::new(acme(), [sender.secret()]).unwrap();
    let [small, large] = [0..3, 1000..2000].map(|ids| {
        let signed = sender.request(batch(ids)).sign();
        verifier.verify_events(&Head::new("", None, &signed.headers), signed.body.clone()).unwrap()
    });
    let (first, second) =
        tokio::join!(biased; inbox.enqueue_all(&small), inbox.enqueue_all(&large));
    assert_eq!((first.is_ok(), second.is_ok(), calls.load(Relaxed)), (false, true, 3));
    assert_eq!(store.admin().list(&everything()).await.unwrap().len(), 1000);
}

fn everything() -> Filter {
    Filter { limit: 20_000, ..Filter::default() }
}
