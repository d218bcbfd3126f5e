use axum::{Router, routing::post};

use crate::support::{SECRET, Shell, serve};

#[test]
fn a_sample_secret_signs_and_verifies_with_a_warning_and_never_listens() {
    let url = serve(Router::new().route("/hook", post(async || {})));
    for (provider, sample) in [
        ("doquill", "whsec_your_webhook_secret_here"),
        ("doquill", "whsec_testsecret"),
        ("stripe", "whsec_placeholder"),
        ("github", "changeme"),
    ] {
        let shell = Shell::without_secret().env("HOOKWARD_SECRET", sample);
        let run = |line: &str| shell.pipe("{}", &format!("{line} -p {provider}"));
        shell.write("headers", run("sign -").out);
        for line in ["sign -", "verify - -H @headers", &format!("send {url} -")] {
            let warning = run(line).exits(0).err;
            assert!(warning.starts_with("warning: ") && warning.contains("sample"), "{warning}");
        }
        run("listen --port 0").complains(2, "sample");
    }
    assert_eq!(Shell::new().pipe("{}", "sign -").exits(0).err, "");
}

#[test]
fn verify_names_a_wrong_kind_of_secret() {
    let headers = |provider| Shell::new().pipe("{}", &format!("sign - -p {provider}")).exits(0).out;
    let verify = |provider, secret: &str| {
        let shell = Shell::without_secret().env("HOOKWARD_SECRET", secret);
        shell.write("headers", headers(provider));
        let run = shell.pipe("{}", &format!("verify - -H @headers --json -p {provider}"));
        assert!(!format!("{run:?}").contains(&SECRET[6..]), "{run:?}");
        run
    };
    for (secret, cause) in [
        (SECRET.replace("whsec_", "sk_test_"), "an API key"),
        (format!("WEBHOOK_SECRET={SECRET}"), "variable's name"),
        (format!("{SECRET} # live"), "comment"),
    ] {
        let verdict = verify("stripe", &secret).exits(1).says(cause).json();
        assert_eq!(verdict["causes"][0]["code"], "wrong-secret");
    }
    // This one does not decode, so there is nothing to verify with.
    verify("doquill", &format!("{SECRET} # live")).complains(2, "comment");
}
