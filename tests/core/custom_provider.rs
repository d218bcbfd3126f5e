use base64::{Engine, prelude::BASE64_STANDARD};
use hookward::{
    Provider, Secret, SecretError, Verifier, VerifyError,
    provider::{Field, TimeFormat},
    scheme::{
        Coverage, Encoding, Hmac, KeyFormat, Material, Message, Protection, Scheme, SignatureKey,
        Signer, Token,
    },
    testing::Sender,
};

use crate::{NOW, at, hex, hmac_sha256};

#[test]
fn an_hmac_provider_takes_a_few_lines() {
    let scheme = Hmac::sha256("{timestamp}|{header:acme-topic}|{body}!")
        .prefix("s=")
        .encoding(Encoding::Base64)
        .key_format(KeyFormat::Hex);
    let acme = Provider::new("acme", "Acme-Signature", scheme)
        .timestamp(Field::header_entry("Acme-Signature", "at="), TimeFormat::Milliseconds)
        .id(Field::body("meta.id"))
        .event_type([Field::header("acme-topic")]);

    let (key, body) = ([3; 16], r#"{"id":"decoy","meta":{"id":42}}"#);
    let signature =
        BASE64_STANDARD.encode(hmac_sha256(&key, format!("{NOW}123|paid|{body}!").as_bytes()));
    let headers = |topic: &str| {
        [
            ("acme-signature", format!("s={signature}; at={NOW}123")),
            ("acme-topic", topic.to_owned()),
        ]
    };
    let verifier = Verifier::new(acme, [Secret::new(hex(&key))]).unwrap().clock(|| at(NOW));
    let delivery = verifier.verify(&headers("paid"), body).unwrap();
    assert_eq!(
        (delivery.provider(), delivery.id(), delivery.event_type()),
        ("acme", Some("42"), Some("paid"))
    );
    assert_eq!(verifier.verify(&headers("refunded"), body).unwrap_err(), VerifyError::Mismatch);
}

#[test]
fn other_hashes_and_derivations_sign_and_verify() {
    let reversed = KeyFormat::Custom(|text| Ok(text.bytes().rev().collect()));
    for (scheme, hex_digits) in [(Hmac::sha512("{body}"), 128), (Hmac::sha1("{body}"), 40)] {
        let signed = Sender::new(Provider::new("acme", "sig", scheme.clone()), Secret::new("tac"))
            .unwrap()
            .request("{}")
            .sign();
        assert_eq!(signed.header("sig").unwrap().len(), hex_digits);
        let verifier = Verifier::new(
            Provider::new("acme", "sig", scheme.key_format(reversed)),
            [Secret::new("cat")],
        )
        .unwrap();
        assert!(verifier.verify(&signed.headers, signed.body).is_ok());
    }
}

#[test]
fn a_description_that_cannot_be_safe_is_refused() {
    let signing = |content| Provider::new("acme", "sig", Hmac::sha256(content));
    let separated_by = |text| Provider::new("acme", "sig", Hmac::sha256("{body}").separator(text));
    let deep = "a.".repeat(127);
    let deep_field = format!("{{field:{deep}a}}");
    for (provider, cause) in [
        (signing("{body}").id(Field::body(&format!("{deep}a"))), "127 segments"),
        (signing("{body}").batch(&format!("{deep}*")), "127 segments"),
        (signing(&deep_field), "127 segments"),
        (signing("body"), "must include {body}"),
        (signing("{time}.{body}"), "unknown part, {time}"),
        (signing("{id}.{body}").id(Field::body("id")), "{id} is signed"),
        (signing("{timestamp}.{body}"), "{timestamp} is signed"),
        (Provider::doquill().id(Field::body("id")), "{id} is signed"),
        (signing("{body}").timestamp(Field::header("t"), TimeFormat::Seconds), "is not signed"),
        (Provider::github().tolerance(std::time::Duration::ZERO), "no timestamp"),
        (Provider::discord_events().tolerance(std::time::Duration::ZERO), "no timestamp"),
        (signing("{body}").keep_headers(["Cookie"]), "credentials"),
        (signing("{body}").id(Field::header("Authorization")), "credentials"),
        (signing("{body}").keep_headers(["X-Gitlab-Token"]), "credentials"),
        (Provider::new("acme", "x-token", Length).keep_headers(["X-Token"]), "x-token holds"),
        (signing("{body}").event_type([Field::header("sig")]), "sig holds"),
        (Provider::svix().keep_headers(["webhook-signature"]), "webhook-signature holds"),
        (Provider::new("acme", "t", Token::plain()).id(Field::header_entry("t", "a")), "t holds"),
        (Provider::new("acme", "s-{n}", Length).keep_headers(["s-2"]), "s-2 holds"),
        (Provider::new("acme", "a b", Length), "the header a b is not a valid name"),
        (signing("{url}{body}"), "the public URL"),
        (Provider::square("example.com/hook"), "the public URL"),
        (signing("{body}").batch("events"), "one `*`"),
        (
            signing("{body}").batch("events.*").id(Field::body("events.*.id")),
            "is not a valid name or path",
        ),
        (separated_by("="), "separated only by"),
        (separated_by(""), "separated only by"),
        (signing("{body}").batch("*").id(Field::header("x-id")), "would share an id"),
        (signing("{field:a}").batch("*"), "a signature in each event"),
        (signing("{field:a}").timestamp(Field::body("t"), TimeFormat::Seconds), "is not signed"),
        (Provider::signed_in_body("acme", "sig", Hmac::sha256("{body}")), "only {field:path}"),
        (signing("{body}").success_status(404), "from 200 to 299"),
        (Provider::meta(Secret::new(" ")), "the verify token is empty"),
        (Provider::sns("orders"), "arn:aws:sns"),
        (Provider::paypal("WEBHOOK_ID"), "the webhook id"),
        (Provider::google_pubsub("push@example.com", "https://example.com"), "audience"),
    ] {
        let message = Verifier::new(provider, [Secret::from_bytes("key")]).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

/// Not a safe scheme: just enough to show that the traits can be implemented from outside.
struct Length;

impl Scheme for Length {
    fn key(&self, _: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ok(Box::new(Self))
    }

    fn coverage(&self) -> Coverage {
        Coverage::new(Protection::Checksum)
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Length {
    fn sign(&self, _: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        Ok(format!("n={}", message.body.len()))
    }
}

impl SignatureKey for Length {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let length = message.body.len().to_string();
        message
            .signatures("n=")
            .any(|entry| entry == length.as_bytes())
            .then_some(())
            .ok_or(VerifyError::Mismatch)
    }
}

#[test]
fn a_scheme_of_ones_own_plugs_in() {
    let provider = Provider::new("length", "x-length", Length).id(Field::header("x-id"));
    let sender = Sender::random(provider.clone());
    let verifier = Verifier::new(provider, [sender.secret()]).unwrap();
    let signed = sender.request("{}").sign().tampered();
    assert_eq!(signed.query, None);
    assert!(verifier.verify(&signed.headers, "{}").is_ok());
    assert!(verifier.verify(&[("x-length", "n=2")], "{}").is_ok());
    assert!(verifier.verify(&signed.headers, signed.body).is_err());
}
