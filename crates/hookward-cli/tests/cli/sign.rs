use hookward::{Provider, Secret, Verifier};

use crate::support::{SECRET, Shell, TWILIO_URL, providers};

#[test]
fn every_provider_verifies_what_it_signs_with_a_new_secret() {
    for provider in providers() {
        let (shell, name) = (Shell::without_secret(), provider.name().to_uppercase());
        let secret = shell.run(&format!("secret --provider {name}")).exits(0).out;
        let key =
            |label| secret.lines().find_map(|line| line.strip_prefix(label)).unwrap_or(&secret);
        shell.write("private", key("private key: "));
        shell.write("public", key("public key: "));
        let is_twilio = name == "TWILIO";
        shell.write(
            "body",
            if is_twilio { "b=1&a=2" } else { r#"{"z": 1, "webhookTimestamp": 1790000000000}"# },
        );
        shell.write(
            "other",
            if is_twilio { "b=1&a=3" } else { r#"{"z": 2, "webhookTimestamp": 1790000000000}"# },
        );

        let options = format!("--provider {name} --url {TWILIO_URL}");
        let at = if name == "LINEAR" { "" } else { " --at 1790000000" };
        let signed = shell.run(&format!("sign {options} --secret-file private body{at}")).exits(0);
        shell.write("headers", signed.out);
        let verify = format!("verify {options} --secret-file public -H @headers --at 1790000000");
        shell.run(&format!("{verify} body")).exits(0).says("valid");
        shell.run(&format!("{verify} other")).exits(1).says("invalid");
    }
}

#[test]
fn secrets_are_new_and_bare() {
    let shell = Shell::without_secret();
    let secret = shell.run("secret").out;
    assert!(secret.starts_with("whsec_") && secret.lines().count() == 1, "{secret}");
    assert_ne!(shell.run("secret --json").json()["secret"].as_str().unwrap(), secret.trim());
    let keys = shell.run("secret -p discord-events --json").json();
    assert_eq!(keys["public_key"].as_str().unwrap().len(), 64);
}

#[test]
fn an_id_of_our_own_leaves_a_doquill_body_alone() {
    let body = "{\"type\": \"x\", \"id\": \"theirs\"}\n";
    let signed = Shell::new().pipe(body, "sign - --id ours --json").exits(0).json();
    let headers: std::collections::HashMap<String, String> =
        serde_json::from_value(signed["headers"].clone()).unwrap();
    let verifier = Verifier::new(Provider::doquill(), [Secret::new(SECRET)]).unwrap();
    assert_eq!(verifier.verify(&headers, body).unwrap().id(), Some("ours"));
}

#[test]
fn refuses_to_change_the_body() {
    let shell = Shell::new();
    shell.pipe("{}", "sign -p linear -").complains(2, "needs webhookTimestamp");
    shell.pipe("{}", "sign -p stripe --id evt_1 -").complains(2, "never changes");
}

#[test]
fn gives_the_url_that_twilio_signs_for_json() {
    let run = Shell::new().pipe("{}", &format!("sign -p twilio --url {TWILIO_URL} -")).exits(0);
    assert!(run.err.contains("https://example.com/sms?bodySHA256=44136fa3"), "{run:?}");
}

#[test]
fn completes_in_a_shell() {
    Shell::new().run("completions bash").exits(0).says("--secret-file");
}
