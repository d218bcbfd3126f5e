use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::support::{HEX_SECRET, HOSTILE, Shell, assert_harmless};

struct Listening {
    child: Child,
    url: String,
    output: Option<BufReader<ChildStdout>>,
}

impl Listening {
    fn start(shell: &Shell, line: &str) -> Self {
        let mut child =
            shell.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let banner = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        let url = banner.rsplit(' ').next().unwrap().to_owned();
        let listening = Self { output: child.stdout.take().map(BufReader::new), child, url };
        assert!(listening.url.starts_with("http://127.0.0.1:"), "{banner}");
        listening
    }

    fn line(&mut self) -> String {
        self.output.as_mut().unwrap().lines().next().unwrap().unwrap()
    }

    fn json(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn prints_each_delivery_and_its_verdict() {
    let shell = Shell::new();
    let mut listening = Listening::start(&shell, "listen --port 0 --json");
    let send = format!("send {} - --id one -H authorization:private", listening.url);
    for outcome in ["accepted", "repeat"] {
        shell.pipe("{}", &send).exits(0);
        let line = listening.json();
        assert_eq!(
            [&line["outcome"], &line["verdict"]["id"], &line["body"]],
            [outcome, "one", "{}"]
        );
        assert!(!line.to_string().contains("private"));
    }
    shell.pipe("{}", &format!("{send} --at 1000000000")).exits(1).says("401");
    let line = listening.json();
    assert_eq!(
        [&line["outcome"], &line["verdict"]["causes"][0]["code"]],
        ["refused", "clock-skew"]
    );
}

#[test]
fn answers_a_handshake() {
    let shell = Shell::new().env("HOOKWARD_SECRET", HEX_SECRET);
    let mut listening = Listening::start(&shell, "listen --port 0 -p slack --json");
    let body = r#"{"type":"url_verification","challenge":"echo-me"}"#;
    shell.pipe(body, &format!("send {} - -p slack", listening.url)).exits(0).says("echo-me");
    assert_eq!(listening.json()["outcome"], "handshake");
}

#[test]
fn takes_twilios_path_and_query_from_the_request() {
    let shell = Shell::new().env("HOOKWARD_SECRET", HEX_SECRET);
    let options = "-p twilio --url https://example.com";
    let mut listening = Listening::start(&shell, &format!("listen --port 0 --json {options}"));
    shell.run(&format!("send {}/sms?a=1 {options}", listening.url)).exits(0);
    assert_eq!(listening.json()["verdict"]["valid"], true);
}

#[test]
fn escapes_what_it_receives_and_stops_when_nobody_reads() {
    let shell = Shell::new();
    let mut listening = Listening::start(&shell, "listen --port 0");
    let (send, body) =
        (format!("send {} -", listening.url), json!({ "type": HOSTILE }).to_string());
    shell.pipe(&body, &send).exits(0);
    assert_harmless(&listening.line());
    assert_harmless(&listening.line());

    listening.output = None;
    // Another test's child may hold the pipe open between its fork and its exec.
    while shell.pipe(&body, &send).code == 0 {}
    assert!(listening.child.wait().unwrap().success());
}

#[test]
fn a_token_is_never_printed() {
    let shell = Shell::new().env("HOOKWARD_SECRET", HEX_SECRET);
    let mut listening = Listening::start(&shell, "listen -p telegram --port 0 --json");
    shell.run(&format!("send {} -p telegram", listening.url)).exits(0);
    let line = listening.line();
    assert!(line.contains("accepted") && !line.contains(HEX_SECRET), "{line}");
}
