//! A signed timestamp passes only within the tolerance, and nothing overflows.
#![no_main]

use std::time::{Duration, UNIX_EPOCH};

use hookward::{
    Provider, Secret, Verifier,
    doquill::Timestamp,
    provider::{Field, TimeFormat},
    scheme::Hmac,
    testing::Sender,
};

libfuzzer_sys::fuzz_target!(|input: (u32, u64, &str)| {
    let (now, tolerance, text) = input;
    let number = text.parse::<i128>().ok();
    for (format, seconds) in [
        (TimeFormat::Seconds, number),
        (TimeFormat::Milliseconds, number.map(|millis| millis / 1000)),
        (TimeFormat::Rfc3339, text.parse::<Timestamp>().ok().map(|time| time.as_second().into())),
    ] {
        let provider = Provider::new("fuzz", "signature", Hmac::sha256("{timestamp}.{body}"))
            .timestamp(Field::header("time"), format)
            .tolerance(Duration::from_secs(tolerance));
        let signed = Sender::new(provider.clone(), Secret::from_bytes("key"))
            .unwrap()
            .request("")
            .header("time", text)
            .sign();
        let verifier = Verifier::new(provider, [Secret::from_bytes("key")]).unwrap();
        let verifier = verifier.clock(move || UNIX_EPOCH + Duration::from_secs(now.into()));
        if verifier.verify(&signed.headers, "").is_ok() {
            assert!(seconds.unwrap().abs_diff(now.into()) <= tolerance.into());
        }
    }
});
