use std::hint::black_box;

use hookward::{Provider, Secret, Verifier};
use hookward_bench::{
    best_of,
    inputs::{SECRET, SIZES, Shape, body, signed},
    peers::{Kind, Peer},
    per_call, table,
};
use sha2::{Digest, Sha256};

pub fn run() {
    table(
        "Verification",
        "Body | SHA-256 | Hookward | over SHA-256 | standardwebhooks | svix | webhook-verify",
    );
    let verifier = Verifier::new(Provider::doquill(), [Secret::new(SECRET)]).unwrap();
    let (standard, generic) = (Peer::new(Kind::StandardWebhooks), Peer::new(Kind::WebhookVerify));
    let svix = svix::webhooks::Webhook::new(SECRET).unwrap();
    for (name, size) in SIZES {
        let body = body(Shape::Compact, size);
        let headers = signed(&body, 1)[0].to_http::<bytes::Bytes>("/").into_parts().0.headers;
        let (headers, count) = (black_box(&headers), 1_000_000 / size);
        let [sha, ours, standard, svix, generic] = best_of(200, |contender| match contender {
            0 => per_call(count, || Sha256::digest(black_box(&body))),
            1 => per_call(count, || verifier.verify(headers, body.clone()).unwrap()),
            2 => per_call(count, || assert!(standard.verify(headers, &body))),
            3 => per_call(count, || svix.verify(&body, headers).unwrap()),
            _ => per_call(count, || assert!(generic.verify(headers, &body))),
        });
        let [standard, svix, generic] =
            [standard, svix, generic].map(|peer| format!("{:.2}x", peer / ours));
        println!(
            "| {name} | {sha:.2} µs | {ours:.2} µs | {:+.1}% | {standard} | {svix} | {generic} |",
            (ours / sha - 1.0) * 100.0
        );
    }
}
