use hookward::{
    Delivery, OrUnknown, Provider, Verifier,
    doquill::{Event, RenderSucceeded},
    provider::Field,
    testing::{Sender, doquill},
};
use serde::Deserialize;
use serde_json::{Value, json};

fn delivery_as(provider: Provider, body: impl Into<String>, headers: &[(&str, &str)]) -> Delivery {
    let sender = Sender::random(provider.clone());
    let signed = headers
        .iter()
        .fold(sender.request(body.into()), |draft, (name, value)| draft.header(name, value))
        .sign();
    Verifier::new(provider, [sender.secret()])
        .unwrap()
        .verify(&signed.headers, signed.body)
        .unwrap()
}

fn delivery(body: impl ToString) -> Delivery {
    delivery_as(Provider::doquill(), body.to_string(), &[])
}

fn succeeded(change: impl FnOnce(&mut Value)) -> Value {
    let mut event = json!({
        "id": "evt 1", "type": "render.succeeded", "created_at": "2026-10-09T12:00:03.512Z",
        "data": {
            "job_id": "job", "file_id": "f-1", "template_id": "tpl", "template_version": 3, "filename": "ré\"sumé.pdf",
            "content_type": "application/pdf", "size": 5_000_000_000_u64, "tags": ["a:1", "", "ü\n"]
        }
    });
    change(&mut event);
    event
}

fn render(body: impl ToString) -> RenderSucceeded {
    match delivery(body).parse().unwrap() {
        Event::RenderSucceeded(render) => render,
        other => panic!("{other:?}"),
    }
}

fn error_of(body: impl ToString) -> String {
    delivery(body).parse::<Event>().unwrap_err().to_string()
}

#[test]
fn every_documented_field_is_read() {
    let event = render(succeeded(|_| {}));
    assert_eq!((&*event.id, event.created_at.as_millisecond()), ("evt 1", 1_791_547_203_512));
    assert_eq!([&event.job_id, &event.file_id, &event.template_id], ["job", "f-1", "tpl"]);
    assert_eq!((&*event.filename, &*event.content_type), ("ré\"sumé.pdf", "application/pdf"));
    assert_eq!((event.template_version, event.size), (3, 5_000_000_000));
    assert_eq!(Vec::from_iter(event.tags.iter()), ["a:1", "", "ü\n"]);
    assert!(
        event.tags.contains("a:1")
            && !event.tags.contains("a")
            && event.tags.len() == 3
            && !event.tags.is_empty()
    );
    assert_eq!(event.download_path(), "/v1/files/f-1/content");
    let odd = render(succeeded(|event| event["data"]["file_id"] = "../a?b".into()));
    assert_eq!(odd.download_path(), "/v1/files/%2E%2E%2Fa%3Fb/content");

    let failed = delivery(doquill::render_failed());
    let Event::RenderFailed(failure) = failed.parse().unwrap() else { panic!() };
    assert_eq!(
        (Some(&*failure.id), &*failure.error, failure.template_version),
        (failed.id(), "a font is missing", 7)
    );
    assert!(failure.created_at > event.created_at);
}

#[test]
fn the_layout_of_the_json_does_not_matter() {
    let event = succeeded(|_| {});
    let type_first = format!(
        r#"{{"t\u0079pe":"render\u002esucceeded","id":"evt 1","created_at":"2026-10-09T14:00:03.512+02:00","data":{}}}"#,
        event["data"]
    );
    let with_decoy = succeeded(|event| event["data"]["type"] = "render.failed".into()).to_string();
    for body in [
        type_first,
        with_decoy,
        format!("\u{feff}{event}"),
        format!("{event:#}\n").replace('\n', "\r\n"),
    ] {
        assert_eq!(render(&body), render(&event), "{body}");
    }
}

