use std::time::{Duration, UNIX_EPOCH};

use hookward::{
    Provider, Secret,
    testing::{Draft, Sender},
};
use serde_json::Value;

use crate::support::{HOSTILE, Run, SECRET, Shell, TWILIO_URL, assert_harmless};

const COMPACT: &str = r#"{"z":1.10,"a":[true,{},"é, \"x\": /"],"big":12345678901234567890123}"#;
const PRETTY: &str = r#"{
  "z": 1.10,
  "a": [
    true,
    {},
    "é, \"x\": /"
  ],
  "big": 12345678901234567890123
}"#;

fn sender(provider: Provider) -> Sender {
    Sender::new(provider, Secret::new(SECRET)).unwrap()
}

fn verify(draft: Draft<'_>, received: &str, options: &str) -> Run {
    let signed = draft.at(UNIX_EPOCH + Duration::from_secs(1_790_000_000)).sign();
    let lines = signed.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    let shell = Shell::new();
    shell.write("headers", lines.collect::<String>());
    shell.pipe(received, &format!("verify - -H @headers {options}"))
}

#[track_caller]
fn causes(draft: Draft<'_>, received: &str, options: &str) -> Vec<Value> {
    let verdict = verify(draft, received, &format!("--json {options}")).exits(1).json();
    verdict["causes"].as_array().unwrap().iter().map(|cause| cause["code"].clone()).collect()
}

#[test]
fn agrees_with_the_vendors_sdks() {
    let fixtures = include_str!("../../../../tests/sdk/fixtures.json");
    let fixtures: Vec<Value> = serde_json::from_str(fixtures).unwrap();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let text = |key: &str| fixture[key].as_str().unwrap_or(TWILIO_URL);
        let shell = Shell::new().env("HOOKWARD_SECRET", text("secret"));
        shell.write("body", text("body"));
        let (provider, url, now) = (text("provider"), text("url"), &fixture["now"]);
        let mut command =
            shell.command(&format!("verify body -p {provider} --url {url} --at {now}"));
        for (name, value) in fixture["headers"].as_object().unwrap() {
            command.args(["-H", &format!("{name}: {}", value.as_str().unwrap())]);
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{fixture}: {output:?}");
    }
}

#[test]
fn names_what_was_done_to_the_body() {
    let crlf = PRETTY.replace('\n', "\r\n");
    let cases: [(&str, &str, &[&str]); 13] = [
        (COMPACT, &format!("{COMPACT}\n"), &["newline-added"]),
        (COMPACT, &format!("{COMPACT}\r\n"), &["newline-added"]),
        (&format!("{COMPACT}\n"), COMPACT, &["newline-removed"]),
        (PRETTY, &crlf, &["line-endings"]),
        (&crlf, PRETTY, &["line-endings"]),
        (COMPACT, &format!("\u{feff}{COMPACT}"), &["bom"]),
        (&format!("\u{feff}{COMPACT}"), COMPACT, &["bom"]),
        (PRETTY, &format!("\u{feff}{crlf}\r\n"), &["bom", "line-endings", "newline-added"]),
        (COMPACT, PRETTY, &["json-reserialised"]),
        (PRETTY, COMPACT, &["json-reserialised"]),
        (r#"{"b":"é","a":1}"#, r#"{"b": "\u00e9", "a": 1}"#, &["json-reserialised"]),
        (r#"{"b": "\/", "a": 1}"#, r#"{"b":"\/","a":1}"#, &["json-reserialised"]),
        (COMPACT, &format!("{}\n", PRETTY.replace("true", "false")), &[]),
    ];
    let sender = sender(Provider::doquill());
    for (signed, received, expected) in cases {
        let draft = sender.request(signed.to_owned());
        assert_eq!(causes(draft, received, "--at 1790000000"), expected, "{received:?}");
    }
}

#[test]
fn names_the_key_derivation() {
    let cases = [
        (Provider::doquill(), SECRET.as_bytes(), "text as it is"),
        (Provider::davi(), SECRET.as_bytes(), "text as it is"),
        (Provider::stripe(), &SECRET.as_bytes()[6..], "without whsec_"),
        (Provider::stripe(), b"fake-secret-for-the-cli-tests!", "decoded from base64"),
    ];
    for (provider, key, how) in cases {
        let options = format!("--at 1790000000 -p {}", provider.name());
        let sender = Sender::new(provider, Secret::from_bytes(key)).unwrap();
        verify(sender.request("{}"), "{}", &options).exits(1).says("key derivation").says(how);
    }
}

#[test]
fn names_another_provider_only_if_its_signature_matches() {
    let (ours, theirs) = (sender(Provider::stripe()), Sender::random(Provider::stripe()));
    assert_eq!(causes(ours.request("{}"), "{}", "--at 1790000000"), ["other-provider"]);
    let run = verify(theirs.request("{}"), "{}", "--at 1790000000").exits(1);
    assert!(!run.says("hint: it has the signature header of stripe").out.contains("cause"));
}

#[test]
fn a_secret_that_suits_only_the_other_provider_does_not_hide_it() {
    let shell = Shell::new().env("HOOKWARD_SECRET", "not base64!");
    shell.write("headers", shell.pipe("{}", "sign -p github -").exits(0).out);
    shell.pipe("{}", "verify -H @headers -").exits(1).says("--provider github");
    shell.pipe("[]", "verify -H @headers -").complains(2, "is not base64");
}

#[test]
fn names_clock_skew_only_if_the_signature_matches() {
    let sender = sender(Provider::doquill());
    verify(sender.request("{}"), "{}", "--at 1790000400").exits(1).says("400 s behind");
    verify(sender.request("{}"), "{}", "--at 1789999000").exits(1).says("1000 s ahead");
    assert_eq!(
        causes(sender.request("{}"), "{}\n", "--at 1790000400"),
        ["newline-added", "clock-skew"]
    );
    let forged = verify(sender.request("{}"), "[]", "--at 1790000400").says("no signature matches");
    assert!(!forged.exits(1).out.contains("cause"));
}

#[test]
fn names_milliseconds() {
    let sender = sender(Provider::doquill());
    let draft = sender.request("{}").header("webhook-timestamp", "1790000000000");
    assert_eq!(causes(draft, "{}", "--at 1790000000"), ["milliseconds"]);
}

#[test]
fn names_the_url_that_twilio_signed() {
    let sender = sender(Provider::twilio(TWILIO_URL));
    for url in
        ["http://example.com/sms", "https://example.com/sms/?a=1", "http://127.0.0.1:3000/sms"]
    {
        let draft = sender.request("a=1").header("x-forwarded-host", "example.com");
        verify(draft, "a=1", &format!("-p twilio --url {url}"))
            .exits(1)
            .says("URL: https://example.com/sms\n");
    }
    verify(sender.request("{}"), "{}", &format!("-p twilio --url {TWILIO_URL}"))
        .says("?bodySHA256=");
}

#[test]
fn escapes_the_event_type() {
    let (sender, body) =
        (sender(Provider::doquill()), serde_json::json!({ "type": HOSTILE }).to_string());
    for options in ["--at 1790000000", "--at 1790000000 --json"] {
        assert_harmless(&verify(sender.request(body.clone()), &body, options).exits(0).out);
    }
}
