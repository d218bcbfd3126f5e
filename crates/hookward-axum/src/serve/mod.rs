//! A server for public endpoints. `axum::serve` has no timeouts or limits to set, and hyper's
//! header timeout covers only HTTP/1 and also closes idle keep-alive connections.

mod activity;
mod connection;
mod crowd;
mod watched;

use std::{io::ErrorKind, time::Duration};

use axum::Router;
use tokio::{net::TcpListener, sync::watch, time::sleep};

use crowd::Crowd;

const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);

/// Serves HTTP/1.1 and HTTP/2 until `shutdown` completes and the requests under way are answered.
///
/// Use it in place of `axum::serve`, which lets clients hold any number of connections for ever.
/// Streamed responses and WebSockets work as they do there, and every request has a
/// [`ConnectInfo<SocketAddr>`](axum::extract::ConnectInfo). To serve a service that is not a
/// `Router`, pass `Router::new().fallback_service(service)`.
///
/// Only a connection that is waiting for its client is ever closed:
///
/// - when its headers are not complete 35 s after they began;
/// - when it has been idle or stalled for 620 s, or for 10 s during shutdown;
/// - when over 4,096 are waiting, or the process is out of files, and it has waited longest.
///
/// A request may have 64 KiB of headers, and an HTTP/2 connection 128 streams.
pub async fn serve(listener: TcpListener, app: Router, shutdown: impl Future<Output = ()>) {
    // This builds each route once, and not anew for every request.
    let app = app.with_state(());
    let stop = watch::Sender::new(());
    let accepting = async {
        let mut crowd = Crowd::default();
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (app, activity) = (app.clone(), crowd.admit());
                    tokio::spawn(connection::serve(stream, peer, app, activity, stop.subscribe()));
                    crowd.enforce_limit().await;
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection; check the limit on open files");
                    tokio::join!(crowd.free_files(), sleep(ACCEPT_BACKOFF));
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
