use std::{collections::BTreeMap, time::Duration};

use hookward::{
    Delivery, Head, Provider, Secret, Verifier, VerifyError,
    provider::{Field, TimeFormat},
    testing::{Sender, SignedRequest},
};
use hookward_tests::{TWILIO_URL, providers};
use serde::Deserialize;

use crate::{NOW, at};

#[derive(Deserialize)]
struct Vector {
    provider: String,
    secret: String,
    url: Option<String>,
    now: Option<u64>,
    headers: BTreeMap<String, String>,
    body: String,
}

#[derive(Deserialize)]
struct Fixture {
    #[serde(flatten)]
    vector: Vector,
    name: String,
    signing_secret: String,
    signature_header: String,
    id: Option<String>,
    event_type: Option<String>,
}

impl Vector {
    fn provider(&self) -> Provider {
        let all = providers(self.url.as_deref().unwrap_or(TWILIO_URL));
        all.into_iter().find(|provider| provider.name() == self.provider).unwrap()
    }

    fn verify(&self) -> Delivery {
        let now = at(self.now.unwrap_or(0));
        let secret = Secret::new(&self.secret).danger_allow_any_text();
        let verifier = Verifier::new(self.provider(), [secret]).unwrap().clock(move || now);
        let headers = Vec::from_iter(&self.headers);
        assert!(
            verifier.verify(&headers, format!("{} ", self.body)).is_err(),
            "{} took a changed body",
            self.provider
        );
        verifier
            .verify(&headers, self.body.clone())
            .unwrap_or_else(|error| panic!("{}: {error}", self.provider))
    }
}

fn fixtures() -> Vec<Fixture> {
    serde_json::from_str(include_str!("../sdk/fixtures.json")).unwrap()
}

#[test]
fn we_accept_what_the_vendors_sdks_sign_and_accept() {
    for fixture in fixtures() {
        let delivery = fixture.vector.verify();
        let what = format!("{}: {}", fixture.vector.provider, fixture.name);
        assert_eq!(
            (delivery.id(), delivery.event_type()),
            (fixture.id.as_deref(), fixture.event_type.as_deref()),
            "{what}"
        );
        assert!(delivery.parse::<serde_json::Value>().unwrap().is_object(), "{what}");
    }
    let covered: Vec<_> = fixtures().into_iter().map(|fixture| fixture.vector.provider).collect();
    let without_sdk: Vec<_> = providers(TWILIO_URL)
        .map(|provider| provider.name().to_owned())
        .into_iter()
        .filter(|name| !covered.contains(name))
        .collect();
    assert_eq!(without_sdk, ["doquill", "davi"]);
}

#[test]
fn we_sign_exactly_what_the_vendors_sdks_accept() {
    for Fixture { vector, name, signing_secret, signature_header, id, .. } in fixtures() {
        let secret = if name.starts_with("raw key") {
            Secret::from_bytes(signing_secret)
        } else {
            Secret::new(signing_secret)
        };
        let sender = Sender::new(vector.provider(), secret).unwrap();
        let mut draft = sender.request(vector.body.clone());
        // Setting what the body already holds would have it written out again.
        if vector.provider != "linear" {
            draft = draft.at(at(vector.now.unwrap()));
        }
        if let Some(id) = id.filter(|id| vector.headers.values().any(|value| value == id)) {
            draft = draft.id(&id);
        }
        assert_eq!(
            draft.sign().header(&signature_header),
            Some(&*vector.headers[&signature_header]),
            "{}: {name}",
            vector.provider
        );
    }
}

#[test]
#[ignore = "needs HOOKWARD_VECTORS, the path of a file of vendors' published examples"]
fn published_vectors_verify() {
    let file = std::fs::read_to_string(std::env::var("HOOKWARD_VECTORS").unwrap()).unwrap();
    let vectors: Vec<Vector> = serde_json::from_str(&file).unwrap();
    assert!(!vectors.is_empty());
    for vector in vectors {
        assert_eq!(vector.verify().body(), vector.body.as_bytes());
    }
}

fn verify(
    provider: Provider,
    sender: &Sender,
    path: &str,
    signed: &SignedRequest,
) -> Result<Delivery, VerifyError> {
    let verifier = Verifier::new(provider, [sender.secret()]).unwrap().clock(|| at(NOW));
    verifier.verify_head(
        &Head::new(path, signed.query.as_deref(), &signed.headers),
        signed.body.clone(),
    )
}

