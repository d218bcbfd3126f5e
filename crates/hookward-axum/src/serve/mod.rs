//! A server for public endpoints. `axum::serve` has no timeouts or limits to set, and hyper's
//! header timeout covers only HTTP/1 and also closes idle keep-alive connections.

mod activity;
mod connection;
mod limit;
mod watched;

use std::{io::ErrorKind, time::Duration};

use axum::Router;
use tokio::{net::TcpListener, sync::watch, time::sleep};

use limit::ConnectionLimit;

const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);

/// Serves HTTP/1.1 and HTTP/2 until `shutdown` completes and the requests in progress are answered.
///
/// Use it in place of `axum::serve`, which lets clients hold any number of connections forever.
/// Streamed responses and WebSockets work as they do there, and every request has a
/// [`ConnectInfo<SocketAddr>`](axum::extract::ConnectInfo). To serve a service that is not a
/// `Router`, pass `Router::new().fallback_service(service)`.
///
/// Only a connection that is waiting for its client is ever closed:
///
/// - when its headers are not complete 35 s after they began;
/// - when it has been idle or stalled for 620 s, or for 10 s during shutdown;
/// - when over 4,096 are waiting, or the process runs out of file descriptors, and it has waited longest.
///
/// A request may have 64 KiB of headers, and an HTTP/2 connection 128 streams.
///
/// ```
/// use axum::{Router, routing::get};
/// use tokio::io::{AsyncReadExt, AsyncWriteExt};
/// use tokio::net::{TcpListener, TcpStream};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// let listener = TcpListener::bind("127.0.0.1:0").await?;
/// let mut client = TcpStream::connect(listener.local_addr()?).await?;
/// let app = Router::new().route("/health", get("ok"));
/// tokio::spawn(hookward_axum::serve(listener, app, std::future::pending()));
///
/// client.write_all(b"GET /health HTTP/1.0\r\n\r\n").await?;
/// let mut reply = String::new();
/// client.read_to_string(&mut reply).await?;
/// assert!(reply.ends_with("ok"));
/// # Ok(()) }
/// ```
pub async fn serve(listener: TcpListener, app: Router, shutdown: impl Future<Output = ()>) {
    // `with_state` builds each route once; otherwise axum rebuilds it for every request.
    let app = app.with_state(());
    let stop = watch::Sender::new(());
    let accepting = async {
        let mut limit = ConnectionLimit::default();
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (app, activity) = (app.clone(), limit.admit());
                    tokio::spawn(connection::serve(stream, peer, app, activity, stop.subscribe()));
                    limit.enforce_limit().await;
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection; check the limit on open files");
                    tokio::join!(limit.free_descriptors(), sleep(ACCEPT_BACKOFF));
                }
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = shutdown => {}
    }
    drop(listener);
    stop.send_replace(());
    stop.closed().await;
}
