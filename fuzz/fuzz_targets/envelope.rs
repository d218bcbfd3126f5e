//! The envelope reader agrees with a plain JSON parse, and no body makes it panic.
#![no_main]

use std::sync::LazyLock;

use hookward::{OrUnknown, Provider, Verifier, doquill::Event, testing::Sender};
use serde_json::Value;

#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "only the parsing matters")]
enum Own {
    #[serde(rename = "a")]
    Any(Value),
    #[serde(rename = "b")]
    Fields { b: Option<u8> },
    #[serde(rename = "c")]
    Unit,
}

static PAIRS: LazyLock<[(Sender, Verifier); 2]> = LazyLock::new(|| {
    [Provider::doquill(), Provider::slack()].map(|provider| {
        let sender = Sender::random(provider.clone());
        let verifier = Verifier::new(provider, [sender.secret()]).unwrap();
        (sender, verifier)
    })
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for (sender, verifier) in &*PAIRS {
        let signed = sender.request(body.to_vec()).header("webhook-id", "1").sign();
        let Ok(delivery) = verifier.verify(&signed.headers, signed.body) else { continue };
        let (event, own) = (delivery.parse::<Event>(), delivery.parse::<OrUnknown<Own>>());

        // JSON leaves open which of two equal keys counts, and an escape can spell one.
        let count = |word: &[u8]| body.windows(word.len()).filter(|window| *window == word).count();
        let is_plain = count(b"\"type\"") <= 1 && count(b"\"data\"") <= 1 && count(b"\\u") == 0;
        let Ok(json) = serde_json::from_slice::<Value>(body) else { continue };
        if delivery.provider() == "doquill" {
            // Written again, it has no duplicate keys, and sorting often puts `type` last.
            let sorted = sender.request(format!("{json:#}")).header("webhook-id", "1").sign();
            let sorted = verifier.verify(&sorted.headers, sorted.body).unwrap();
            if !json["type"].is_number() {
                assert_eq!(sorted.event_type(), json["type"].as_str());
            }
        }
        if let (true, "doquill", Some(event_type)) =
            (is_plain, delivery.provider(), json["type"].as_str())
        {
            assert_eq!(delivery.event_type(), Some(event_type));
            let expected = json.get("data").unwrap_or(&json);
            let is_known =
                ["render.succeeded", "render.failed", "webhook.ping"].contains(&event_type);
            assert_eq!(matches!(event, Ok(Event::Unknown(_))), !is_known);
            match (event_type, own) {
                ("a", Ok(OrUnknown::Known(Own::Any(data)))) => assert_eq!(&data, expected),
                ("b", Ok(OrUnknown::Known(Own::Fields { .. })) | Err(_))
                | ("c", Ok(OrUnknown::Known(Own::Unit))) => {}
                (other, Ok(OrUnknown::Unknown(unknown))) if !["a", "b", "c"].contains(&other) => {
                    assert_eq!(
                        &serde_json::from_str::<Value>(unknown.data.get()).unwrap(),
                        expected
                    );
                }
                _ => panic!("the wrong outcome for {event_type:?}"),
            }
        }
    }
});
