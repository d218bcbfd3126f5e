//! Bodies as senders really write them, read inline and again from the inbox.

use hookward::{
    Delivery, OrUnknown, Provider,
    doquill::Event,
    testing::{Sender, doquill},
};
use hookward_sqlx::SqliteStore;
use hookward_tests::{TWILIO_URL, pair};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::{SqlitePool, sqlite::SqliteConnectOptions};

use crate::stack::{Stack, from_inbox};

crate::on_every_stack!(
    half_a_surrogate_pair_is_replaced,
    a_repeated_form_field_keeps_every_value,
    an_event_with_no_usual_envelope_is_read_whole,
    a_forgotten_event_type_is_an_error,
);

const FORM: &str = "Address=a&To=%2B1&Address=b&Media=m&City=&Count=&Segments=2";
const THIN: &str =
    r#"{"id":"evt_1","type":"v1.meter.failed","related_object":{"id":"mtr_1"},"context":"acct_1"}"#;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Sms {
    address: Vec<String>,
    media: Vec<String>,
    city: Option<String>,
    count: Option<u8>,
    segments: Option<u8>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Own {
    #[serde(rename = "v1.meter.failed")]
    Thin {
        related_object: Value,
    },
    #[serde(rename = "invoice.paid")]
    Paid {
        object: Value,
    },
    AppRateLimited {
        minute_rate_limited: u64,
    },
    BlockActions {
        actions: Vec<Value>,
    },
}

#[derive(Debug, Deserialize)]
enum NoTypes {}

/// The delivery as an inline handler gets it, and as a worker does.
async fn both_ways(stack: Stack, provider: Provider, body: &str) -> Vec<Delivery> {
    let (sender, builder) = pair(provider);
    let server = stack.serve(builder, &[]).await;
    let signed = sender.request(body.to_owned()).sign();
    for path in ["/hook", "/inbox"] {
        assert_eq!(server.client.status(path, &signed).await, 200);
    }
    let deliveries = [server.handler.started(), from_inbox(&server.store, 1).await].concat();
    assert!(deliveries.len() == 2 && deliveries.iter().all(|delivery| delivery.body() == body));
    deliveries
}

fn cut_failure() -> String {
    doquill::render_failed().replace("a font is missing", r"cut \ud83d")
}

fn assert_replaced(delivery: &Delivery) {
    let Event::RenderFailed(failure) = delivery.parse().unwrap() else { panic!() };
    assert_eq!(failure.error, "cut \u{fffd}");
    assert_eq!(delivery.parse::<Value>().unwrap()["data"]["error"], "cut \u{fffd}");
    assert_eq!(unknown_data(delivery)["error"], "cut \u{fffd}");
}

fn assert_every_value(delivery: &Delivery) {
    let (address, media) = (vec!["a".into(), "b".into()], vec!["m".into()]);
    assert_eq!(
        delivery.parse::<Sms>().unwrap(),
        Sms { address, media, city: None, count: None, segments: Some(2) }
    );
    let value: Value = delivery.parse().unwrap();
    assert_eq!((&value["Address"], &value["To"]), (&json!(["a", "b"]), &json!("+1")));
}

fn known(delivery: &Delivery) -> Own {
    let OrUnknown::Known(event) = delivery.parse().unwrap() else { panic!() };
    event
}

fn unknown_data(delivery: &Delivery) -> Value {
    let OrUnknown::<NoTypes>::Unknown(event) = delivery.parse().unwrap();
    serde_json::from_str(event.data.get()).unwrap()
}

async fn half_a_surrogate_pair_is_replaced(stack: Stack) {
    both_ways(stack, Provider::doquill(), &cut_failure()).await.iter().for_each(assert_replaced);
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    assert_eq!(server.client.status("/typed", &sender.request(cut_failure()).sign()).await, 200);
}

