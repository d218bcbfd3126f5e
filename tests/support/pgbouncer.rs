//! A throwaway PgBouncer in front of a throwaway Postgres.

use std::{
    net::SocketAddr,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::{
    free_address,
    servers::{Postgres, Process, run, unprivileged, until_listening},
};

pub struct PgBouncer {
    address: SocketAddr,
    _process: Process,
    _folder: TempDir,
}

impl PgBouncer {
    /// From 1.21 on, it can keep each client's prepared statements apart.
    pub fn tracks_statements() -> bool {
        let version = run(Command::new("pgbouncer").arg("--version"));
        version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= 21
    }

    pub async fn start(server: &Postgres, settings: &str) -> Self {
        let (address, folder) = (free_address(), tempfile::tempdir_in("/tmp").unwrap());
        let configuration = format!(
            "[databases]\npostgres = host={} port={} user=test\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = any\nignore_startup_parameters = extra_float_digits\n{settings}\n",
            server.address.ip(),
            server.address.port(),
            address.ip(),
            address.port()
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), configuration).unwrap();
        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(folder.path()).stderr(Stdio::null());
        if let Some((user, group)) = unprivileged() {
            std::os::unix::fs::chown(folder.path(), Some(user), Some(group)).unwrap();
            command.uid(user).gid(group);
        }
        let process = Process(command.spawn().expect("pgbouncer is installed; see tests/run"));
        until_listening(address).await;
        Self { address, _process: process, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("postgres://test@{}/postgres", self.address)
    }
}
