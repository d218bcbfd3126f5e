use std::sync::mpsc;

use axum::{Router, body::Bytes, http::StatusCode, response::Redirect, routing::post};
use hookward::{Delivery, Provider, Receiver, Secret};
use hookward_axum::{WebhookEvent, WebhookLayer};

use crate::support::{HEX_SECRET, HOSTILE, SECRET, Shell, assert_harmless, serve};

fn recorder(provider: Provider) -> (String, mpsc::Receiver<Delivery>) {
    let (record, deliveries) = mpsc::channel();
    let secret = if provider.name() == "twilio" { HEX_SECRET } else { SECRET };
    let receiver = Receiver::builder(provider).secret(Secret::new(secret)).build().unwrap();
    let handler = async move |webhook: WebhookEvent<serde_json::Value>| {
        record.send(webhook.delivery).unwrap()
    };
    (
        serve(Router::new().route("/hook", post(handler).layer(WebhookLayer::new(receiver)))),
        deliveries,
    )
}

#[test]
fn posts_a_file_standard_input_or_a_sample() {
    let (shell, (url, deliveries)) = (Shell::new(), recorder(Provider::doquill()));
    shell.write("body", "{\"b\": 1, \"a\": 2}\n");
    let run = shell.run(&format!("send {url} body")).exits(0);
    assert!(run.out.starts_with("200 OK in "), "colour is only for a terminal: {run:?}");
    assert_eq!(deliveries.try_recv().unwrap().body(), "{\"b\": 1, \"a\": 2}\n");

    assert_eq!(
        shell.pipe("[1]", &format!("send {url} - --id one --json")).exits(0).json()["status"],
        200
    );
    assert_eq!(deliveries.try_recv().unwrap().id(), Some("one"));

    for (option, event_type) in
        [("", "render.succeeded"), (" --sample render.failed", "render.failed")]
    {
        shell.run(&format!("send {url}{option}")).exits(0);
        assert_eq!(deliveries.try_recv().unwrap().event_type(), Some(event_type));
    }
}

#[test]
fn gives_a_linear_body_the_current_time() {
    let (url, _deliveries) = recorder(Provider::linear());
    Shell::new().pipe(r#"{"webhookTimestamp":1}"#, &format!("send -p linear {url} -")).exits(0);
    Shell::new().pipe("text", &format!("send -p linear {url} -")).complains(2, "JSON object");
}

#[test]
fn signs_the_public_url_for_twilio() {
    let (url, _deliveries) = recorder(Provider::twilio("https://example.com"));
    let send = format!("send -p twilio {url}?a=1 -");
    let shell = Shell::new().env("HOOKWARD_SECRET", HEX_SECRET);
    shell.pipe("{}", &format!("{send} --url https://example.com")).exits(0);
    shell.pipe("{}", &send).exits(1).says("401");
}

#[test]
fn fails_on_any_other_answer_and_follows_no_redirect() {
    let app = Router::new()
        .route("/hook", post(async |_: Bytes| (StatusCode::IM_A_TEAPOT, HOSTILE)))
        .route("/hook/moved", post(async |_: Bytes| Redirect::temporary("/fine")))
        .route("/fine", post(async |_: Bytes| ()));
    let (shell, url) = (Shell::new(), serve(app));
    assert_harmless(&shell.run(&format!("send {url}")).exits(1).says("418").out);
    let run = shell.run(&format!("send {url} --json")).exits(1);
    assert_harmless(&run.out);
    assert_eq!(run.json()["body"], HOSTILE);
    shell.run(&format!("send {url}/moved")).exits(1).says("307");
}

#[test]
fn gives_up_on_a_silent_server() {
    let url = serve(Router::new().route("/hook", post(std::future::pending::<()>)));
    Shell::new().run(&format!("send {url} --timeout 0.05")).complains(1, "gave up after 50ms");
}

// Other systems take their roots from a store that a test should not touch.
#[cfg(target_os = "linux")]
#[test]
fn posts_over_https_only_to_a_trusted_server() {
    use std::io::{BufRead, BufReader, Write};

    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (ours, other) = (certify(), certify());
    let key = ours.signing_key.serialize_der().try_into().unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        std::sync::Arc::new(config.with_single_cert(vec![ours.cert.der().clone()], key).unwrap());
    let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let send = format!("send https://{}/ -", socket.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in socket.incoming() {
            let connection = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut tls = rustls::StreamOwned::new(connection, stream.unwrap());
            if BufReader::new(&mut tls).lines().map_while(Result::ok).any(|line| line == "the end")
            {
                tls.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            }
        }
    });

    let shell = Shell::new().env("SSL_CERT_FILE", "roots.pem");
    shell.write("roots.pem", ours.cert.pem());
    shell.pipe("the end\n", &send).exits(0).says("204");
    shell.write("roots.pem", other.cert.pem());
    shell.pipe("the end\n", &send).complains(1, "certificate");
}
