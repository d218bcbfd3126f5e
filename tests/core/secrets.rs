use base64::{Engine, prelude::*};
use hookward::{
    ConfigError, Provider, Receiver, Secret, SecretError, Tenant, Verifier,
    testing::{Sender, generate_secret},
};
use sha2::{Digest, Sha256};

use crate::{NOW, at, hex, hmac_sha256, standard_headers, v1};

fn has_key(provider: Provider, secret: Secret, key: &[u8]) -> bool {
    let headers = standard_headers("a", &NOW.to_string(), &v1(key, "a", &NOW.to_string(), b"{}"));
    Verifier::new(provider, [secret]).unwrap().clock(|| at(NOW)).verify(&headers, "{}").is_ok()
}

fn refusal(provider: Provider, secret: Secret) -> (SecretError, String) {
    let error =
        Receiver::builder(provider).secret(secret.named("THE_VARIABLE")).build().unwrap_err();
    let message = format!("{error:?}");
    let ConfigError::Secret { cause, .. } = error else { panic!("{message}") };
    (cause, message)
}

#[test]
fn a_pasted_secret_gives_the_same_key() {
    for length in [16, 18, 32, 75] {
        let key: Vec<u8> = [0xfb, 0xff, 0xbf].into_iter().cycle().take(length).collect();
        let base64 = BASE64_STANDARD.encode(&key);
        assert!(base64.contains('+') && base64.contains('/'));
        for pasted in [
            format!("whsec_{base64}"),
            format!("whsec_{base64}\n"),
            format!("\u{feff} whsec_{base64}\u{a0}\r\n"),
            format!("WHSEC_{base64}"),
            format!("v1,whsec_{base64}"),
            format!("v1,{base64}"),
            format!("whsec_{}", BASE64_STANDARD_NO_PAD.encode(&key)),
            format!("whsec_{}", BASE64_URL_SAFE.encode(&key)),
            base64,
        ] {
            assert!(has_key(Provider::doquill(), Secret::new(&pasted), &key), "{pasted:?}");
        }
    }
    let trailing_bits = format!("whsec_{}B==", "A".repeat(21));
    assert!(has_key(Provider::doquill(), Secret::new(trailing_bits), &[0; 16]));
}

#[test]
fn text_is_trimmed_and_bytes_are_exact() {
    let sender = Sender::new(Provider::davi(), Secret::new("it's one secret")).unwrap();
    let signed = sender.request("{}").sign();
    let verifier = Verifier::new(Provider::davi(), [Secret::new(" it's one secret\r\n")]).unwrap();
    assert!(verifier.verify(&signed.headers, signed.body).is_ok());

    for text in ["VALID_SECRET", "$OTHER", "$acme_SECRET", "'half quoted"] {
        assert!(Verifier::new(Provider::davi(), [Secret::new(text)]).is_ok(), "{text}");
    }
    assert!(has_key(Provider::doquill(), Secret::from_bytes(" key\n"), b" key\n"));
    assert!(!has_key(Provider::doquill(), Secret::from_bytes(" key\n"), b"key"));
}

#[test]
fn an_unusable_secret_is_named_with_its_cause_and_not_its_value() {
    let long = BASE64_STANDARD.encode([7; 32]);
    let for_any_provider = [
        (String::new(), SecretError::Empty),
        (" \r\n".into(), SecretError::Empty),
        ("whsec_".into(), SecretError::Empty),
        ("ChangeMe".into(), SecretError::Placeholder),
        ("whsec_changeme".into(), SecretError::Placeholder),
        ("${MY_SECRET}".into(), SecretError::Placeholder),
        ("DOQUILL_WEBHOOK_SECRET".into(), SecretError::Placeholder),
        (format!("\"whsec_{long}\""), SecretError::Quoted),
        (format!("'whsec_{long}'\n"), SecretError::Quoted),
        (format!("whsec_{long}\nwhsec_{long}"), SecretError::SeveralLines),
        (format!("whsk_{long}"), SecretError::PrivateKey),
    ];
    let for_base64 = [
        ("whsec_xyz!".to_owned(), SecretError::Encoding("base64")),
        (format!("whsec_{}", BASE64_STANDARD.encode([7; 15])), SecretError::TooShort),
        (
            format!("whpk_{}", BASE64_STANDARD.encode([0; 32])),
            SecretError::Encoding("an Ed25519 public key"),
        ),
    ];
    let davi = for_any_provider.clone().map(|case| (Provider::davi(), case));
    let doquill =
        for_any_provider.into_iter().chain(for_base64).map(|case| (Provider::doquill(), case));
    for (provider, (text, expected)) in doquill.chain(davi) {
        let (cause, message) = refusal(provider, Secret::new(&text));
        assert_eq!(cause, expected, "{text:?}");
        assert!(
            message.starts_with("THE_VARIABLE ")
                && !message.contains(&long)
                && !message.contains("xyz"),
            "{message}"
        );
    }
    assert_eq!(
        refusal(Provider::davi(), Secret::from_env("HOOKWARD_NEVER_SET")).0,
        SecretError::Unset
    );
    assert_eq!(refusal(Provider::davi(), Secret::from_bytes([])).0, SecretError::Empty);
}

