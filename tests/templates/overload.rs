use std::{process::Command, sync::Arc, time::Duration};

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

use crate::DOQUILL;

const LIMIT: usize = 2 << 20;

async fn stays_small_and_in_service(name: &str) {
    let mut capped = Command::new("/usr/bin/prlimit");
    capped.args(["--data=1073741824", "--cpu=120"]).arg(binary(name));
    let template = Template::start_with(capped, &[]).await;
    let sender = doquill_sender();
    let stalling: Arc<[u8]> =
        [raw_head(DOQUILL, &sender.request("").sign(), LIMIT).into_bytes(), vec![b' '; LIMIT - 1]]
            .concat()
            .into();

    let mut clients = JoinSet::new();
    let (written, mut all_written) = tokio::sync::mpsc::channel::<()>(1);
    for _ in 0..2000 {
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

#[tokio::test]
async fn a_connection_that_never_finishes_its_headers_is_closed() {
    const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    let template = Template::start("axum-receiver", &[]).await;
    let answered = raw_head(DOQUILL, &doquill_sender().request("").sign(), 0);
    let starts = ["", "POST / HTTP/1.1\r\nhost: a\r\nx-slow: ", &PREFACE[..9], PREFACE, &answered];
    let stalling = starts.map(async |start| {
        let mut stream = TcpStream::connect(template.address).await.unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        let (mut reader, mut writer) = stream.split();
        let dripping = async {
            while !start.ends_with("x-slow: ") || writer.write_all(b"x").await.is_ok() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        let mut rest = Vec::new();
        tokio::select! { _ = reader.read_to_end(&mut rest) => {}, () = dripping => {} }
    });
    assert!(
        timeout(Duration::from_secs(60), futures_util::future::join_all(stalling)).await.is_ok()
    );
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

#[tokio::test]
#[ignore = "needs 16,384 open files; tests/run runs it"]
async fn clients_that_keep_every_connection_alive_lock_nobody_out() {
    let template = Template::start("axum-receiver", &[]).await;
    let keep_alive = async |stream: &mut TcpStream| {
        let _ = stream.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
        let _ = stream.read(&mut [0; 512]).await;
    };
    let mut streams = Vec::new();
    for _ in 0..4096 {
        let mut stream = TcpStream::connect(template.address).await.unwrap();
        keep_alive(&mut stream).await;
        streams.push(stream);
    }
    let holding = async {
        for _ in 0..30 {
            for stream in &mut streams {
                keep_alive(stream).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let signed = doquill_sender().request(doquill::ping()).sign();
    tokio::select! {
        status = template.client().status(DOQUILL, &signed) => assert_eq!(status, 200),
        () = holding => panic!("the delivery was never served"),
    }
}
