//! A receiver in a process of its own, on loopback.

use std::{
    fs,
    net::SocketAddr,
    process::{Command, Stdio},
};

use hookward_bench::{
    inputs::SECRET,
    servers::{Process, free_address, until_listening},
};

pub struct Server(pub Process, pub SocketAddr);

impl Server {
    pub async fn start(command: &mut Command) -> Self {
        let address = free_address();
        command
            .env("LISTEN_ADDR", address.to_string())
            .env("DOQUILL_WEBHOOK_SECRET", SECRET)
            .env_remove("RUST_LOG");
        let process = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until_listening(address).await;
        Self(process, address)
    }

    /// User and system time of all its threads.
    pub fn cpu_micros(&self) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.0.id())).unwrap();
        let stats = threads
            .map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e3).sum()
    }
}
