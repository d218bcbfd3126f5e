//! Every built-in sender, against requests that Hookward's own signer did not make.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use hookward::{
    Head, Provider, Secret, Verifier, VerifyError,
    provider::{Description, Field},
    testing::Sender,
};
use hookward_tests::{all_providers, named};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{NOW, at, hex, hmac_sha256};

const KEY: &str = "q8Vn2xLr5TzKd0Wc7HbYs3Jm";
type Events = Vec<(Option<String>, Option<String>)>;

#[derive(Deserialize)]
struct Request {
    headers: BTreeMap<String, String>,
    body: String,
}

#[derive(Deserialize)]
struct Fixture {
    provider: String,
    secret: String,
    now: u64,
    #[serde(flatten)]
    genuine: Request,
    altered: Request,
    events: Events,
}

fn events(name: &str, secret: &str, now: u64, request: &Request) -> Result<Events, VerifyError> {
    let verifier =
        Verifier::new(named(name), [Secret::new(secret)]).unwrap().clock(move || at(now));
    let headers = Vec::from_iter(&request.headers);
    let events =
        verifier.verify_events(&Head::new("/hook", None, &headers), request.body.clone())?;
    let own = |text: Option<&str>| text.map(str::to_owned);
    Ok(events.iter().map(|event| (own(event.id()), own(event.event_type()))).collect())
}

fn fixtures() -> Vec<Fixture> {
    serde_json::from_str(include_str!("../sdk/senders.json")).unwrap()
}

#[test]
fn we_accept_and_refuse_what_the_vendors_sdks_do() {
    assert!(fixtures().len() >= 19);
    for Fixture { provider, secret, now, genuine, altered, events: expected } in fixtures() {
        assert_eq!(events(&provider, &secret, now, &genuine), Ok(expected), "{provider}");
        assert_eq!(
            events(&provider, &secret, now, &altered),
            Err(VerifyError::Mismatch),
            "{provider}"
        );
    }
}

#[test]
fn events_that_differ_in_one_field_have_different_ids() {
    let adyen = json!({
        "pspReference": "P", "originalReference": "O", "merchantAccountCode": "A",
        "merchantReference": "R", "eventCode": "RECURRING_CONTRACT", "success": "true",
        "amount": { "value": 0, "currency": "EUR" },
    });
    let hubspot = json!({
        "eventId": 1, "portalId": 1, "subscriptionId": 1, "occurredAt": 1, "fromObjectId": 1,
        "toObjectId": 2, "associationType": "CONTACT_TO_COMPANY", "associationTypeId": 1,
        "associationRemoved": false, "isPrimaryAssociation": false,
    });
    for (name, event) in [("adyen", adyen), ("hubspot", hubspot)] {
        let mut events = vec![event.clone()];
        for (key, value) in event.as_object().unwrap() {
            let mut other = event.clone();
            other[key] = match value {
                Value::Bool(_) => json!(true),
                Value::Object(_) => json!({ "value": 0, "currency": "USD" }),
                _ => json!("9"),
            };
            events.push(other);
        }
        let sender = Sender::random(named(name));
        let verifier = Verifier::new(named(name), [sender.secret()]).unwrap();
        let ids = BTreeSet::from_iter(events.iter().map(|event| {
            let body = match name {
                "adyen" => json!({ "notificationItems": [{ "NotificationRequestItem": event }] }),
                _ => json!([event]),
            };
            let signed = sender.request(body.to_string()).sign();
            let head = Head::new("/hook", None, &signed.headers);
            verifier.verify_events(&head, signed.body.clone()).unwrap()[0].id().unwrap().to_owned()
        }));
        assert_eq!(ids.len(), events.len(), "{name}");
    }
}

