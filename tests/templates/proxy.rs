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

use crate::{DOQUILL, handled};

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
        let (public, upstream, folder) = (free_address(), template.address, template.folder.path());
        let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; {temporary}
                server {{ listen {public}; client_max_body_size 2m;
                    location /webhooks/ {{ proxy_pass http://{upstream}; proxy_http_version 1.1; proxy_request_buffering {buffering}; }}
            }} }}"
        );
        fs::write(folder.join("nginx.conf"), configuration).unwrap();
        let _nginx = Process(
            Command::new("nginx")
                .args(["-e", "nginx.log", "-c", "nginx.conf", "-p"])
                .arg(folder)
                .spawn()
                .unwrap(),
        );
        until_listening(public).await;

        let (client, sender) = (Client::new(public), doquill_sender());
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
