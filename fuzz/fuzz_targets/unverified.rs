//! Bodies and tokens that are parsed before verification: noise is spliced into an authentic
//! request, and whatever still verifies must show a handler the signed values.
#![no_main]

use std::{sync::LazyLock, time::UNIX_EPOCH};

use hookward::{
    Head, Provider, Verifier,
    provider::Settings,
    scheme::Protection,
    testing::{Sender, SignedRequest},
};
use serde_json::Value;

struct Case {
    verifier: Verifier,
    signed: SignedRequest,
    /// The header that takes the noise, or else the body does.
    header: Option<&'static str>,
    pointers: Vec<String>,
}

const ADYEN: &str = r#"{"notificationItems":[{"NotificationRequestItem":{"pspReference":"p","eventCode":"e","amount":{"value":1,"currency":"EUR"}}}]}"#;

static CASES: LazyLock<[Case; 8]> = LazyLock::new(|| {
    [
        ("adyen", None, ADYEN),
        ("mailgun", None, r#"{"signature":{"token":"t"},"event-data":{"id":"a"}}"#),
        ("sns", None, r#"{"Type":"Notification","MessageId":"a","Message":"m"}"#),
        ("google-pubsub", Some("authorization"), "{}"),
        ("gitea", None, "payload=%7B%22a%22%3A1%7D"),
        ("postmark", Some("authorization"), "{}"),
        ("paypal", Some("paypal-cert-url"), "{}"),
        ("sendgrid", Some("x-twilio-email-event-webhook-signature"), "[{}]"),
    ]
    .map(|(name, header, body)| {
        let provider = Provider::from_name(name, &Settings::example()).unwrap();
        let pointers = match provider.describe().coverage.protects {
            Protection::Fields(paths) => {
                paths.iter().map(|path| format!("/{}", path.replace('.', "/"))).collect()
            }
            _ => Vec::new(),
        };
        let sender = Sender::random(provider.clone());
        let verifier = Verifier::new(provider, [sender.secret()]).unwrap().clock(|| UNIX_EPOCH);
        Case { verifier, signed: sender.request(body).at(UNIX_EPOCH).sign(), header, pointers }
    })
});

impl Case {
    /// Each event's signed values, as a handler's own parser reads them.
    fn signed_values(&self, headers: &[(&str, Vec<u8>)], body: Vec<u8>) -> Vec<Vec<String>> {
        let events = self.verifier.verify_events(&Head::new("", None, headers), body);
        let events = events.iter().flatten().filter_map(|event| event.parse::<Value>().ok());
        let text = |value: Option<&Value>| match value {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        events.map(|json| self.pointers.iter().map(|at| text(json.pointer(at))).collect()).collect()
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, u16, u8, &[u8])| {
    let (case, position, removed, noise) = input;
    let case = &CASES[usize::from(case) % CASES.len()];
    let splice = |text: &[u8]| {
        let (before, after) = text.split_at(usize::from(position) % (text.len() + 1));
        [before, noise, after.get(usize::from(removed)..).unwrap_or_default()].concat()
    };
    let lines = case.signed.headers.iter();
    let mut headers =
        Vec::from_iter(lines.map(|(name, value)| (&**name, value.clone().into_bytes())));
    let mut body = case.signed.body.to_vec();
    let genuine = case.signed_values(&headers, body.clone());
    assert_eq!(genuine.len(), 1);
    match headers.iter_mut().find(|(name, _)| Some(*name) == case.header) {
        Some((_, value)) => *value = splice(value),
        None => body = splice(&body),
    }
    // Mailgun joins its two with nothing between them, so only their whole is compared.
    for values in case.signed_values(&headers, body) {
        assert_eq!(values.concat(), genuine[0].concat());
    }
});
