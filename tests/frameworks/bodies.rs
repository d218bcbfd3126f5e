use std::time::Duration;

use axum::{body::Body, http::Request};
use bytes::Bytes;
use hookward::{Provider, testing::SignedRequest};
use hookward_tests::{client::streamed, eventually, pair};
use tokio::task::JoinSet;

use crate::stack::Stack;

crate::on_every_stack!(
    later_extractors_see_the_verified_bytes,
    a_chunked_body_is_verified_whole,
    a_body_over_the_limit_gets_413_before_it_ends,
    an_encoded_body_gets_415,
    a_stalled_body_gets_503,
    a_stale_or_unsigned_request_is_refused_unread,
    a_stalled_large_body_makes_way_for_a_small_one,
);

fn with_chunks(path: &str, signed: &SignedRequest, size: usize, stalls: bool) -> Request<Body> {
    let chunks = signed.body.chunks(size).map(Bytes::copy_from_slice).collect();
    signed.to_http::<Body>(path).map(|_| streamed(chunks, stalls))
}

async fn later_extractors_see_the_verified_bytes(stack: Stack) {
    let (sender, builder) = pair(Provider::github());
    let server = stack.serve(builder, &[]).await;
    for padding in [0, 17 << 10, 300 << 10, (2 << 20) + 1] {
        let text = "x".repeat(padding);
        let json = format!(r#"{{"a":"{text}"}}"#);
        let binary = [b"\xff\xfe", text.as_bytes()].concat();
        for (path, body, echo) in [
            ("/bytes", binary.clone(), &binary[..]),
            ("/json", json.clone().into(), json.as_bytes()),
            ("/form", format!("a={text}").into(), json.as_bytes()),
        ] {
            let answer = server.client.post(path, &sender.request(body).sign()).await;
            assert!(
                answer.status == 200 && answer.body == echo,
                "{path} with {padding}: {}",
                answer.status
            );
        }
    }
}

async fn a_chunked_body_is_verified_whole(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    for (length, chunk) in [(0, 1), (40, 1), (1000, 999), (2 << 20, 100_000)] {
        let signed =
            sender.request((0..length).map(|index| (index % 251) as u8).collect::<Vec<_>>()).sign();
        let answer =
            server.client.send(with_chunks("/bytes", &signed, chunk, false)).await.unwrap();
        assert!(answer.status == 200 && answer.body == signed.body, "{length}: {}", answer.status);
    }
}

async fn a_body_over_the_limit_gets_413_before_it_ends(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    assert_eq!(
        server.client.status("/hook", &sender.request(vec![b' '; 2 << 20]).sign()).await,
        200
    );

    let signed = sender.request(vec![b' '; (2 << 20) + 1]).sign();
    let mut declared = signed.to_http::<Body>("/hook").map(|_| streamed(Vec::new(), true));
    declared.headers_mut().insert("content-length", signed.body.len().into());
    for request in [declared, with_chunks("/hook", &signed, 1 << 20, true)] {
        let answer = server.client.send(request).await.unwrap();
        assert_eq!((answer.status, &answer.body[..]), (413, &b"webhook body too large"[..]));
    }
    assert_eq!(server.handler.finished(), 1);
}

async fn an_encoded_body_gets_415(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    for (codings, status) in [
        (&["gzip"][..], 415),
        (&["identity", "br"], 415),
        (&["identity, gzip"], 415),
        (&["Identity"], 200),
        (&[""], 200),
    ] {
        let signed = codings
            .iter()
            .fold(sender.request("{}"), |draft, coding| draft.header("content-encoding", coding))
            .sign();
        let answer = server.client.post("/hook", &signed).await;
        assert_eq!(
            (answer.status, answer.body.ends_with(b"encoding not supported")),
            (status, status == 415),
            "{codings:?}"
        );
    }
}

async fn a_stalled_body_gets_503(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder.body_timeout(Duration::from_millis(200)), &[]).await;
    let answer = server
        .client
        .send(with_chunks("/hook", &sender.request("{}").sign(), 1, true))
        .await
        .unwrap();
    assert!(answer.status == 503 && answer.headers.contains_key("retry-after"), "{answer:?}");
    assert_eq!(server.handler.started().len(), 0);
}

async fn a_stale_or_unsigned_request_is_refused_unread(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    let mut requests = vec![sender.request("").stale().sign()];
    for header in ["webhook-signature", "webhook-id"] {
        let mut signed = sender.request("").sign();
        signed.headers.retain(|(name, _)| name != header);
        requests.push(signed);
    }
    for signed in requests {
        assert_eq!(
            server.client.send(with_chunks("/hook", &signed, 1, true)).await.unwrap().status,
            401
        );
    }
}

async fn a_stalled_large_body_makes_way_for_a_small_one(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill().body_limit(400_000));
    let server = stack.serve(builder.buffer_limit(400_000), &[]).await;
    let client = server.client;
    let send = async |length: usize| {
        let mut request =
            with_chunks("/hook", &sender.request(vec![b' '; length]).sign(), 20_000, false);
        request.headers_mut().insert("content-length", length.into());
        client.send(request).await.map_or(503, |answer| answer.status)
    };
    let large = sender.request(vec![b' '; 399_999]).sign();
    let mut stalled = JoinSet::new();
    stalled.spawn(client.send(with_chunks("/hook", &large, 400_000, true)));
    tokio::time::sleep(Duration::from_millis(500)).await;

    eventually("the stalled body fills the buffer", async || send(200_000).await == 503).await;
    assert_eq!(send(60_000).await, 200);
    assert_eq!(stalled.join_next().await.unwrap().unwrap().unwrap().status, 503);
    assert_eq!(send(400_000).await, 200);
}
