use std::{fs, process::Command};

use axum::body::Body;
use bytes::Bytes;
use hookward::testing::doquill;
use hookward_tests::{
    client::{Client, streamed},
    free_address,
    programs::{Template, doquill_sender},
    servers::{Process, until_listening},
};

use crate::{DOQUILL, github, handled};

/// Runs nginx in front of `receiver`, with the configuration from the manual.
async fn nginx(receiver: &Template, buffering: &str) -> (Process, Client) {
    let (_, rest) = include_str!("../../docs/going-live.md").split_once("```nginx").unwrap();
    let (block, _) = rest.split_once("```").unwrap();
    let block = block.replace("127.0.0.1:3000", &receiver.address.to_string());
    let (public, folder) = (free_address(), receiver.folder.path());
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary}
            server {{ listen {public}; proxy_request_buffering {buffering}; {block} }}
        }}"
    );
    fs::write(folder.join("nginx.conf"), configuration).unwrap();
    let mut command = Command::new("nginx");
    command.args(["-e", "nginx.log", "-c", "nginx.conf", "-p"]).arg(folder);
    let process = Process(command.spawn().unwrap());
    until_listening(public).await;
    (process, Client::new(public))
}

#[tokio::test]
#[ignore = "needs nginx; tests/run runs it"]
async fn nginx_passes_githubs_largest_body() {
    for framework in ["axum", "actix"] {
        let receiver = github::start(framework).await;
        let (_nginx, client) = nginx(&receiver, "on").await;
        for size in [3 << 20, github::BODY_LIMIT] {
            let signed = github::sender().request(vec![b' '; size]).sign();
            assert_eq!(client.status(github::PATH, &signed).await, 200, "{framework}, {size}");
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx; tests/run runs it"]
async fn nginx_passes_deliveries_with_request_buffering_on_and_off() {
    for (name, buffering) in [
        ("axum-receiver", "on"),
        ("axum-receiver", "off"),
        ("actix-receiver", "on"),
        ("actix-receiver", "off"),
    ] {
        let template = Template::start(name, &[]).await;
        let (_nginx, client) = nginx(&template, buffering).await;
        let sender = doquill_sender();
        let large =
            || sender.request(doquill::envelope("large", &format!("{:?}", "é".repeat(900_000))));
        let (small, whole, chunked) = (
            sender.request(doquill::ping()).id("1").sign(),
            large().id("2").sign(),
            large().id("3").sign(),
        );
        for (signed, status) in
            [(&small, 200), (&small, 200), (&whole.clone().tampered(), 401), (&whole, 200)]
        {
            assert_eq!(
                client.status(DOQUILL, signed).await,
                status,
                "{name}, buffering {buffering}"
            );
        }
        let chunks = chunked.body.chunks(100_000).map(Bytes::copy_from_slice).collect();
        assert_eq!(
            client
                .send(chunked.to_http::<Body>(DOQUILL).map(|_| streamed(chunks, false)))
                .await
                .unwrap()
                .status,
            200
        );
        assert_eq!(
            handled(&[template], 3).await,
            ["handled 1 webhook.ping", "handled 2 large", "handled 3 large"]
        );
    }
}
