//! A TCP relay on loopback that fails as networks do.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// Passes connections on to a server.
pub struct Relay {
    pub address: SocketAddr,
    /// While it is true, what clients send is held back.
    pub frozen: watch::Sender<bool>,
    server: watch::Sender<SocketAddr>,
    silence: watch::Sender<()>,
    _task: JoinSet<()>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut task) = (listener.local_addr().unwrap(), JoinSet::new());
        let (frozen, is_frozen) = watch::channel(false);
        let (server, current_server) = watch::channel(server);
        let silence = watch::Sender::new(());
        let silencer = silence.clone();
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = *current_server.borrow();
                tokio::spawn(pass_on(client, server, is_frozen.clone(), silencer.subscribe()));
            }
        });
        Self { address, frozen, server, silence, _task: task }
    }

    /// The connections that are open now pass nothing more, not even a close. New ones work.
    pub fn silence_open_connections(&self) {
        self.silence.send_replace(());
    }

    /// Sends new connections to another server, as a failover does. Open ones stay where they are.
    pub fn point_at(&self, server: SocketAddr) {
        self.server.send_replace(server);
    }
}

async fn pass_on(
    mut client: TcpStream,
    server: SocketAddr,
    mut is_frozen: watch::Receiver<bool>,
    mut silence: watch::Receiver<()>,
) -> io::Result<u64> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let forward = async {
        let mut buffer = [0; 8192];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            let _ = is_frozen.wait_for(|frozen| !frozen).await;
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(0)
    };
    tokio::select! {
        biased;
        Ok(()) = silence.changed() => std::future::pending().await,
        end = forward => end,
        end = tokio::io::copy(&mut from_server, &mut to_client) => end,
    }
}
