use std::{
    fs,
    io::{Seek, Write},
    net::TcpListener,
    process::Command,
};

use axum::Router;
use hookward::Provider;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const SECRET: &str = "whsec_ZmFrZS1zZWNyZXQtZm9yLXRoZS1jbGktdGVzdHMh";
/// In the form of Slack's and Twilio's.
pub(crate) const HEX_SECRET: &str = "0badc0ffee0badc0ffee0badc0ffee00";
pub(crate) const TWILIO_URL: &str = "https://example.com/sms";

pub(crate) fn providers() -> [Provider; 15] {
    [
        Provider::doquill(),
        Provider::davi(),
        Provider::standard(),
        Provider::svix(),
        Provider::openai(),
        Provider::polar(),
        Provider::stripe(),
        Provider::github(),
        Provider::shopify(),
        Provider::slack(),
        Provider::paddle(),
        Provider::linear(),
        Provider::twilio(TWILIO_URL),
        Provider::discord_interactions(),
        Provider::discord_events(),
    ]
}

/// An empty folder and environment to run the binary in.
pub(crate) struct Shell {
    pub(crate) folder: TempDir,
    env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Shell {
    pub(crate) fn new() -> Self {
        Self::without_secret().env("HOOKWARD_SECRET", SECRET)
    }

    pub(crate) fn without_secret() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    pub(crate) fn env(mut self, name: &'static str, value: &str) -> Self {
        self.env.push((name, value.to_owned()));
        self
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub(crate) fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `line` is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hookward"));
        command.args(line.split(' ')).current_dir(&self.folder).env_clear().envs(self.env.clone());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Run {
        self.pipe("", line)
    }

    pub(crate) fn pipe(&self, input: &str, line: &str) -> Run {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let output = self.command(line).stdin(stdin).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text), "no {text:?} in {self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, code: i32, text: &str) -> Self {
        assert!(
            self.err.starts_with("error: ") && self.err.contains(text),
            "no {text:?} in {self:?}"
        );
        assert_eq!(self.err.lines().count(), 1, "{self:?}");
        self.exits(code)
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// An escape sequence, a C1 control, a bidi override and a carriage return.
pub(crate) const HOSTILE: &str = "a\u{1b}[2J\u{9b}31m\u{202e}\rz";

#[track_caller]
pub(crate) fn assert_harmless(text: &str) {
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{text:?}");
    assert!(text.contains("202e"), "the hostile text is not shown at all: {text:?}");
}

/// Serves until the tests end, and returns the URL.
pub(crate) fn serve(app: Router) -> String {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", socket.local_addr().unwrap());
    socket.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(socket).unwrap(), app).await
        })
    });
    url
}

/// A port that is ours while the socket lives, and refuses connections since it does not listen.
pub(crate) fn refusing_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}
