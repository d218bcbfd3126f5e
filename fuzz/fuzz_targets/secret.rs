//! A secret that both sides accept verifies what it signs, however it was saved.
#![no_main]

use hookward::{Provider, Secret, Verifier, testing::Sender};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for provider in [
        Provider::standard(),
        Provider::openai(),
        Provider::polar(),
        Provider::davi(),
        Provider::stripe(),
        Provider::slack(),
        Provider::discord_events(),
    ] {
        let verifier = Verifier::new(provider.clone(), [Secret::new(text)]);
        let saved = Verifier::new(provider.clone(), [Secret::new(format!("\u{feff}{text}\r\n"))]);
        assert_eq!(verifier.is_ok(), saved.is_ok());
        if let (Ok(verifier), Ok(sender)) = (saved, Sender::new(provider, Secret::new(text))) {
            let signed = sender.request("{}").sign();
            assert!(verifier.verify(&signed.headers, signed.body).is_ok());
        }
    }
});
