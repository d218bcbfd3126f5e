use axum::{body::Body, http::Request};
use hmac::{Hmac, KeyInit, Mac};
use hookward::{
    Provider, Receiver, Secret, Tenant,
    inbox::{Filter, InboxAdmin},
    testing::Sender,
};
use hookward_tests::{named, pair};

use crate::stack::{Stack, Step};

crate::on_every_stack!(
    an_unsigned_check_gets_plain_text_and_reaches_nothing,
    zoom_is_answered_with_the_tenants_key_and_only_once_verified,
    twitchs_challenge_is_echoed,
    a_reply_is_shaped_for_its_sender,
);

async fn an_unsigned_check_gets_plain_text_and_reaches_nothing(stack: Stack) {
    let meta = || Provider::meta(Secret::new("our token"));
    let query = "?hub.mode=subscribe&hub.challenge=%3Cb%3E&hub.verify_token=our+token";
    let long = format!("ssl_check=1&a={}", "a".repeat(4096));
    for (provider, method, query, body, expected) in [
        (meta(), "GET", query, "", Some("<b>")),
        (meta(), "GET", &query[..query.len() - 1], "", None),
        (meta(), "POST", query, "", None),
        (named("meta"), "GET", query, "", None),
        (Provider::dropbox(), "GET", "?challenge=%3Cb%3E", "", Some("<b>")),
        (Provider::dropbox(), "GET", "", "", None),
        (Provider::slack(), "POST", "", "ssl_check=1&token=t", Some("")),
        (Provider::slack(), "POST", "", &long, None),
        (Provider::slack(), "POST", "", r#"{"type":"url_verification","challenge":"a"}"#, None),
        (Provider::woocommerce(), "POST", "", "webhook_id=7", Some("")),
        (Provider::notion(), "POST", "", r#"{"verification_token":"secret_abc"}"#, Some("")),
    ] {
        let server = stack.serve(pair(provider).1, &[]).await;
        for path in ["/hook", "/inbox"] {
            let request = Request::builder().method(method).uri(format!("{path}{query}"));
            let request =
                request.header("x-notion-signature", format!("sha256={}", "0".repeat(64)));
            let answer = server
                .client
                .send(request.body(Body::from(body.to_owned())).unwrap())
                .await
                .unwrap();
            assert_eq!(
                answer.status,
                if expected.is_some() { 200 } else { 401 },
                "{path}{query} {body}"
            );
            if let Some(text) = expected {
                assert_eq!(answer.body, text);
                assert_eq!(answer.headers["content-type"], "text/plain; charset=utf-8");
                assert_eq!(answer.headers["x-content-type-options"], "nosniff");
            }
        }
        assert!(server.handler.started().is_empty());
        assert!(server.store.list(&Filter::default()).await.unwrap().is_empty());
    }
}

async fn zoom_is_answered_with_the_tenants_key_and_only_once_verified(stack: Stack) {
    const KEYS: [&str; 2] = ["Zk3Jm8Qw1Xc7Vb5N", "q8Vn2xLr5TzKd0Wc"];
    let builder = Receiver::builder(Provider::zoom())
        .secret_lookup(|_| async { Ok(Some(Tenant::new("north", KEYS.map(Secret::new)))) });
    let server = stack.serve(builder, &[]).await;
    let body = r#"{"event":"endpoint.url_validation","payload":{"plainToken":"abc"}}"#;
    let signed = Sender::new(Provider::zoom(), Secret::new(KEYS[1])).unwrap().request(body).sign();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(KEYS[1].as_bytes()).unwrap().chain_update("abc");
    let mac: String =
        mac.finalize().into_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let answer = server.client.post("/tenants/north", &signed).await;
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&answer.body).unwrap(),
        serde_json::json!({ "plainToken": "abc", "encryptedToken": mac })
    );
    assert_eq!(server.client.status("/tenants/north", &signed.tampered()).await, 401);
    assert!(server.handler.started().is_empty());
}

async fn twitchs_challenge_is_echoed(stack: Stack) {
    let (sender, builder) = pair(Provider::twitch());
    let server = stack.serve(builder, &[]).await;
    let body =
        r#"{"challenge":"abc","subscription":{"status":"webhook_callback_verification_pending"}}"#;
    assert_eq!(server.client.post("/inbox", &sender.request(body).sign()).await.body, "abc");
    assert!(server.store.list(&Filter::default()).await.unwrap().is_empty());
}

async fn a_reply_is_shaped_for_its_sender(stack: Stack) {
    for (name, answered, sent) in [
        ("mailgun", 406, 500),
        ("mailgun", 400, 400),
        ("postmark", 403, 500),
        ("sns", 429, 500),
        ("discord-events", 200, 204),
    ] {
        let (sender, builder) = pair(named(name));
        let server = stack.serve(builder, &[Step::Answer(answered)]).await;
        assert_eq!(
            server.client.status("/hook", &sender.request("{}").sign()).await,
            sent,
            "{name}"
        );
    }
    let (sender, builder) = pair(Provider::davi().success_status(202).empty_reply());
    let answer =
        stack.serve(builder, &[]).await.client.post("/json", &sender.request("{}").sign()).await;
    assert_eq!((answer.status, answer.body.len()), (202, 0));
}
