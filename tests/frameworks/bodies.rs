use std::{convert::Infallible, time::Duration};

use axum::{body::Body, http::Request};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use hookward::{Provider, testing::SignedRequest};
use hookward_tests::{client::streamed, pair};
use tokio::{task::JoinSet, time::sleep};

use crate::stack::Stack;

crate::on_every_stack!(
    later_extractors_see_the_verified_bytes,
    a_chunked_body_is_verified_whole,
    a_body_over_the_limit_gets_413_before_it_ends,
    only_a_compressed_body_gets_415,
    a_stalled_body_gets_503,
    a_stale_or_unsigned_request_is_refused_unread,
    stalled_uploads_give_way_to_a_body_of_any_size,
    eight_large_bodies_arrive_together,
);

fn with_chunks(path: &str, signed: &SignedRequest, size: usize, stalls: bool) -> Request<Body> {
    let chunks = signed.body.chunks(size).map(|chunk| signed.body.slice_ref(chunk)).collect();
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

async fn only_a_compressed_body_gets_415(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    for (codings, status) in [
        (&["gzip"][..], 415),
        (&["identity", "br"], 415),
        (&["identity, gzip"], 415),
        (&["utf-8,X-GZIP"], 415),
        (&["deflate"], 415),
        (&["zstd"], 415),
        (&["UTF-8"], 200),
        (&["utf8", "identity"], 200),
        (&["ISO-8859-1, binary"], 200),
        (&["none"], 200),
        (&["Identity"], 200),
        (&[""], 200),
    ] {
        let signed = codings
            .iter()
            .fold(sender.request("{}"), |draft, coding| draft.header("content-encoding", coding))
            .sign();
        let answer = server.client.post("/json", &signed).await;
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

async fn stalled_uploads_give_way_to_a_body_of_any_size(stack: Stack) {
    let (sender, builder) = pair(Provider::github());
    let server = stack.serve(builder, &[]).await;
    let forged = sender.request(vec![b' '; 25_000_000]).sign().tampered();
    let mut stalled = JoinSet::new();
    for _ in 0..11 {
        stalled.spawn(server.client.send(with_chunks("/hook", &forged, 1 << 20, true)));
    }
    // Ten fit, so the buffer is full once one has been displaced.
    let displaced = stalled.join_next().await.unwrap().unwrap();
    assert_eq!(displaced.map_or(503, |answer| answer.status), 503);
    sleep(Duration::from_secs(1)).await;

    for length in [60_000, 100_000, 3 << 20, 25 << 20] {
        let signed = sender.request(vec![b' '; length]).sign();
        let answer = server.client.send(with_chunks("/hook", &signed, length / 8, false)).await;
        assert_eq!(answer.unwrap().status, 200, "{length}");
    }
}

async fn eight_large_bodies_arrive_together(stack: Stack) {
    let (sender, builder) = pair(Provider::github());
    let server = stack.serve(builder, &[]).await;
    let (body, mut uploads) = (Bytes::from(vec![b' '; 20_000_000]), JoinSet::new());
    let requests = [(); 8].map(|()| sender.request(body.clone()).sign());
    for signed in requests {
        // 10 MB a second.
        let chunks = stream::repeat(body.slice(..1_000_000)).take(20);
        let paced = chunks
            .then(|chunk| sleep(Duration::from_millis(100)).map(|()| Ok::<_, Infallible>(chunk)));
        uploads.spawn(
            server.client.send(signed.to_http::<Body>("/hook").map(|_| Body::from_stream(paced))),
        );
    }
    for answer in uploads.join_all().await {
        assert_eq!(answer.unwrap().status, 200);
    }
    assert_eq!(server.handler.finished(), 8);
}
