use std::{
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use hookward::testing::doquill;
use hookward_tests::{
    client::raw_head,
    programs::{Template, binary, doquill_sender},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::timeout,
};

use crate::{DOQUILL, github};

const LIMIT: usize = 2 << 20;

/// Sends all but the last byte of `length` on each connection. Each task returns the start of the
/// response's status line.
async fn stall(
    template: &Template,
    head: String,
    length: usize,
    connections: usize,
) -> JoinSet<Option<[u8; 12]>> {
    let stalling: Arc<[u8]> = [head.into_bytes(), vec![b' '; length - 1]].concat().into();
    let mut clients = JoinSet::new();
    let (written, mut all_written) = tokio::sync::mpsc::channel::<()>(1);
    for _ in 0..connections {
        let (mut stream, stalling, written) = (
            TcpStream::connect(template.address).await.unwrap(),
            stalling.clone(),
            written.clone(),
        );
        clients.spawn(async move {
            let ((mut reader, mut writer), mut status) = (stream.split(), [0; 12]);
            let writing = async {
                let _ = writer.write_all(&stalling).await;
                drop(written);
                std::future::pending().await
            };
            tokio::select! { read = reader.read_exact(&mut status) => read.ok().map(|_| status), never = writing => never }
        });
    }
    drop(written);
    all_written.recv().await;
    clients
}

async fn stays_small_and_in_service(name: &str) {
    let mut capped = Command::new("/usr/bin/prlimit");
    capped.args(["--data=1073741824", "--cpu=120"]).arg(binary(name));
    let template = Template::start_with(capped, &[]).await;
    let sender = doquill_sender();
    let head = raw_head(DOQUILL, &sender.request("").sign(), LIMIT);
    let clients = stall(&template, head, LIMIT, 2000).await;
    for _ in 0..20 {
        assert_eq!(
            template
                .client()
                .status(DOQUILL, &sender.request(doquill::render_succeeded()).sign())
                .await,
            200
        );
    }

    let answers = timeout(Duration::from_secs(120), clients.join_all()).await.unwrap();
    let refused = answers.iter().filter(|answer| **answer == Some(*b"HTTP/1.1 503")).count();
    let (peak, lines) = (template.peak_megabytes(), template.output("stderr").lines().count());
    println!("{name}: peak {peak} MB, {refused} of 2000 read a 503, {lines} log lines");
    assert!(refused == 2000 && peak < 512 && lines < 200);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Linux and 16,384 open files; tests/run runs it"]
async fn two_thousand_stalled_bodies_get_503_and_small_deliveries_200() {
    tokio::join!(
        stays_small_and_in_service("axum-receiver"),
        stays_small_and_in_service("actix-receiver")
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Linux; tests/run runs it"]
async fn stalled_bodies_of_githubs_size_are_bounded_and_give_way() {
    for framework in ["axum", "actix"] {
        let (receiver, sender) = (github::start(framework).await, github::sender());
        let head = raw_head(github::PATH, &sender.request("").sign(), github::BODY_LIMIT);
        let _stalled = stall(&receiver, head, github::BODY_LIMIT, 200).await;
        let signed = sender.request(vec![b' '; github::BODY_LIMIT]).sign();
        assert_eq!(receiver.client().status(github::PATH, &signed).await, 200);
        let peak = receiver.peak_megabytes();
        println!("{framework}: peak {peak} MB");
        assert!(peak < 768);
    }
}

#[tokio::test]
async fn oversized_headers_are_refused() {
    let template = Template::start("axum-receiver", &[]).await;
    for (size, is_taken) in [(60_000, true), (200_000, false)] {
        let signed =
            doquill_sender().request(doquill::ping()).header("x-padding", &"x".repeat(size)).sign();
        let answer = template.client().send(signed.to_http(DOQUILL)).await;
        assert_eq!(answer.is_ok_and(|answer| answer.status == 200), is_taken);
    }
}

/// One test, because the cases together would need more open files than there are.
#[tokio::test]
#[ignore = "needs Linux and 16,384 open files; tests/run runs it"]
async fn a_crowd_of_connections_locks_nobody_out() {
    for (name, files, connections) in [
        ("axum-receiver", 16_384, 4096),
        ("axum-receiver", 16_384, 5000),
        ("axum-receiver", 1024, 2000),
        ("actix-receiver", 16_384, 4096),
    ] {
        let mut limited = Command::new("/usr/bin/prlimit");
        limited.arg(format!("--nofile={files}")).arg(binary(name));
        let template = Template::start_with(limited, &[]).await;
        stalled_bodies_lock_nobody_out(&template, connections, connections > files.min(4096)).await;
    }
    kept_alive_connections_lock_nobody_out().await;
}

async fn stalled_bodies_lock_nobody_out(
    template: &Template,
    connections: usize,
    are_too_many: bool,
) {
    let sender = doquill_sender();
    let head = raw_head(DOQUILL, &sender.request("").sign(), 2);
    let mut stalled = stall(template, head, 2, connections).await;
    let start = Instant::now();
    assert_eq!(
        template.client().status(DOQUILL, &sender.request(doquill::ping()).sign()).await,
        200
    );
    println!("{connections} stalled: answered in {:?}", start.elapsed());

    let ended: Vec<_> =
        std::iter::from_fn(|| stalled.try_join_next()).map(Result::unwrap).collect();
    assert!(ended.iter().all(Option::is_none), "it had to wait until their bodies timed out");
    assert!(are_too_many || ended.is_empty(), "some were closed below the limit");
    if are_too_many && ended.is_empty() {
        assert_eq!(stalled.join_next().await.unwrap().unwrap(), None, "none was closed");
    }
}

async fn kept_alive_connections_lock_nobody_out() {
    let template = Template::start("axum-receiver", &[]).await;
    let mut streams = Vec::new();
    for _ in 0..5000 {
        let mut stream = TcpStream::connect(template.address).await.unwrap();
        stream.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
        let answer = timeout(Duration::from_secs(60), stream.read(&mut [0; 512])).await;
        assert!(answer.unwrap().unwrap() > 0);
        streams.push(stream);
    }
    let oldest = timeout(Duration::from_secs(60), streams[0].read(&mut [0; 512])).await;
    assert_eq!(oldest.unwrap().unwrap(), 0, "the oldest is closed");
}
