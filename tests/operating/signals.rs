use std::{
    future::pending,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use hookward::{
    Delivery,
    inbox::{Inbox, InboxAdmin, Worker},
    testing::{MemoryInboxStore, StoreFault, drain},
};
use hookward_tests::servers::run;
use metrics_exporter_prometheus::PrometheusBuilder;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use tokio::{runtime::Handle, time::sleep};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::{add, fail_as_told};

fn worker(store: &MemoryInboxStore, endpoint: &str) -> Worker<MemoryInboxStore> {
    Worker::new(Inbox::new(store.clone(), endpoint), fail_as_told)
}

#[tokio::test(start_paused = true)]
async fn a_worker_is_ready_only_while_it_runs_and_all_its_stores_answer() {
    let fault = Arc::new(Mutex::new(None));
    let failing = MemoryInboxStore::new().with_faults({
        let fault = fault.clone();
        move |_| *fault.lock().unwrap()
    });
    let worker = worker(&MemoryInboxStore::new(), "sound").and(worker(&failing, "failing"));
    let health = worker.health();
    assert!(!health.is_ready());
    let running = tokio::spawn(worker.runtime(Handle::current()).run_until(pending()));
    let hang = StoreFault::SlowRequest(Duration::from_hours(1));
    for (next, seconds) in
        [(None, 1), (Some(StoreFault::Unavailable), 2), (None, 2), (Some(hang), 12), (None, 30)]
    {
        *fault.lock().unwrap() = next;
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(health.is_ready(), next.is_none(), "{next:?}");
    }
    running.abort();
    sleep(Duration::from_millis(1)).await;
    assert!(!health.is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_shutting_down_is_not_ready() {
    let store = MemoryInboxStore::new();
    add(&store, "slow", "north", "1", "{}".into()).await;
    let worker = Worker::new(Inbox::new(store, "slow"), async |_: Delivery| pending().await);
    let health = worker.health();
    let running =
        tokio::spawn(worker.runtime(Handle::current()).run_until(sleep(Duration::from_secs(2))));
    for is_ready in [true, false] {
        sleep(Duration::from_millis(1500)).await;
        assert_eq!((health.is_ready(), running.is_finished()), (is_ready, false));
    }
}

#[tokio::test(start_paused = true)]
async fn bodies_can_go_before_ids_do() {
    let (store, hour) = (MemoryInboxStore::new(), Duration::from_hours(1));
    let mut seen = Vec::new();
    add(&store, "kept", "north", "1", "{}".into()).await;
    for _ in 0..3 {
        drain(worker(&store, "kept").body_retention(hour).retention(hour * 3)).await;
        seen.push(store.show(1).await.unwrap().map(|(_, record)| record.body.len()));
        sleep(hour * 2).await;
    }
    assert_eq!(seen, [Some(2), Some(0), None]);
}

#[tokio::test(start_paused = true)]
async fn a_workers_series_exist_before_any_delivery() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let worker = worker(&MemoryInboxStore::new(), "idle").runtime(Handle::current());
    worker.run_until(sleep(Duration::from_secs(1))).await.unwrap();
    let page = recorder.handle().render();
    for outcome in ["done", "retry", "postponed", "dead"] {
        let series =
            format!("hookward_inbox_attempts_total{{endpoint=\"idle\",outcome=\"{outcome}\"}} 0");
        assert!(page.contains(&series), "{page}");
    }
    assert!(
        page.contains("hookward_inbox_deliveries{endpoint=\"idle\",state=\"dead\"} 0"),
        "{page}"
    );
}

#[tokio::test]
async fn a_handlers_span_links_to_the_spans_that_stored_its_deliveries() {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    // Global, because with a thread-local subscriber, other tests could cache these spans as disabled.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    let store = MemoryInboxStore::new();
    for (endpoint, id) in [("single", "1"), ("batched", "2"), ("batched", "3")] {
        add(&store, endpoint, "north", id, "{}".into())
            .instrument(tracing::info_span!("request"))
            .await;
    }
    drain(worker(&store, "single")).await;
    drain(Worker::batched(Inbox::new(store, "batched"), async |_: Vec<Delivery>, _| Ok(()))).await;

    let mut spans = exporter.get_finished_spans().unwrap();
    spans.retain(|span| span.name == "request" || !span.links.is_empty());
    let (requests, handlers): (Vec<_>, Vec<_>) =
        spans.iter().partition(|span| span.name == "request");
    let links = handlers.iter().flat_map(|span| span.links.iter().map(|link| &link.span_context));
    let ids = |context: &opentelemetry::trace::SpanContext| (context.trace_id(), context.span_id());
    assert_eq!((requests.len(), handlers.len()), (3, 2));
    assert_eq!(
        Vec::from_iter(links.map(ids)),
        Vec::from_iter(requests.iter().map(|span| ids(&span.span_context)))
    );
}

#[test]
#[ignore = "needs promtool; tests/run runs it"]
fn the_manuals_alerts_fire_when_they_should() {
    let manual = include_str!("../../docs/operating.md");
    let rules = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.yml"), rules).unwrap();
    std::fs::write(folder.path().join("cases.yml"), include_str!("alerts.yml")).unwrap();
    for arguments in [["check", "rules", "rules.yml"], ["test", "rules", "cases.yml"]] {
        run(Command::new("promtool").args(arguments).current_dir(&folder));
    }
}
