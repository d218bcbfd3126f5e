use std::time::Duration;

use hookward::{
    Delivery, Provider,
    inbox::{HandlerError, State},
    testing::{Sender, drain},
};
use tokio::time::sleep;

use crate::{HOUR, Harness, MS, SECOND, skip, start};

fn ordered() -> Harness {
    let harness = Harness::new();
    Harness { inbox: harness.inbox.clone().order_by("key"), ..harness }
}

#[tokio::test(start_paused = true)]
async fn a_key_goes_by_the_events_own_time_where_the_provider_has_one() {
    for (provider, field, [old, new], expected) in [
        (
            Provider::doquill(),
            "created_at",
            [r#""2026-10-09T12:00:03.5Z""#, r#""2026-10-09T12:00:03.512Z""#],
            ["old", "new"],
        ),
        (Provider::stripe(), "created", ["1790000000", "1790000001"], ["old", "new"]),
        (
            Provider::stripe(),
            "created",
            [r#""2026-01-01T00:00:00Z""#, "1790000001"],
            ["old", "new"],
        ),
        (
            Provider::davi(),
            "timestamp",
            [r#""2026-01-01T00:00:00Z""#, r#""2026-01-02T00:00:00Z""#],
            ["new", "old"],
        ),
    ] {
        let (harness, sender) = (ordered(), Sender::random(provider));
        for (id, time) in [("new", new), ("old", old)] {
            sender
                .request(format!(r#"{{"key":7,"{field}":{time}}}"#))
                .id(id)
                .deliver(&harness.inbox, None)
                .await;
        }
        drain(harness.worker_taking(SECOND)).await;
        assert_eq!(
            (harness.called(), harness.starts(expected[1])),
            (expected.map(String::from).into(), vec![SECOND])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_holds_its_key_and_a_dead_letter_releases_it() {
    let harness = ordered();
    let event = |year| format!(r#"{{"key":"k","created_at":"{year}-01-01T00:00:00Z"}}"#);
    harness.deliver_for(None, "failing", &event(2001)).await;
    harness.deliver_for(None, "newer", &event(2002)).await;
    let worker = harness
        .worker(async |id| if id == "failing" { Err(HandlerError::from("no")) } else { Ok(()) });
    let _running = start(worker.concurrency(1).max_attempts(2).backoff(HOUR, HOUR));
    sleep(SECOND).await;
    harness.deliver_for(None, "older", &event(2000)).await;
    harness.deliver_for(Some("north"), "another tenant's", &event(2003)).await;
    skip(3).await;
    harness.deliver_for(None, "late", &event(1999)).await;
    sleep(MS).await;

    assert_eq!(
        harness.called(),
        ["failing", "another tenant's", "failing", "older", "newer", "late"]
    );
    let superseded = Vec::from_iter(
        harness.calls.lock().unwrap().iter().map(|(delivery, _)| delivery.is_superseded()),
    );
    assert_eq!(superseded, [false, false, false, false, false, true]);
    assert_eq!(harness.count(State::Done).await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_key_function_that_panics_or_returns_a_bad_key_loses_no_delivery() {
    let harness = Harness::new();
    let key = |delivery: &Delivery| match delivery.id()?.trim_end_matches('2') {
        "panics" => std::panic::resume_unwind(Box::new("a bug")),
        "empty" => Some(String::new()),
        "nul" => Some("a\0".into()),
        id @ ("long" | "longer") => Some(format!("{}{id}", "é".repeat(5000))),
        _ => None,
    };
    let harness = Harness { inbox: harness.inbox.clone().order_by(key), ..harness };
    let kinds = [("panics", 0), ("empty", 0), ("none", 0), ("nul", 1), ("long", 1), ("longer", 1)];
    for (id, _) in kinds {
        harness.deliver(id).await;
        harness.deliver(&format!("{id}2")).await;
    }
    for entry in drain(harness.worker_taking(SECOND)).await {
        assert!(entry.order_key.is_none_or(|key| key.len() <= 200 && !key.contains('\0')));
    }
    for (id, wait) in kinds {
        assert_eq!(
            (harness.starts(id), harness.starts(&format!("{id}2"))),
            (vec![Duration::ZERO], vec![SECOND * wait]),
            "{id}"
        );
    }
}
