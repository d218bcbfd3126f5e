//! Whatever makes an unverified request wait, its memory is counted.

use std::time::Duration;

use axum::{Router, body::Body, routing::post};
use bytes::Bytes;
use hookward::{Provider, Receiver, ReceiverBuilder, testing::SignedRequest};
use hookward_axum::WebhookLayer;
use hookward_tests::{client::streamed, pair};
use http_body_util::{Channel, channel};
use tokio::{task::JoinHandle, time::sleep};
use tower::ServiceExt;

const LIMIT: usize = 1 << 20;

fn app(builder: ReceiverBuilder) -> Router {
    let receiver = builder.buffer_limit(LIMIT).build().unwrap();
    Router::new().route("/", post(async || {})).layer(WebhookLayer::new(receiver))
}

fn provider() -> Provider {
    Provider::doquill().body_limit(LIMIT)
}

/// Starts a request that declares `declared` bytes, and gives it time to settle.
async fn start(
    app: &Router,
    signed: &SignedRequest,
    declared: Option<usize>,
    stalls: bool,
) -> JoinHandle<u16> {
    let chunks = signed.body.chunks(10_000).map(Bytes::copy_from_slice).collect();
    let mut request = signed.to_http::<Body>("/").map(|_| streamed(chunks, stalls));
    request
        .headers_mut()
        .extend(declared.map(|length| (hyper::header::CONTENT_LENGTH, length.into())));
    let response = app.clone().oneshot(request);
    let task = tokio::spawn(async { response.await.unwrap().status().as_u16() });
    sleep(Duration::from_millis(if stalls { 20 } else { 200 })).await;
    task
}

fn still_waiting(tasks: &[JoinHandle<u16>]) -> usize {
    tasks.iter().filter(|task| !task.is_finished()).count()
}

#[tokio::test(start_paused = true)]
async fn stalled_requests_of_any_shape_are_bounded_and_lock_no_delivery_out() {
    // What each holds: twice its body, its headers, and 4 KiB with 128 bytes for each header.
    for (body, header, fit) in [(10_000, 0, 42), (0, 20_000, 42), (0, 0, 213)] {
        let (sender, builder) = pair(provider());
        let app = app(builder);
        let stalling =
            sender.request(vec![b' '; body]).header("x-padding", &"x".repeat(header)).sign();
        let mut tasks = Vec::new();
        for _ in 0..300 {
            tasks.push(start(&app, &stalling, None, true).await);
        }
        assert_eq!(
            (still_waiting(&tasks), still_waiting(&tasks[300 - fit..])),
            (fit, fit),
            "the newest stay"
        );
        assert_eq!(tasks.remove(0).await.unwrap(), 503);

        for (size, declared) in
            [(65_537, Some(65_537)), (200_000, None), (65_536, Some(65_536)), (30_000, None)]
        {
            let signed = sender.request(vec![b' '; size]).sign();
            assert_eq!(start(&app, &signed, declared, false).await.await.unwrap(), 200, "{size}");
        }
        tasks.iter().for_each(JoinHandle::abort);
        sleep(Duration::from_secs(30)).await;
        assert_eq!(
            start(&app, &sender.request(vec![b' '; LIMIT]).sign(), None, false)
                .await
                .await
                .unwrap(),
            200
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_declared_length_reserves_nothing() {
    let (sender, builder) = pair(provider());
    let (app, mut tasks) = (app(builder), Vec::new());
    for _ in 0..100 {
        tasks.push(start(&app, &sender.request("{").sign(), Some(LIMIT), true).await);
    }
    assert_eq!(still_waiting(&tasks), 100);
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_for_a_lookup_are_bounded_too() {
    let app = app(Receiver::builder(provider()).secret_lookup(|_| std::future::pending()));
    let signed = pair(provider()).0.request("").header("x-padding", &"x".repeat(20_000)).sign();
    let mut tasks = Vec::new();
    for _ in 0..100 {
        tasks.push(start(&app, &signed, None, true).await);
    }
    assert_eq!(still_waiting(&tasks), 42);
}

#[tokio::test(start_paused = true)]
async fn the_path_and_query_count_too() {
    let (sender, builder) = pair(provider());
    let (app, signed, padding) = (app(builder), sender.request("").sign(), "x".repeat(10_000));
    let tasks = Vec::from_iter((0..100).map(|_| {
        let request = signed.to_http::<Body>(&format!("/{padding}?{padding}"));
        let response = app.clone().oneshot(request.map(|_| streamed(Vec::new(), true)));
        tokio::spawn(async { response.await.unwrap().status().as_u16() })
    }));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(still_waiting(&tasks), 42);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_burst_of_large_bodies_fits() {
    let (sender, builder) = pair(Provider::doquill());
    let app = Router::new()
        .route("/", post(async || {}))
        .layer(WebhookLayer::new(builder.build().unwrap()));
    let (signed, mut tasks) = (sender.request(vec![b' '; 100_000]).sign(), Vec::new());
    for _ in 0..100 {
        tasks.push(start(&app, &signed, None, true).await);
    }
    assert_eq!(still_waiting(&tasks), 100);
}

/// Starts a request of no declared length, and returns the means to send its body.
fn upload(app: &Router, signed: &SignedRequest) -> (channel::Sender<Bytes>, JoinHandle<u16>) {
    let (chunks, body) = Channel::<Bytes>::new(1);
    let response = app.clone().oneshot(signed.to_http::<Body>("/").map(|_| Body::new(body)));
    (chunks, tokio::spawn(async { response.await.unwrap().status().as_u16() }))
}

async fn send(chunks: &mut channel::Sender<Bytes>, length: usize) {
    chunks.send_data(vec![b' '; length].into()).await.unwrap();
    sleep(Duration::from_millis(10)).await;
}

#[tokio::test(start_paused = true)]
async fn a_dripping_body_gives_way_before_an_older_one_that_is_moving() {
    let (sender, builder) = pair(provider());
    let (app, signed) = (app(builder), sender.request(vec![b' '; 200_000]).sign());
    let [mut moving, mut dripping, mut newcomer] = [(); 3].map(|()| upload(&app, &signed));
    send(&mut moving.0, 150_000).await;
    send(&mut dripping.0, 200_000).await;
    send(&mut moving.0, 25_000).await;
    send(&mut dripping.0, 1).await;
    send(&mut newcomer.0, 200_000).await;

    assert!(dripping.1.is_finished());
    send(&mut moving.0, 25_000).await;
    drop(moving.0);
    assert_eq!((dripping.1.await.unwrap(), moving.1.await.unwrap()), (503, 200));
}

#[tokio::test(start_paused = true)]
async fn a_small_delivery_that_pauses_outlasts_a_flood_of_large_bodies() {
    let (sender, builder) = pair(provider());
    let (app, signed) = (app(builder), sender.request("  ").sign());
    let (mut chunks, small) = upload(&app, &signed);
    send(&mut chunks, 1).await;
    let mut flood = [(); 20].map(|()| upload(&app, &signed));
    for (chunks, _) in &mut flood {
        send(chunks, 200_000).await;
    }
    send(&mut chunks, 1).await;
    drop(chunks);
    assert_eq!(small.await.unwrap(), 200);
}