#[test]
fn a_signed_field_cannot_be_given_a_second_value() {
    for (name, from, to) in [
        ("adyen", r#""success": "true""#, r#""success": "true", "success": "false""#),
        ("adyen", r#""success": "true""#, r#""success": "true", "\u0073uccess": "false""#),
        ("adyen", r#""value": 1130"#, r#""value": 1130, "value": 1"#),
        ("adyen", r#""success": "true""#, r#""success": "true", "originalReference": ["X"]"#),
        ("adyen", "\n ]", r#"], "notificationItems": []"#),
        ("adyen", "\n ]", r#", {"NotificationRequestItem": {"eventCode": "REFUND"}}]"#),
        ("sns", r#""MessageId""#, r#""Message":"other","MessageId""#),
        ("sns", r#""MessageId""#, r#""SubscribeURL":"https://example.com/","MessageId""#),
    ] {
        let mut fixture = fixtures().into_iter().find(|fixture| fixture.provider == name).unwrap();
        assert!(fixture.genuine.body.contains(from), "{from}");
        fixture.genuine.body = fixture.genuine.body.replacen(from, to, 1);
        assert!(events(name, &fixture.secret, fixture.now, &fixture.genuine).is_err(), "{to}");
    }
    let empty = Request { headers: BTreeMap::new(), body: r#"{"notificationItems":[]}"#.into() };
    assert!(events("adyen", &hex(KEY.as_bytes()), NOW, &empty).is_err());
}

/// Each header is as the vendor's docs give it. `HEX`, `B64` and `SHA1` stand for the HMAC of the
/// text in the third column and then the body.
#[test]
fn senders_with_no_sdk_verify_as_documented() {
    const ISO: &str = "2021-02-25T15:02:10.123456789Z";
    let zoom = format!("v0:{NOW}:");
    let twitch = format!("e1{ISO}");
    #[rustfmt::skip]
    let cases = [
        ("bitbucket", "x-hub-signature: sha256=HEX|x-request-uuid: e1|x-event-key: repo:push", "", "{}", "e1 repo:push"),
        ("gitea", "x-gitea-signature: HEX|x-gitea-delivery: e1|x-gitea-event: push", "", "{}", "e1 push"),
        ("meta", "x-hub-signature-256: sha256=HEX", "", r#"{"entry":[{"id":"1"},{"id":"1"}],"object":"page"}"#, "- page,- page"),
        ("dropbox", "x-dropbox-signature: HEX", "", "{}", "- -"),
        ("lemon-squeezy", "x-signature: HEX", "", r#"{"meta":{"event_name":"order_created"}}"#, "- order_created"),
        ("woocommerce", "x-wc-webhook-signature: B64|x-wc-webhook-topic: order.created|x-wc-webhook-delivery-id: 1", "", "{}", "- order.created"),
        ("sentry", "sentry-hook-signature: HEX|request-id: e1|sentry-hook-resource: issue", "", r#"{"action":"created"}"#, "e1 issue.created"),
        ("pagerduty", "x-pagerduty-signature: v1=00,v1=HEX", "", r#"{"event":{"id":"e1","event_type":"incident.resolved"}}"#, "e1 incident.resolved"),
        ("quickbooks", "intuit-signature: B64", "", r#"[{"id":"a:b","intuitaccountid":"c"},{"id":"a","intuitaccountid":"b:c"}]"#, "a%3Ab:c -,a:b%3Ac -"),
        ("quickbooks", "intuit-signature: B64", "", r#"{"eventNotifications":[]}"#, "- -"),
        ("docusign", "x-docusign-signature-1: AAAA|X-DocuSign-Signature-2: B64", "", r#"{"event":"envelope-sent"}"#, "- envelope-sent"),
        ("vercel", "x-vercel-signature: SHA1", "", r#"{"id":"e1","type":"deployment.error"}"#, "e1 deployment.error"),
        ("intercom", "x-hub-signature: sha1=SHA1", "", r#"{"type":"notification_event","id":null,"topic":"ping"}"#, "- ping"),
        ("zoom", "x-zm-signature: v0=HEX|x-zm-request-timestamp: NOW", &zoom, r#"{"event":"meeting.ended"}"#, "- meeting.ended"),
        ("twitch", "twitch-eventsub-message-signature: sha256=HEX|twitch-eventsub-message-id: e1|twitch-eventsub-message-timestamp: ISO", &twitch, r#"{"subscription":{"type":"stream.online","status":"enabled"}}"#, "e1 stream.online"),
        ("twitch", "twitch-eventsub-message-signature: sha256=HEX|twitch-eventsub-message-id: e1|twitch-eventsub-message-timestamp: ISO", &twitch, r#"{"subscription":{"type":"stream.online","status":"user_removed"}}"#, "e1 revocation"),
        ("zendesk", "x-zendesk-webhook-signature: B64|x-zendesk-webhook-signature-timestamp: ISO|x-zendesk-webhook-invocation-id: e1", ISO, r#"{"id":"7"}"#, "e1 -"),
        ("gitlab-token", "x-gitlab-token: KEY|idempotency-key: e1", "", r#"{"object_kind":"push"}"#, "e1 push"),
        ("telegram", "x-telegram-bot-api-secret-token: KEY", "", r#"{"update_id":7,"poll":{}}"#, "7 poll"),
        ("postmark", "authorization: basic BASIC", "", r#"{"RecordType":"Bounce"}"#, "- Bounce"),
        ("mailgun", "", "", r#"{"signature":{"timestamp":"NOW","token":"t","signature":"TOKEN"},"event-data":{"id":"e1","timestamp":1.5,"event":"opened"}}"#, "e1:1.5 opened"),
    ];
    for (name, headers, before, body, expected) in cases {
        let secret =
            |key: &str| if name == "postmark" { format!("user:{key}") } else { key.into() };
        let content = format!("{before}{body}");
        let mac = hmac_sha256(KEY.as_bytes(), content.as_bytes());
        let sha1 =
            Hmac::<sha1::Sha1>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(&content);
        let words = [
            ("HEX", hex(&mac)),
            ("SHA1", hex(&sha1.finalize().into_bytes())),
            ("TOKEN", hex(&hmac_sha256(KEY.as_bytes(), format!("{NOW}t").as_bytes()))),
            ("NOW", NOW.to_string()),
            ("ISO", ISO.into()),
            ("KEY", KEY.into()),
            ("BASIC", BASE64_STANDARD.encode(secret(KEY))),
            ("B64", BASE64_STANDARD.encode(&mac)),
        ];
        let fill = |text: &str| {
            words.iter().fold(text.to_owned(), |text, (word, value)| text.replace(word, value))
        };
        let headers = headers.split('|').filter_map(|line| line.split_once(": "));
        let request = Request {
            headers: headers.map(|(name, value)| (name.into(), fill(value))).collect(),
            body: fill(body),
        };

        let found = events(name, &secret(KEY), NOW, &request)
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        let show = |text: Option<String>| text.unwrap_or("-".into());
        let found = Vec::from_iter(
            found.into_iter().map(|(id, kind)| format!("{} {}", show(id), show(kind))),
        );
        assert_eq!(found.join(","), expected, "{name}");
        assert_eq!(
            events(name, &secret("Zk3Jm8Qw1Xc7Vb5N"), NOW, &request),
            Err(VerifyError::Mismatch),
            "{name}"
        );
    }
}

#[test]
fn an_origin_takes_the_requests_path_and_the_method_is_signed() {
    let sender = Sender::random(Provider::hubspot("https://example.com/north?a=1"));
    let signed = sender.request("[{}]").sign();
    let accepts = |url, method, path, query| {
        let head = Head::new(path, query, &signed.headers).with_method(method);
        let verifier = Verifier::new(Provider::hubspot(url), [sender.secret()]).unwrap();
        verifier.verify_head(&head, signed.body.clone()).is_ok()
    };
    assert!(accepts("https://example.com/north?a=1", "POST", "/rewritten", None));
    assert!(accepts("https://example.com", "POST", "/north", Some("a=1")));
    assert!(!accepts("https://example.com", "POST", "/south", Some("a=1")));
    assert!(!accepts("https://example.com", "PUT", "/north", Some("a=1")));

    // The start of the body, moved to the end of the query.
    let verifier =
        Verifier::new(Provider::hubspot("https://example.com"), [sender.secret()]).unwrap();
    assert!(
        verifier.verify_head(&Head::new("/north", Some("a=1["), &signed.headers), "{}]").is_err()
    );
}

#[test]
fn gitea_signs_the_json_inside_its_form() {
    let signature = hex(&hmac_sha256(KEY.as_bytes(), br#"{"a":"b c"}"#));
    let headers =
        [("x-gitea-signature", &*signature), ("content-type", "application/x-www-form-urlencoded")];
    let verifier = Verifier::new(Provider::gitea(), [Secret::new(KEY)]).unwrap();
    let form = "payload=%7B%22a%22%3A%22b+c%22%7D";
    let delivery = verifier.verify(&headers, form).unwrap();
    assert_eq!(delivery.field("a").unwrap(), Some("b c".to_owned()));
    assert!(verifier.verify(&headers, format!("{form}&a=d")).is_err());
}

fn table() -> String {
    let mut table = String::from(
        "| Provider | Protects | Id | Id signed | Type | Data | Event time | Oldest request | Body limit | Deadline |\n\
         |---|---|---|---|---|---|---|---|---|---|\n",
    );
    let name = |field: &Field| format!("`{}`", field.body_path().or(field.header_name()).unwrap());
    let list = |fields: &[Field], joint| Vec::from_iter(fields.iter().map(name)).join(joint);
    for provider in all_providers() {
        let facts = provider.describe();
        let Description { name: provider, id, signs_id, data_path, deadline_secs, .. } = &facts;
        let signed = if id.is_empty() {
            ""
        } else if *signs_id {
            "yes"
        } else {
            "no"
        };
        let kind = match &facts.event_type[..] {
            [] if facts.computes_event_type => "computed".to_owned(),
            fields => list(fields, " or "),
        };
        let data = if data_path.is_empty() { String::new() } else { format!("`{data_path}`") };
        let age = facts.max_age_secs.map_or(String::new(), |age| match age {
            ..3600 => format!("{age} s"),
            _ => format!("{} h", age / 3600),
        });
        let (protects, time) = (&facts.coverage.protects, list(facts.event_time.as_slice(), ""));
        let (id, limit) = (list(id, ", "), facts.body_limit >> 20);
        writeln!(table, "| `{provider}` | {protects} | {id} | {signed} | {kind} | {data} | {time} | {age} | {limit} MiB | {deadline_secs} s |").unwrap();
    }
    table
}

#[test]
fn the_manuals_table_is_the_providers_own() {
    let table = table();
    assert!(include_str!("../../docs/providers.md").contains(&table), "it should be:\n{table}");
    assert!(
        Provider::built_in_names().eq(Vec::from_iter(all_providers()).iter().map(Provider::name))
    );
}

#[tokio::test]
async fn a_batchs_events_are_ordered_by_their_own_times() {
    use hookward::{
        Delivery,
        inbox::{Inbox, Worker},
        testing::{MemoryInboxStore, drain},
    };
    let acme = Provider::davi()
        .batch("*")
        .id(Field::body("id"))
        .event_time(Field::body("at"), hookward::provider::TimeFormat::Seconds);
    let inbox = Inbox::new(MemoryInboxStore::new(), "test").order_by("key");
    // Mailgun's seconds have a fraction.
    let body =
        r#"[{"id":"c","key":1,"at":8},{"id":"b","key":1,"at":7.5},{"id":"a","key":1,"at":7.25}]"#;
    Sender::random(acme).request(body).deliver(&inbox, None).await;
    let (seen, order) = std::sync::mpsc::channel();
    drain(Worker::new(inbox, move |event: Delivery| {
        seen.send(event.id().unwrap().to_owned()).unwrap();
        async { Ok(()) }
    }))
    .await;
    assert_eq!(order.try_iter().collect::<String>(), "abc");
}

/// The CLI passes users' input to these functions, so none may panic.
#[test]
fn signing_any_input_gives_a_request_or_an_error() {
    let deep = "[".repeat(1000);
    let not_objects = [&b""[..], b"\xff\xfe", b"null", b"1", b"{", b"a=%", deep.as_bytes()];
    let odd_shapes = [
        "[]",
        "[1,[],{}]",
        "\u{feff}[{}] ",
        r#"{"id":[],"type":{},"event":1,"signature":"x","message":null,"entry":[[],7]}"#,
        r#"{"notificationItems":[1,{"NotificationRequestItem":{"additionalData":[]}}]}"#,
        r#"{"a":"\ud800","Type":1,"Type":2,"webhookTimestamp":1e999}"#,
    ];
    let far_future = at(1 << 50);
    for provider in all_providers() {
        let (sender, facts) = (Sender::random(provider.clone()), provider.describe());
        for body in not_objects.into_iter().chain(odd_shapes.map(str::as_bytes)) {
            let draft = sender.request(body.to_vec());
            let odd = draft.clone().id("\0é").event_type("").header("a b", "\n").at(far_future);
            let signed = [draft.clone().stale(), odd, draft].map(|draft| draft.try_sign().is_ok());
            match facts.signature.body_path() {
                None => assert_eq!(signed, [true; 3], "{provider:?}"),
                Some(_) if not_objects.contains(&body) => assert_eq!(signed, [false; 3]),
                Some(_) => {}
            }
        }
        for text in ["", " ", "\"é\"", "a\nb"] {
            assert!(Sender::new(provider.clone(), Secret::new(text)).is_err(), "{provider:?}");
        }
        // Each of these suits some providers and not others.
        for text in ["é", "v1,", "whsec_é", "whsk_", "whsk_AAAA", "whpk_AAAA", &"00".repeat(64)] {
            if let Ok(sender) = Sender::new(provider.clone(), Secret::new(text)) {
                assert!(sender.request("{}").try_sign().is_ok(), "{provider:?}");
            }
        }
    }
}
