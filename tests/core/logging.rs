use std::time::{Duration, SystemTime};

use hookward::{Provider, testing::doquill};
use hookward_tests::{logs, pair};

use crate::deliver;

#[tokio::test]
async fn a_success_has_a_span_and_only_a_debug_line() {
    logs::take();
    let (sender, builder) = pair(Provider::doquill());
    let (receiver, signed) =
        (builder.build().unwrap(), sender.request(doquill::render_failed()).id("evt_1").sign());
    for outcome in ["handled", "duplicate"] {
        deliver(&receiver, &signed).await;
        let log = logs::take();
        let line = log.lines().find(|line| !line.contains("close")).unwrap();
        for part in [
            "DEBUG",
            r#"provider="doquill""#,
            r#"id="evt_1""#,
            r#"type="render.failed""#,
            &format!("outcome={outcome:?}"),
        ] {
            assert!(line.contains(part), "{part} is not in {line}");
        }
        assert!(!log.contains("WARN") && !log.contains("font"), "{log}");
    }
}

#[tokio::test]
async fn each_refusal_says_what_to_fix() {
    logs::take();
    let (sender, builder) = pair(Provider::doquill());
    let now = SystemTime::now();
    let receiver = builder.clock(move || now).build().unwrap();
    let draft = || sender.request(doquill::render_succeeded());
    let mut unsigned = draft().sign();
    unsigned.headers.clear();
    let milliseconds = now.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis().to_string();

    for (signed, outcome, cause) in [
        (unsigned, "unsigned", "webhook-signature is missing"),
        (draft().sign().tampered(), "bad_signature", "check the secret"),
        (draft().at(now - Duration::from_secs(400)).sign(), "bad_timestamp", "400 s in the past"),
        (draft().at(now + Duration::from_secs(400)).sign(), "bad_timestamp", "400 s in the future"),
        (
            draft().header("webhook-timestamp", &milliseconds).sign(),
            "bad_timestamp",
            "looks like milliseconds",
        ),
        (draft().header("content-encoding", "gzip").sign(), "encoded", "turn compression off"),
        (sender.request(vec![b' '; (2 << 20) + 1]).sign(), "too_large", "raise its body_limit"),
        (
            sender.request(doquill::render_succeeded().replace("20480", r#""big""#)).sign(),
            "handler_failed",
            "data.size",
        ),
    ] {
        deliver(&receiver, &signed).await;
        let log = logs::take();
        assert!(log.contains("WARN") && log.contains(outcome) && log.contains(cause), "{log}");
        assert!(
            !log.contains("v1,") && !log.contains("report.pdf") && !log.contains("big"),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_senders_text_cannot_forge_a_line() {
    logs::take();
    let (sender, builder) = pair(Provider::stripe());
    let signed = sender.request("{}").id("a\nFORGED\u{1b}[2J").event_type("b\nFORGED").sign();
    deliver(&builder.build().unwrap(), &signed).await;
    let log = logs::take();
    assert!(
        log.contains(r"a\nFORGED") && !log.contains("\nFORGED") && !log.contains('\u{1b}'),
        "{log}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_refusals_writes_few_lines_and_hides_no_other_trouble() {
    logs::take();
    let (sender, builder) = pair(Provider::doquill());
    let (receiver, forged) = (builder.build().unwrap(), sender.request("{}").sign().tampered());
    for _ in 0..500 {
        deliver(&receiver, &forged).await;
    }
    assert_eq!(logs::take().matches("WARN").count(), 20);
    deliver(&receiver, &sender.request("{}").stale().sign()).await;
    assert!(logs::take().contains("WARN"));

    tokio::time::advance(Duration::from_secs(10)).await;
    deliver(&receiver, &forged).await;
    assert!(logs::take().contains("suppressed=480"));
    deliver(&receiver, &forged).await;
    assert!(!logs::take().contains("suppressed"));
}

#[tokio::test]
async fn deliveries_that_lack_their_id_are_counted() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let (sender, builder) = pair(Provider::stripe());
    let receiver = builder.build().unwrap();
    for body in [r#"{"id":"A"}"#, r#"{"id":""}"#, "{}"] {
        deliver(&receiver, &sender.request(body).sign()).await;
    }
    let page = recorder.handle().render();
    assert!(page.contains("hookward_missing_ids_total{provider=\"stripe\"} 2\n"), "{page}");
}

#[tokio::test]
async fn signals_exist_from_start_up_and_only_an_authentic_delivery_moves_the_gauge() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let value = |series: &str| -> f64 {
        let page = recorder.handle().render();
        page.lines()
            .find_map(|line| line.strip_prefix(series))
            .expect(&page)
            .trim()
            .parse()
            .unwrap()
    };
    let last = r#"hookward_last_delivery_timestamp_seconds{provider="doquill"}"#;
    let refused = r#"hookward_deliveries_total{provider="doquill",outcome="bad_signature"}"#;
    let (sender, builder) = pair(Provider::doquill());
    let receiver = builder.build().unwrap();
    assert_eq!((value(refused), value(last)), (0.0, 0.0));

    let signed = sender.request(hookward::testing::doquill::ping()).sign();
    deliver(&receiver, &signed.clone().tampered()).await;
    assert_eq!((value(refused), value(last)), (1.0, 0.0));
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    deliver(&receiver, &signed).await;
    assert!(value(last) >= before);
}
