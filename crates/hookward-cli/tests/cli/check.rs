use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use hookward::{Provider, Receiver, Secret, Verifier, doquill::Event, testing::generate_secret};
use hookward_axum::{WebhookEvent, WebhookLayer};
use serde_json::Value;

use crate::support::{Run, SECRET, Shell, TWILIO_URL, serve};

fn graded(run: &Run, result: &str) -> Vec<Value> {
    let checks = run.json()["checks"].take();
    let checks = checks.as_array().unwrap().iter().filter(|check| check["result"] == result);
    checks.map(|check| check["name"].clone()).collect()
}

#[test]
fn a_correct_receiver_passes_all_that_applies_to_its_provider() {
    let mut settings = hookward::provider::Settings::example();
    settings.public_url = Some(TWILIO_URL.into());
    let account = format!(
        "--webhook-id {} --topic-arn {} --audience {} --service-account {}",
        settings.webhook_id.as_ref().unwrap(),
        settings.topic_arn.as_ref().unwrap(),
        settings.audience.as_ref().unwrap(),
        settings.service_account.as_ref().unwrap(),
    );
    for provider in
        Provider::built_in_names().map(|name| Provider::from_name(name, &settings).unwrap())
    {
        let (name, (private, public)) = (provider.name().to_owned(), generate_secret(&provider));
        let receiver = Receiver::builder(provider).secret(Secret::new(public)).build().unwrap();
        let handler = match &*name {
            "doquill" => post(async |_: WebhookEvent| ()),
            _ => post(async |_: WebhookEvent<Value>| ()),
        };
        let url = serve(Router::new().route("/hook", handler.layer(WebhookLayer::new(receiver))));
        let shell = Shell::new().env("HOOKWARD_SECRET", &private);
        let run = shell
            .run(&format!(
                "check {url} -p {name} --url {TWILIO_URL} {account} --deadline 600 --json"
            ))
            .exits(0);

        let inapplicable: &[&str] = match &*name {
            "davi" | "twilio" | "dropbox" => &["rotated", "unknown-type", "stale"],
            "slack" | "linear" | "zoom" | "twitch" | "workos" | "zendesk" | "hubspot"
            | "mailgun" | "sendgrid" | "paypal" => &["rotated"],
            "doquill" | "standard" | "svix" | "clerk" | "resend" | "openai" | "polar"
            | "gitlab" | "stripe" | "paddle" => &[],
            "supabase" => &["unknown-type"],
            "pagerduty" => &["stale"],
            "gitlab-token" | "telegram" | "postmark" => &["rotated", "tampered", "stale"],
            "google-pubsub" => &["rotated", "unknown-type", "tampered"],
            _ => &["rotated", "stale"],
        };
        assert_eq!(graded(&run, "not-applicable"), inapplicable, "{name}");
        assert_eq!(graded(&run, "pass").len() + inapplicable.len(), 9, "{name}");
        assert!(run.err.contains("real test events"));
    }
}

/// A Doquill receiver written by hand, with one fault.
fn faulty(fault: &'static str) -> String {
    let tolerance =
        if fault == "ignores the time" { Duration::MAX } else { Duration::from_secs(300) };
    let verifier = Verifier::new(Provider::doquill().tolerance(tolerance), [Secret::new(SECRET)]);
    let (verifier, seen) = (Arc::new(verifier.unwrap()), Arc::new(Mutex::new(HashSet::new())));
    let handler = async move |mut headers: HeaderMap, mut body: Bytes| {
        let list = headers.get("webhook-signature").map(|list| list.to_str().unwrap().to_owned());
        let mut keep = |entry: Option<&str>| {
            headers.insert("webhook-signature", entry.unwrap().parse().unwrap())
        };
        match (fault, list) {
            ("is not there", _) => return StatusCode::NOT_FOUND,
            ("verifies only if signed", None) => return StatusCode::OK,
            ("reads the first signature", Some(list)) => drop(keep(list.split(' ').next())),
            ("reads the last signature", Some(list)) => drop(keep(list.rsplit(' ').next())),
            ("trims the body", _) => body = body.slice_ref(body.trim_ascii()),
            ("is slow", _) => tokio::time::sleep(Duration::from_millis(20)).await,
            _ => {}
        }
        let delivery = match (verifier.verify(&headers, body), fault) {
            (Ok(delivery), _) => delivery,
            (Err(hookward::VerifyError::Mismatch), "ignores a mismatch") => return StatusCode::OK,
            (Err(_), "crashes on a refusal") => return StatusCode::INTERNAL_SERVER_ERROR,
            (Err(_), _) => return StatusCode::UNAUTHORIZED,
        };
        let is_new = seen.lock().unwrap().insert(delivery.id().unwrap().to_owned());
        match (fault, delivery.parse().unwrap()) {
            ("refuses a repeat", _) if !is_new => StatusCode::CONFLICT,
            ("refuses new types", Event::Unknown(_)) => StatusCode::BAD_REQUEST,
            _ => StatusCode::NO_CONTENT,
        }
    };
    serve(Router::new().route("/hook", post(handler)))
}

#[test]
fn each_fault_fails_its_own_check() {
    let cases: [(_, &[&str]); 11] = [
        ("is not there", &["good", "rotated", "repeat", "unknown-type"]),
        ("reads the first signature", &["rotated"]),
        ("reads the last signature", &["rotated"]),
        ("refuses a repeat", &["repeat"]),
        ("refuses new types", &["unknown-type"]),
        ("ignores a mismatch", &["forged", "tampered"]),
        ("trims the body", &["tampered"]),
        ("ignores the time", &["stale"]),
        ("verifies only if signed", &["unsigned"]),
        ("crashes on a refusal", &["forged", "tampered", "stale", "unsigned"]),
        ("is slow", &["in-time"]),
    ];
    for (fault, failures) in cases {
        let deadline = if fault == "is slow" { "0.001" } else { "600" };
        let run =
            Shell::new().run(&format!("check {} --deadline {deadline} --json", faulty(fault)));
        assert_eq!(graded(&run.exits(1), "fail"), failures, "{fault}");
    }
}

#[test]
fn refusing_everything_earns_no_pass() {
    let run = Shell::new().run(&format!("check {} --json", faulty("is not there")));
    assert_eq!(graded(&run, "inconclusive"), ["forged", "tampered", "stale", "unsigned"]);
}

#[test]
fn warns_first_and_explains_a_5xx() {
    let run = Shell::new().run(&format!("check {}", faulty("crashes on a refusal"))).exits(1);
    assert!(run.out.starts_with("This sends real test events"), "{run:?}");
    run.says("a refusal is a 4xx").says("4 failed");
}

#[test]
fn paddle_needs_200() {
    let url = serve(Router::new().route("/hook", post(async |_: Bytes| StatusCode::ACCEPTED)));
    Shell::new().run(&format!("check {url} -p paddle")).exits(1).says("needs 200");
}
