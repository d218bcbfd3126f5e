use hookward::{
    Head, Provider, Verifier,
    testing::{Sender, SignedRequest},
};
use hookward_tests::{TWILIO_URL, providers};

use crate::{NOW, at};

fn random_body(random: &mut fastrand::Rng, provider: &str) -> Vec<u8> {
    let text: String = (0..random.usize(..100)).map(|_| random.char(..)).collect();
    let word: String = (0..random.usize(1..20)).map(|_| random.alphanumeric()).collect();
    match (provider, random.u8(..3)) {
        ("linear", _) | (_, 0) => serde_json::json!({ "text": text }).to_string().into(),
        // Twilio signs a form's fields and not its bytes, so its forms here have only one spelling.
        ("twilio", _) | (_, 1) => format!("a={word}").into(),
        // Nothing stands between Discord's timestamp and body, so the body cannot start with a digit.
        _ => {
            (0..random.usize(..300)).map(|_| random.u8(..)).skip_while(u8::is_ascii_digit).collect()
        }
    }
}

fn is_signed_header(provider: &str, name: &str) -> bool {
    name.ends_with("timestamp")
        || ["webhook-id", "svix-id"].contains(&name)
        || (name.ends_with("-signature") && provider == "stripe")
}

#[test]
fn what_a_provider_signs_verifies_and_any_change_to_it_fails() {
    let mut random = fastrand::Rng::with_seed(1);
    for provider in providers(TWILIO_URL) {
        let (name, sender) = (provider.name().to_owned(), Sender::random(provider.clone()));
        let stranger = Sender::random(provider.clone());
        let verifier = Verifier::new(provider, [sender.secret()]).unwrap().clock(|| at(NOW));
        let accepts = |signed: &SignedRequest| {
            verifier
                .verify_head(
                    &Head::new("/hook", signed.query.as_deref(), &signed.headers),
                    signed.body.clone(),
                )
                .is_ok()
        };
        for _ in 0..30 {
            let body = random_body(&mut random, &name);
            let signed = sender.request(body.clone()).at(at(NOW)).sign();
            assert!(accepts(&signed), "{name}: {signed:?}");
            assert!(!accepts(&stranger.request(body).at(at(NOW)).sign()), "{name}: another key");
            assert!(!accepts(&signed.clone().tampered()), "{name}: a longer body");

            for _ in 0..signed.body.len().min(8) {
                let (mut changed, mut body) = (signed.clone(), signed.body.to_vec());
                let position = random.usize(..body.len());
                body[position] ^= 1 << random.u8(..8);
                changed.body = body.into();
                assert!(!accepts(&changed), "{name}: {changed:?}");
            }
            for (index, (header, value)) in signed.headers.iter().enumerate() {
                if is_signed_header(&name, header) {
                    // Another digit keeps a timestamp well formed, and often within the tolerance.
                    let digits: Vec<_> =
                        value.match_indices(|c: char| c.is_ascii_digit()).collect();
                    let (position, digit) = digits[random.usize(..digits.len())];
                    let mut changed = signed.clone();
                    changed.headers[index]
                        .1
                        .replace_range(position..=position, if digit == "1" { "2" } else { "1" });
                    assert!(!accepts(&changed), "{name}: {changed:?}");
                }
            }
        }
    }
}

#[test]
fn every_character_of_a_signature_counts() {
    for provider in providers(TWILIO_URL) {
        let sender = Sender::random(provider.clone());
        let verifier = Verifier::new(provider.clone(), [sender.secret()]).unwrap();
        let signed = sender.request(if provider.name() == "linear" { "{}" } else { "a=1" }).sign();
        let index = signed
            .headers
            .iter()
            .position(|(name, _)| {
                ["signature", "ed25519", "256"].iter().any(|end| name.ends_with(end))
            })
            .unwrap();
        assert!(verifier.verify(&signed.headers, signed.body.clone()).is_ok());
        for (position, original) in signed.headers[index].1.char_indices() {
            let mut headers = signed.headers.clone();
            headers[index]
                .1
                .replace_range(position..=position, if original == '0' { "4" } else { "0" });
            assert!(
                verifier.verify(&headers, signed.body.clone()).is_err(),
                "{provider:?}: {headers:?}"
            );
        }
    }
}

#[test]
fn the_signed_bytes_cannot_be_cut_at_other_places() {
    let body = format!(r#"{{"id":"1","note":"a.{NOW}.type=paid&x=","n":{NOW}.5}}"#);
    for (provider, joint, headers) in [
        (Provider::doquill(), ".", &["webhook-id", "webhook-timestamp"][..]),
        (Provider::discord_interactions(), "", &["x-signature-timestamp"]),
    ] {
        let sender = Sender::random(provider.clone());
        let verifier = Verifier::new(provider, [sender.secret()]).unwrap().clock(|| at(NOW));
        let signed = sender.request(body.clone()).at(at(NOW - 1)).sign();
        let fields = headers.iter().map(|name| signed.header(name).unwrap());
        let content = Vec::from_iter(fields.chain([&*body])).join(joint);

        let cuts = Vec::from_iter(content.match_indices(joint).map(|(position, _)| position));
        let mut accepted = Vec::new();
        for (&first, &second) in
            cuts.iter().flat_map(|first| cuts.iter().map(move |second| (first, second)))
        {
            let parts = match headers.len() {
                1 if first == second => vec![&content[..first]],
                2 if first < second => vec![&content[..first], &content[first + 1..second]],
                _ => continue,
            };
            let mut lines = Vec::from_iter(headers.iter().copied().zip(parts));
            lines.extend(signed.headers.iter().map(|(name, value)| (&**name, &**value)));
            accepted.extend(verifier.verify(&lines, content[second + joint.len()..].to_owned()));
        }
        assert_eq!(Vec::from_iter(accepted.iter().map(|delivery| delivery.body())), [&body]);
    }

    let sender = Sender::random(Provider::doquill());
    let verifier = Verifier::new(Provider::doquill(), [sender.secret()]).unwrap();
    for (id, body) in [("evt.1790000000.1", "{}"), ("1790000000.v1.123456789.abcdefghijk", "a=1")] {
        let signed = sender.request(body).id(id).sign();
        assert!(verifier.verify(&signed.headers, body).is_ok(), "{id}");
    }
}
