use axum::{Router, routing::post};
use hookward::{Provider, Receiver, Secret};
use hookward_axum::WebhookLayer;

use crate::support::{HEX_SECRET, Shell, serve};

/// The manual's example.
fn acme() -> &'static str {
    let page = include_str!("../../../../docs/own-provider.md");
    page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn every_provider_is_listed_with_what_it_protects() {
    let list = Shell::new().run("providers --json").exits(0).json();
    let list = list.as_array().unwrap();
    assert!(
        list.iter()
            .map(|provider| provider["name"].as_str().unwrap())
            .eq(Provider::built_in_names())
    );
    assert_eq!(
        list.iter().find(|provider| provider["name"] == "paypal").unwrap()["protects"],
        "checksum"
    );
    Shell::new().run("providers").exits(0).says("the sender only");
    assert_eq!(Shell::new().run("listen -p sns").exits(2).err, "error: sns needs --topic-arn\n");
}

#[test]
fn a_provider_from_a_file_works_as_a_built_in_one_does() {
    let secret = format!("acme_{HEX_SECRET}");
    let shell = Shell::new().env("HOOKWARD_SECRET", &secret);
    shell.write("acme.toml", format!("\u{feff}{}", acme().replace('\n', "\r\n")));
    let provider: Provider = toml::from_str(acme()).unwrap();
    assert_eq!((provider.describe().max_age_secs, provider.deadline().as_secs()), (Some(3900), 5));
    let receiver = Receiver::builder(provider).secret(Secret::new(secret)).build().unwrap();
    let url =
        serve(Router::new().route("/hook", post(async || ()).layer(WebhookLayer::new(receiver))));
    shell
        .run(&format!("check {url} --provider-file acme.toml --deadline 600"))
        .exits(0)
        .says("9 passed");
    shell.run("secret --provider-file acme.toml").exits(0).says("acme_");

    shell.write("body", r#"{"events":[{"id":"e1","type":"paid"}]}"#);
    shell.write("headers", shell.run("sign body --provider-file acme.toml").exits(0).out);
    shell
        .run("verify body -H @headers --provider-file acme.toml")
        .exits(0)
        .says("type paid, id e1");
}

#[test]
fn the_keys_of_a_file_become_the_providers_settings() {
    let keys = r#"
        tolerance = 60
        id_scope = "body:account"
        data_path = "payload"
        event_time = { field = "body:at", format = "rfc3339" }
        body_limit = 4096
        success_status = 202
        gives_up_on = [410]
        handshake = { event_type = "ping", echo = "challenge" }
        unsigned_get_handshake = "challenge"
    "#;
    let provider: Provider = toml::from_str(&format!("{keys}{}", acme())).unwrap();
    let described = serde_json::to_value(provider.describe()).unwrap();
    let expected = serde_json::json!({
        "max_age_secs": 3660,
        "retry_window_secs": 3600,
        "batch": "events.*",
        "id": ["body:id", "body:account"],
        "event_type": ["body:type"],
        "data_path": "payload",
        "event_time": "body:at",
        "body_limit": 4096,
        "success_status": 202,
        "gives_up_on": [410],
        "signed_handshake": true,
        "unsigned_get_handshake": true,
    });
    for (setting, value) in expected.as_object().unwrap() {
        assert_eq!(&described[setting], value, "{setting}");
    }
}

#[test]
fn a_wrong_file_is_explained_with_its_line() {
    for (from, to, cause) in [
        ("reply_deadline", "deadline", "unknown field `deadline`"),
        ("body:type", "type", "body:PATH"),
        ("{timestamp}.", "{time}.", "unknown part, {time}"),
        ("\"hmac-sha256", "\"md5", "unknown variant `md5`"),
        ("= 3600", "= \"1h\"", "expected u32"),
    ] {
        let shell = Shell::new();
        shell.write("acme.toml", acme().replacen(from, to, 1));
        let line = acme().lines().position(|line| line.contains(from)).unwrap() + 1;
        let error = shell.run("providers --provider-file acme.toml").exits(2).err;
        assert!(error.contains(&format!("line {line}: ")) && error.contains(cause), "{error}");
    }
    let shell = Shell::new();
    shell.write("acme.toml", acme().replace("{timestamp}.", ""));
    let error = shell.run("secret --provider-file acme.toml").exits(2).err;
    assert!(error.contains("the timestamp is not signed"), "{error}");
}
