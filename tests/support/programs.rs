//! Runs the workspace's own binaries as a user would.

use std::{
    collections::HashMap,
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::LazyLock,
};

use hookward::{Provider, Secret, testing::Sender};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    client::Client,
    eventually, free_address,
    servers::{Process, run, until_listening},
};

pub const DOQUILL_SECRET: &str = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIGZvciB0ZXN0cyBvbmx5";
pub const DAVI_SECRET: &str = "not a real secret either";

pub fn doquill_sender() -> Sender {
    Sender::new(Provider::doquill(), Secret::new(DOQUILL_SECRET)).unwrap()
}

pub fn davi_sender() -> Sender {
    Sender::new(Provider::davi(), Secret::new(DAVI_SECRET)).unwrap()
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // Build scripts watch some of what `cargo test` sets for us, and would all run again.
    for (variable, _) in std::env::vars_os() {
        if variable.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(variable);
        }
    }
    cargo
}

pub fn binary(name: &str) -> &'static Path {
    static BUILT: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
        let mut cargo = cargo();
        cargo.args(["build", "--workspace", "--bins", "--message-format=json"]);
        let executable = |message: Value| {
            Some((
                message["target"]["name"].as_str()?.to_owned(),
                message["executable"].as_str()?.into(),
            ))
        };
        run(&mut cargo)
            .lines()
            .filter_map(|line| executable(serde_json::from_str(line).ok()?))
            .collect()
    });
    &BUILT[name]
}

/// A running template, in a folder of its own.
pub struct Template {
    pub address: SocketAddr,
    pub folder: TempDir,
    command: Command,
    process: Process,
}

impl Template {
    pub async fn start(name: &str, variables: &[(&str, &str)]) -> Self {
        Self::start_with(Command::new(binary(name)), variables).await
    }

    pub async fn start_with(mut command: Command, variables: &[(&str, &str)]) -> Self {
        let (address, folder) = (free_address(), tempfile::tempdir().unwrap());
        let log = |name| {
            File::options().create(true).append(true).open(folder.path().join(name)).unwrap()
        };
        command.env_clear().current_dir(folder.path()).stdout(log("stdout")).stderr(log("stderr"));
        command
            .env("LISTEN_ADDR", address.to_string())
            .env("DOQUILL_WEBHOOK_SECRET", DOQUILL_SECRET);
        command.env("DAVI_WEBHOOK_SECRET", DAVI_SECRET).envs(variables.iter().copied());
        let process = Process(command.spawn().unwrap());
        until_listening(address).await;
        Self { address, folder, command, process }
    }

    pub fn client(&self) -> Client {
        Client::new(self.address)
    }

    pub fn output(&self, stream: &str) -> String {
        fs::read_to_string(self.folder.path().join(stream)).unwrap()
    }

    /// Sends SIGKILL, and starts it again.
    pub fn kill_and_restart(&mut self) {
        self.process.0.kill().unwrap();
        self.process.0.wait().unwrap();
        self.process = Process(self.command.spawn().unwrap());
    }

    pub fn restart_if_ended(&mut self) {
        if self.process.0.try_wait().unwrap().is_some() {
            self.process = Process(self.command.spawn().unwrap());
        }
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.0.id())]));
    }

    /// Sends SIGTERM, and waits.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        eventually("the template exits", async || self.process.0.try_wait().unwrap().is_some())
            .await;
        self.process.0.wait().unwrap()
    }

    /// The most memory that it has had resident, in megabytes. Linux only.
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        let kibibytes =
            status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()).unwrap();
        kibibytes.parse::<u64>().unwrap() * 1024 / 1_000_000
    }
}
