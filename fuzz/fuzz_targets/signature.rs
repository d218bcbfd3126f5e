//! No header verifies without the right signature, and nothing beside that signature hides it.
#![no_main]

use std::{sync::LazyLock, time::UNIX_EPOCH};

use hookward::{
    Provider, Verifier, VerifyError,
    testing::{Sender, SignedRequest},
};

static CASES: LazyLock<[(&str, Verifier, SignedRequest); 6]> = LazyLock::new(|| {
    [
        ("webhook-signature", Provider::standard()),
        ("stripe-signature", Provider::stripe()),
        ("paddle-signature", Provider::paddle()),
        ("x-shopify-hmac-sha256", Provider::shopify()),
        ("x-twilio-signature", Provider::twilio("https://example.com/")),
        ("x-signature-ed25519", Provider::discord_events()),
    ]
    .map(|(header, provider)| {
        let sender = Sender::random(provider.clone());
        let verifier = Verifier::new(provider, [sender.secret()]).unwrap().clock(|| UNIX_EPOCH);
        (header, verifier, sender.request("a=1").at(UNIX_EPOCH).sign())
    })
});

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (case, noise) = input;
    let (header, verifier, signed) = &CASES[usize::from(case) % CASES.len()];
    let verify = |list: &[u8]| {
        let line = |(name, value): &(String, String)| {
            (name.clone(), if name == header { list.to_vec() } else { value.clone().into() })
        };
        verifier.verify(&Vec::from_iter(signed.headers.iter().map(line)), "a=1")
    };
    let good = signed.header(header).unwrap().as_bytes();
    // The fuzzer sees comparisons, and could copy a signature from them into a short header.
    assert!(verify(&noise[..noise.len().min(26)]).is_err());
    let _ = verify(noise);
    assert!(verify(&[good, b" ", noise].concat()).is_ok());
    if !noise.windows(2).any(|pair| pair == b"t=" || pair == b"s=") {
        assert!(matches!(
            verify(&[noise, b" ", good].concat()),
            Ok(_) | Err(VerifyError::TooManySignatures(_))
        ));
    }
});