#[test]
fn each_provider_has_its_tolerance() {
    for provider in providers(TWILIO_URL) {
        const HOUR: u64 = 3600;
        let limits = match provider.name() {
            "davi"
            | "github"
            | "shopify"
            | "twilio"
            | "discord-events"
            | "discord-interactions" => None,
            "linear" => Some((8 * HOUR + 60, 60)),
            "paddle" => Some((72 * HOUR + 300, 300)),
            "slack" => Some((25 * HOUR + 300, 300)),
            _ => Some((300, 300)),
        };
        let sender = Sender::random(provider.clone());
        let accepts = |provider: &Provider, time| {
            let signed = sender.request("{}").id("A").at(at(time)).sign();
            verify(provider.clone(), &sender, "", &signed).is_ok()
        };
        let (behind, ahead) = limits.unwrap_or((1_000_000, 1_000_000));
        assert_eq!(
            [NOW - behind - 1, NOW - behind, NOW + ahead, NOW + ahead + 1]
                .map(|time| accepts(&provider, time)),
            [limits.is_none(), true, true, limits.is_none()],
            "{provider:?}"
        );
        if limits.is_some() {
            let strict = provider.tolerance(Duration::from_secs(5));
            assert_eq!([NOW - 5, NOW - 6].map(|time| accepts(&strict, time)), [true, false]);
        }
    }
}

#[test]
fn only_githubs_id_differs_from_format_1s() {
    for Fixture { mut vector, id, .. } in fixtures() {
        vector.headers.insert("x-github-hook-id".into(), "7".into());
        let expected = if vector.provider == "github" { id.map(|id| id + ":7") } else { id };
        assert_eq!(vector.verify().id(), expected.as_deref());
    }
}

#[test]
fn a_time_in_davis_body_can_be_checked() {
    let sender = Sender::random(Provider::davi());
    let davi = Provider::davi().timestamp(Field::body("timestamp"), TimeFormat::Rfc3339);
    let check =
        |body: &'static str| verify(davi.clone(), &sender, "", &sender.request(body).sign());
    assert!(check(r#"{"timestamp":"2021-02-25T16:02:10.5+01:00"}"#).is_ok());
    assert!(matches!(check(r#"{"timestamp":"2021-02-25T14:02:10Z"}"#), Err(VerifyError::Stale(_))));
    assert!(matches!(check(r#"{"timestamp":1614265330}"#), Err(VerifyError::MalformedTimestamp)));
    assert!(matches!(check("{}"), Err(VerifyError::Missing(_))));
}

#[test]
fn shopify_has_two_header_families_and_only_listed_headers_are_kept() {
    let sender = Sender::random(Provider::shopify());
    let draft = sender
        .request("{}")
        .id("7")
        .event_type("orders/paid")
        .header("X-Shopify-Shop-Domain", "shop.example");
    let mut signed = draft.header("authorization", "Basic x").sign();
    for _ in 0..2 {
        let delivery = verify(Provider::shopify(), &sender, "", &signed).unwrap();
        assert_eq!((delivery.id(), delivery.event_type()), (Some("7"), Some("orders/paid")));
        assert_eq!(
            (delivery.header("X-Shopify-Shop-Domain"), delivery.header("authorization")),
            (Some("shop.example"), None)
        );
        signed
            .headers
            .iter_mut()
            .for_each(|(name, _)| *name = name.replace("x-shopify", "shopify"));
    }
}

#[test]
fn twilio_signs_the_configured_url() {
    let sender = Sender::random(Provider::twilio("https://example.com/sms?line=1"));
    for body in ["Body=hello&From=1", r#"{"a":1}"#] {
        let signed = sender.request(body).header("host", "evil.example").sign();
        let query = signed.query.as_deref().unwrap();
        assert_eq!(query.starts_with("line=1&bodySHA256="), body.starts_with('{'), "{query}");
        let accepts = |url, path| verify(Provider::twilio(url), &sender, path, &signed).is_ok();
        assert!(accepts("https://example.com/sms", "/rewritten-by-a-proxy"));
        assert!(accepts("https://example.com:443/sms", "/sms"));
        assert!(accepts("https://example.com", "/sms"));
        assert!(!accepts("https://example.com", "/voice"));
        assert!(!accepts("http://example.com/sms", "/sms"));
        assert!(!accepts("https://evil.example/sms", "/sms"));
    }
    for (with_port, without) in [
        ("https://a.example:443/x", "https://a.example/x"),
        ("http://a.example:80/x", "http://a.example/x"),
    ] {
        let sender = Sender::random(Provider::twilio(with_port));
        assert!(
            verify(Provider::twilio(without), &sender, "/x", &sender.request("a=1").sign()).is_ok()
        );
    }
    let at_root = Sender::random(Provider::twilio("https://a.example/"));
    assert!(
        verify(
            Provider::twilio("https://a.example"),
            &at_root,
            "/",
            &at_root.request("a=1").sign()
        )
        .is_ok()
    );
    let with_fields = |count: usize| {
        let signed = sender.request(vec!["a=1"; count].join("&")).sign();
        verify(Provider::twilio("https://example.com/sms"), &sender, "", &signed).is_ok()
    };
    assert_eq!([4096, 4097].map(with_fields), [true, false]);
    for url in ["example.com/sms", "/sms", "", "ftp://example.com"] {
        assert!(Verifier::new(Provider::twilio(url), [sender.secret()]).is_err(), "{url}");
    }
}
