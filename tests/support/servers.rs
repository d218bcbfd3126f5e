//! Throwaway Postgres and Redis servers on loopback.

use std::{
    net::{SocketAddr, TcpListener, TcpStream},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use sqlx::PgPool;
use tempfile::TempDir;

/// Waits for `condition`. The limit only turns a hang into a failure.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), waiting)
        .await
        .unwrap_or_else(|_| panic!("waited in vain until {what}"));
}

/// A free loopback address, for a server that must come back on it after a restart. The port is
/// below the range that outgoing connections use, and the host is not 127.0.0.1, so nothing takes it.
pub fn free_address() -> SocketAddr {
    let host =
        if cfg!(target_os = "linux") { [127, 0, 0, fastrand::u8(2..255)] } else { [127, 0, 0, 1] };
    let candidates =
        std::iter::repeat_with(|| SocketAddr::from((host, fastrand::u16(10_000..30_000))));
    candidates.take(100).find(|address| TcpListener::bind(address).is_ok()).expect("a free port")
}

pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; see tests/run"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A user and a group for servers that refuse to run as root.
pub fn unprivileged() -> Option<(u32, u32)> {
    let id = |flag| run(Command::new("id").args([flag, "nobody"])).trim().parse().unwrap();
    let is_root = tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0;
    is_root.then(|| (id("-u"), id("-g")))
}

pub struct Postgres {
    pub address: SocketAddr,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let server =
            Self { address: free_address(), folder: tempfile::tempdir_in("/tmp").unwrap() };
        if let Some((user, group)) = unprivileged() {
            std::os::unix::fs::chown(server.folder.path(), Some(user), Some(group)).unwrap();
        }
        run(server.tool("initdb").args([
            "--no-sync",
            "--auth=trust",
            "--username=test",
            "--encoding=UTF8",
            "--locale=C",
        ]));
        server.resume();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://test@{}/postgres", self.address)
    }

    pub async fn pool(&self) -> PgPool {
        PgPool::connect(&self.url()).await.unwrap()
    }

    /// Stops it as a crash would, with no checkpoint.
    pub fn crash(&self) {
        run(self.tool("pg_ctl").args(["stop", "--mode=immediate"]));
    }

    pub fn resume(&self) {
        let options = format!("-h {} -p {} -k ''", self.address.ip(), self.address.port());
        run(self.tool("pg_ctl").args(["start", "--log=log", "--options", &options]));
    }

    fn tool(&self, name: &str) -> Command {
        // Debian keeps these off the PATH.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian = versions
            .map(|version| version.path().join("bin").join(name))
            .filter(|path| path.exists())
            .max();
        let chosen =
            std::env::var_os("HOOKWARD_POSTGRES_BIN").map(|bin| PathBuf::from(bin).join(name));
        let mut command = Command::new(chosen.or(debian).unwrap_or(PathBuf::from(name)));
        command.current_dir(self.folder.path()).arg("--pgdata=data");
        if let Some((user, group)) = unprivileged() {
            command.uid(user).gid(group);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.tool("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

/// A child process that is killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub async fn until_listening(address: SocketAddr) {
    eventually("the server listens", async || TcpStream::connect(address).is_ok()).await;
}

pub struct Redis {
    pub address: SocketAddr,
    _process: Process,
}

impl Redis {
    pub async fn start() -> Self {
        Self::start_at(free_address()).await
    }

    pub async fn start_at(address: SocketAddr) -> Self {
        let mut command = Command::new("redis-server");
        command.args([
            "--bind",
            &address.ip().to_string(),
            "--port",
            &address.port().to_string(),
            "--save",
            "",
        ]);
        let process = Process(
            command
                .stdout(Stdio::null())
                .spawn()
                .expect("redis-server is installed; see tests/run"),
        );
        until_listening(address).await;
        Self { address, _process: process }
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}