#[test]
fn the_provider_decides_how_the_key_is_derived() {
    let (key, now) = ([9; 24], NOW.to_string());
    let text = format!("whsec_{}", BASE64_STANDARD.encode(key));
    let hashed = hex(&Sha256::digest(&text));
    let accepts = |provider, header: (&str, String)| {
        Verifier::new(provider, [Secret::new(&text)])
            .unwrap()
            .clock(|| at(NOW))
            .verify(&[header], "{}")
            .is_ok()
    };
    for (used, by) in [
        (&key[..], "doquill polar openai"),
        (text.as_bytes(), "stripe polar"),
        (hashed.as_bytes(), "davi"),
    ] {
        for provider in [Provider::doquill(), Provider::polar(), Provider::openai()] {
            assert_eq!(by.contains(provider.name()), has_key(provider, Secret::new(&text), used));
        }
        let stripe =
            format!("t={now},v1={}", hex(&hmac_sha256(used, format!("{now}.{{}}").as_bytes())));
        assert_eq!(
            accepts(Provider::stripe(), ("stripe-signature", stripe)),
            by.contains("stripe")
        );
        let davi = format!("sha256={}", hex(&hmac_sha256(used, b"{}")));
        assert_eq!(accepts(Provider::davi(), ("X-Webhook-Signature", davi)), by.contains("davi"));
    }
    for text in ["polar_whs_0123456789abcdefghijklmnopqrstuv", "0123456789abcdefghijklmnopqrstuv"] {
        assert!(has_key(Provider::polar(), Secret::new(text), text.as_bytes()));
        let signed = Sender::new(Provider::polar(), Secret::new(text))
            .unwrap()
            .request("{}")
            .id("a")
            .at(at(NOW))
            .sign();
        assert_eq!(
            signed.header("webhook-signature").unwrap(),
            v1(text.as_bytes(), "a", &now, b"{}")
        );
    }
}

#[test]
fn a_delivery_says_which_secret_matched() {
    let senders = [(); 3].map(|()| Sender::random(Provider::doquill()));
    let verifier =
        Verifier::new(Provider::doquill(), [senders[0].secret().named("old"), senders[1].secret()])
            .unwrap();
    let matched = senders.map(|sender| {
        let signed = sender.request("{}").sign();
        verifier
            .verify(&signed.headers, signed.body)
            .ok()
            .map(|delivery| delivery.secret_name().to_owned())
    });
    assert_eq!(matched, [Some("old".into()), Some("secret 2".into()), None]);
}

#[test]
fn a_generated_secret_has_its_providers_form() {
    assert!(generate_secret(&Provider::doquill()).0.starts_with("whsec_"));
    assert_ne!(generate_secret(&Provider::davi()), generate_secret(&Provider::davi()));
}

#[test]
fn the_halves_of_a_key_pair_are_not_interchangeable() {
    let (private, public) = generate_secret(&Provider::discord_events());
    assert_eq!(
        refusal(Provider::discord_events(), Secret::new(private)).0,
        SecretError::PrivateKey
    );
    for (provider, public) in
        [(Provider::discord_events(), public), (Provider::standard(), "whpk_AAAA".into())]
    {
        let error = Sender::new(provider, Secret::new(public)).unwrap_err();
        assert!(
            matches!(error, ConfigError::Secret { cause: SecretError::PublicKey, .. }),
            "{error}"
        );
    }
}

#[test]
fn debug_output_has_no_secret_and_no_body() {
    let secret = || Secret::new("hunter2-hunter2");
    let sender = Sender::new(Provider::davi(), secret()).unwrap();
    let verifier = Verifier::new(Provider::davi(), [secret()]).unwrap();
    let signed = sender.request(r#"{"card":"hunter2"}"#).sign();
    let delivery = verifier.verify(&signed.headers, signed.body).unwrap();
    let builder = Receiver::builder(Provider::davi()).secret(secret());
    let shown = format!(
        "{:?} {sender:?} {verifier:?} {delivery:?} {builder:?}",
        Tenant::new("a", [secret()])
    );
    let shown = format!("{shown} {:?}", builder.build());
    assert!(shown.contains("davi") && !shown.contains("hunter2"), "{shown}");
}