async fn a_repeated_form_field_keeps_every_value(stack: Stack) {
    both_ways(stack, Provider::twilio(TWILIO_URL), FORM).await.iter().for_each(assert_every_value);
    for delivery in both_ways(stack, Provider::slack(), "command=%2Fx&a=1&a=2").await {
        assert_eq!(unknown_data(&delivery), json!({ "command": "/x", "a": ["1", "2"] }));
    }
}

async fn an_event_with_no_usual_envelope_is_read_whole(stack: Stack) {
    for (provider, body, expected) in [
        (Provider::stripe(), THIN, Own::Thin { related_object: json!({ "id": "mtr_1" }) }),
        (
            Provider::slack(),
            r#"{"type":"app_rate_limited","minute_rate_limited":1518467820}"#,
            Own::AppRateLimited { minute_rate_limited: 1_518_467_820 },
        ),
        (
            Provider::slack(),
            "payload=%7B%22type%22%3A%22block_actions%22%2C%22actions%22%3A%5B1%5D%7D",
            Own::BlockActions { actions: vec![json!(1)] },
        ),
    ] {
        for delivery in both_ways(stack, provider, body).await {
            assert_eq!(known(&delivery), expected);
            assert_eq!(unknown_data(&delivery), delivery.parse::<Value>().unwrap());
        }
    }
    let connect = r#"{"id":"evt_2","account":"acct_1","data":{"object":7},"type":"invoice.paid"}"#;
    for delivery in both_ways(stack, Provider::stripe(), connect).await {
        assert_eq!(known(&delivery), Own::Paid { object: json!(7) });
        assert_eq!(delivery.field::<String>("account").unwrap().unwrap(), "acct_1");
    }
}

async fn a_forgotten_event_type_is_an_error(stack: Stack) {
    let body = r#"{"type":"contact.created","timestamp":"2026-10-09T12:00:03Z","data":{}}"#;
    for delivery in both_ways(stack, Provider::standard(), body).await {
        assert!(delivery.parse::<Event>().unwrap_err().to_string().contains("name its type"));
    }
    let (sender, builder) = pair(Provider::standard());
    let server = stack.serve(builder, &[]).await;
    let send = async |sender: &Sender, body: String| {
        server.client.status("/typed", &sender.request(body).sign()).await
    };
    assert_eq!(send(&sender, body.into()).await, 500);
    assert_eq!(send(&sender, doquill::render_succeeded()).await, 200);
}

#[tokio::test]
async fn rows_of_format_1_are_read_by_the_same_rules() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("inbox.db");
    let options = SqliteConnectOptions::new().filename(&path).create_if_missing(true);
    let pool = SqlitePool::connect_with(options).await.unwrap();
    sqlx::raw_sql(include_str!("../fixtures/v1/sqlite.sql")).execute(&pool).await.unwrap();
    sqlx::raw_sql("DELETE FROM hookward_inbox").execute(&pool).await.unwrap();
    let form_type = r#"{"content-type":"application/x-www-form-urlencoded"}"#;
    for (provider, event_type, data_path, headers, body) in [
        ("doquill", Some("render.failed"), "data", "{}", &*cut_failure()),
        ("stripe", Some("v1.meter.failed"), "data", "{}", THIN),
        ("twilio", None, "", form_type, FORM),
    ] {
        let insert = sqlx::query(
            "INSERT INTO hookward_inbox (endpoint, due_at, received_at, secret_name, provider,
                 event_type, data_path, headers, body) VALUES ('test', 0, 0, 'OLD', ?, ?, ?, ?, ?)",
        );
        let insert = insert.bind(provider).bind(event_type).bind(data_path).bind(headers);
        insert.bind(body.as_bytes()).execute(&pool).await.unwrap();
    }
    pool.close().await;

    let mut deliveries = from_inbox(&SqliteStore::open(path).await.unwrap(), 3).await;
    deliveries.sort_by_key(|delivery| delivery.provider().to_owned());
    assert_replaced(&deliveries[0]);
    assert_eq!(known(&deliveries[1]), Own::Thin { related_object: json!({ "id": "mtr_1" }) });
    assert_every_value(&deliveries[2]);
}