#[test]
fn only_the_top_level_type_counts_wherever_it_is() {
    for (body, expected) in [
        (r#"{"data":{"type":"inner"},"type":"a"}"#, Some("a")),
        ("{\"data\": 1 ,\r\n \"type\" : \"é\"\r\n}\r\n", Some("é")),
        (r#"{"data":1,"type":""}"#, Some("")),
        (r#"{"data":1,"type":"\u0061\""}"#, Some("a\"")),
        (r#"{"data":1,"type":"a\\"}"#, Some("a\\")),
        (r#"{"type":"a","data":{"n":1,"type":"inner"}}"#, Some("a")),
        (r#"{"type":"a","data":[{"n":1,"type":"inner"}]}"#, Some("a")),
        (r#"{"type":"a","subtype":"b"}"#, Some("a")),
        (r#"{"type":"a","x,\"type":"b"}"#, Some("a")),
        (r#"{"type":"a","note":",\"type\":\"b"}"#, Some("a")),
        (r#"{"type":"a","x,":":"}"#, Some("a")),
        (r#"{"n":1,"kind":"type"}"#, None),
        (r#"[{"n":1,"type":"inner"}]"#, None),
    ] {
        assert_eq!(delivery(body).event_type(), expected, "{body}");
    }
    let nested = Provider::doquill().event_type([Field::body("event.type")]);
    let body = r#"{"event":{"type":"a"},"event.type":"b"}"#;
    assert_eq!(delivery_as(nested, body, &[]).event_type(), Some("a"));
}

#[test]
fn the_providers_field_decides_a_doquill_events_type() {
    let body = succeeded(|event| event["kind"] = "webhook.ping".into()).to_string();
    for place in [Field::body("kind"), Field::header("x-type")] {
        let provider = Provider::doquill().event_type([place]);
        let delivery = delivery_as(provider, &body, &[("x-type", "webhook.ping")]);
        assert!(matches!(delivery.parse(), Ok(Event::Ping(_))));
    }
}

#[test]
fn a_changed_event_parses_or_says_where_it_does_not() {
    assert_eq!(
        render(succeeded(|event| event["data"]["pages"] = json!([{}]))),
        render(succeeded(|_| {}))
    );
    assert!(render(succeeded(|event| event["data"]["tags"] = Value::Null)).tags.is_empty());
    assert!(
        render(succeeded(|event| drop(event["data"].as_object_mut().unwrap().remove("tags"))))
            .tags
            .is_empty()
    );

    for (body, expected) in [
        (
            succeeded(|event| event["data"]["size"] = "private, expected x".into()).to_string(),
            "at data.size: expected u64",
        ),
        (
            succeeded(|event| event["data"]["tags"] = json!(["a", ["private"]])).to_string(),
            "at data.tags[1]: expected a string",
        ),
        (
            succeeded(|event| event["created_at"] = "private".into()).to_string(),
            "at created_at: not a valid value",
        ),
        (
            succeeded(|event| event["data"] = json!({})).to_string(),
            "at data: missing field `job_id`",
        ),
        (succeeded(|event| event["type"] = Value::Null).to_string(), "no event type"),
        (format!("{} private", succeeded(|_| {})), "not JSON"),
        (r#"{"type":"render.queued","data":"#.into(), "not JSON"),
        ("private".into(), "not JSON"),
    ] {
        let error = error_of(&body);
        assert!(error.contains(expected) && !error.contains("private"), "{body}: {error}");
    }
}

#[test]
fn unknown_types_and_pings_keep_their_raw_data() {
    let Event::Unknown(bare) =
        delivery(r#"{"type":"render.queued","data":{"a": 1}}"#).parse().unwrap()
    else {
        panic!()
    };
    assert_eq!(
        (&*bare.event_type, bare.data.get(), bare.id, bare.created_at),
        ("render.queued", r#"{"a": 1}"#, None, None)
    );
    let Event::Unknown(full) = delivery(doquill::envelope("x", "null")).parse().unwrap() else {
        panic!()
    };
    assert!(full.id.is_some() && full.created_at.is_some());

    for (rest, data) in [("", "null"), (r#","data":null"#, "null"), (r#","data":[1]"#, "[1]")] {
        let body = format!(
            r#"{{"id":"p","type":"webhook.ping","created_at":"2026-10-09T12:00:03Z"{rest}}}"#
        );
        let Event::Ping(ping) = delivery(body).parse().unwrap() else { panic!() };
        assert_eq!((&*ping.id, ping.data.get()), ("p", data));
    }
}

#[derive(Debug, PartialEq, Deserialize)]
enum Own {
    #[serde(rename = "a.struct", alias = "a.old")]
    Struct { amount: u32 },
    #[serde(rename = "a.newtype")]
    Newtype(Option<Vec<u8>>),
    #[serde(rename = "a.tuple")]
    Tuple(u8, u8),
    #[serde(rename = "a.unit")]
    Unit,
    #[serde(rename = "/deploy")]
    Command { text: String },
}

fn own(delivery: Delivery) -> Result<Own, String> {
    match delivery.parse().map_err(|error| error.to_string())? {
        OrUnknown::Known(event) => Ok(event),
        OrUnknown::Unknown(event) => Err(format!("unknown {} {}", event.event_type, event.data)),
    }
}

#[test]
fn an_enum_of_ones_own_has_three_outcomes() {
    let read = |body: &str| own(delivery(body));
    assert_eq!(
        read(r#"{"type":"a.struct","data":{"amount":5,"new":1}}"#),
        Ok(Own::Struct { amount: 5 })
    );
    assert_eq!(read(r#"{"data":{"amount":5},"type":"a.old"}"#), Ok(Own::Struct { amount: 5 }));
    assert_eq!(read(r#"{"type":"a.newtype","data":[1]}"#), Ok(Own::Newtype(Some(vec![1]))));
    assert_eq!(read(r#"{"type":"a.newtype"}"#), Ok(Own::Newtype(None)));
    assert_eq!(read(r#"{"type":"a.tuple","data":[1,2]}"#), Ok(Own::Tuple(1, 2)));
    assert_eq!(read(r#"{"type":"a.unit","data":{"ignored":true}}"#), Ok(Own::Unit));
    assert_eq!(read(r#"{"type":"a.unit"}"#), Ok(Own::Unit));
    assert_eq!(read(r#"{"type":"b","data":{"a":1}}"#), Err(r#"unknown b {"a":1}"#.into()));
    assert!(
        read(r#"{"type":"a.struct","data":{"amount":"x"}}"#)
            .unwrap_err()
            .contains("at data.amount")
    );
    assert!(read(r#"{"type":"a.struct"}"#).unwrap_err().contains("missing field `amount`"));

    #[derive(Debug, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        A,
    }
    let tagged = delivery(r#"{"type":"A"}"#);
    assert!(tagged.parse::<OrUnknown<Tagged>>().unwrap_err().to_string().contains("plain enum"));
    assert!(matches!(tagged.parse(), Ok(Tagged::A)));
}

#[test]
fn the_provider_says_where_type_and_data_are() {
    let expected = Ok(Own::Struct { amount: 5 });
    let github =
        |body| own(delivery_as(Provider::github(), body, &[("x-github-event", "a.struct")]));
    assert_eq!(github(r#"{"amount":5}"#), expected);
    assert_eq!(github("payload=%7B%22amount%22%3A+5%7D"), expected);
    assert_eq!(
        own(delivery_as(
            Provider::slack(),
            r#"{"type":"event_callback","event":{"type":"a.struct","amount":5}}"#,
            &[]
        )),
        expected
    );
    assert_eq!(
        own(delivery_as(
            Provider::discord_events(),
            r#"{"type":1,"event":{"type":"a.struct","data":{"amount":5}}}"#,
            &[]
        )),
        expected
    );

    let slack = |body| own(delivery_as(Provider::slack(), body, &[]));
    assert_eq!(slack("command=%2Fdeploy&text=a+b"), Ok(Own::Command { text: "a b".into() }));
    assert_eq!(slack("command=%2Fother"), Err(r#"unknown /other {"command":"/other"}"#.into()));
}

#[test]
fn an_id_in_the_body_is_read_exactly() {
    for (json, id) in [
        (r#""a\"\u0062""#, Some("a\"b")),
        ("123456789012345678901234567890", Some("123456789012345678901234567890")),
        ("-1", Some("-1")),
        ("null", None),
        ("[]", None),
    ] {
        assert_eq!(delivery_as(Provider::stripe(), format!(r#"{{"id":{json}}}"#), &[]).id(), id);
    }
}

#[test]
fn an_unsigned_content_type_cannot_change_what_json_says() {
    let body = r#"{"title":"&amount=9&payload={}&","amount":5}"#;
    let headers =
        [("x-github-event", "a.struct"), ("content-type", "application/x-www-form-urlencoded")];
    assert_eq!(own(delivery_as(Provider::github(), body, &headers)), Ok(Own::Struct { amount: 5 }));
}

#[test]
fn deep_nesting_is_refused_where_it_is_read_and_harmless_where_it_is_not() {
    let nested =
        |depth| format!(r#"{{"data":{}{},"type":"deep"}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(delivery(nested(126)).parse::<Value>().is_ok());
    assert!(
        delivery(nested(127)).parse::<Value>().unwrap_err().to_string().contains("recursion limit")
    );
    assert!(matches!(delivery(nested(500_000)).parse(), Ok(Event::Unknown(_))));
}

#[test]
fn another_providers_event_is_not_read_as_an_unknown_doquill_one() {
    let read = |provider| delivery_as(provider, doquill::ping(), &[]).parse::<Event>();
    assert!(read(Provider::standard()).is_ok());
    assert!(read(Provider::stripe()).unwrap_err().to_string().contains("name its type"));
}

#[test]
fn only_unpaired_surrogates_are_replaced() {
    for (escaped, text) in [
        (r"\ud83d", "\u{fffd}"),
        (r"\uDE00a", "\u{fffd}a"),
        (r"\ud83d\n\ude00", "\u{fffd}\n\u{fffd}"),
        (r"\ud83d\ud83d\ude00\ude00", "\u{fffd}😀\u{fffd}"),
        (r"\ud83d\u0041", "\u{fffd}A"),
        (r"\\ud83d\\\ud83d", "\\ud83d\\\u{fffd}"),
    ] {
        let body = format!(r#"{{"{escaped}":1,"id":"A","type":"{escaped}"}}"#);
        let delivery = delivery_as(Provider::stripe(), body, &[]);
        assert_eq!((delivery.id(), delivery.event_type()), (Some("A"), Some(text)));
        assert_eq!(delivery.parse::<Value>().unwrap(), json!({ text: 1, "id": "A", "type": text }));
    }
    let tagged = succeeded(|_| {}).to_string().replace("a:1", r"a:\ud83d");
    assert!(render(tagged).tags.contains("a:\u{fffd}"));
    let Event::Ping(ping) =
        delivery(doquill::envelope("webhook.ping", r#""\ud83d""#)).parse().unwrap()
    else {
        panic!()
    };
    assert_eq!(ping.data.get(), r#""\ufffd""#);
    // Two such ids would become one, and the second event would be dropped.
    assert_eq!(delivery_as(Provider::stripe(), r#"{"id":"\ud83d"}"#, &[]).id(), None);
}

#[test]
fn a_field_is_read_by_its_path_or_name() {
    let json = delivery(r#"{"list":[{"n":1},{"n":2},3],"map":{"0":4},"none":null}"#);
    let number = |path| json.field::<u8>(path).unwrap();
    assert_eq!(["list.0.n", "list.1.n", "list.2", "map.0"].map(number), [1, 2, 3, 4].map(Some));
    assert_eq!(["list.3", "list.n", "none", "none.n", "absent"].map(number), [None; 5]);
    assert!(
        json.field::<u8>("list.0").unwrap_err().to_string().contains("at list[0]: expected u8")
    );

    let form = delivery("n=1&list=2&list=3&empty=&text=private");
    assert_eq!(
        ["n", "empty", "absent"].map(|name| form.field(name).unwrap()),
        [Some(1), None, None]
    );
    assert_eq!(form.field("list").unwrap(), Some(vec![2, 3]));
    assert!(form.field::<u8>("text").unwrap_err().to_string().ends_with("at text: expected u8"));
}

#[test]
fn a_form_fills_the_usual_types_and_never_drops_a_value() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Status {
        Sent,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Sid(String);
    #[derive(Debug, PartialEq, Deserialize)]
    struct Callback {
        status: Status,
        sid: Sid,
        price: f64,
        last: bool,
        tags: Option<Vec<String>>,
    }
    let form = delivery("tags=a&status=Sent&sid=007&price=-0.5&last=true&tags=&other=1&other=2");
    let tags = Some(vec!["a".into(), String::new()]);
    assert_eq!(
        form.parse::<Callback>().unwrap(),
        Callback { status: Status::Sent, sid: Sid("007".into()), price: -0.5, last: true, tags }
    );
    assert_eq!(form.parse::<Vec<(String, String)>>().unwrap().len(), 8);
    let error = form.parse::<std::collections::HashMap<String, String>>().unwrap_err();
    assert!(error.to_string().ends_with("at tags: expected a string"), "{error}");
}

#[test]
fn the_signer_puts_an_id_in_an_array() {
    let sender = Sender::random(Provider::davi().id(Field::body("entry.0.id")));
    assert_eq!(
        sender.request(r#"{"entry":[{}]}"#).id("A").sign().body,
        r#"{"entry":[{"id":"A"}]}"#
    );
}
