//! `hookward_axum::serve` on its own.

use std::time::Duration;

use axum::{Router, routing::get};
use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
    time::sleep,
};

/// Whether the handler started, and what the client heard, when the head ends `delay` after shutdown.
async fn finish_the_head_after(delay: Duration) -> (bool, String) {
    let (started, starts) = mpsc::unbounded_channel();
    let slow = move || {
        started.send(()).unwrap();
        sleep(Duration::from_millis(2500))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (stop, stopped) = oneshot::channel::<()>();
    let app = Router::new().route("/", get(slow));
    let server = tokio::spawn(hookward_axum::serve(listener, app, async { drop(stopped.await) }));

    client.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n").await.unwrap();
    sleep(Duration::from_millis(200)).await;
    drop(stop);
    sleep(delay).await;
    // A connection that was closed first shows as an empty reply.
    let mut reply = String::new();
    let _ = client.write_all(b"\r\n").await;
    let _ = client.read_to_string(&mut reply).await;
    server.await.unwrap();
    (!starts.is_empty(), reply)
}

#[tokio::test]
async fn a_request_that_starts_during_shutdown_is_answered() {
    let delays = [0, 100, 400, 900, 1100, 1900].map(Duration::from_millis);
    let outcomes = join_all(delays.map(finish_the_head_after)).await;
    for (started, reply) in &outcomes {
        assert_eq!(*started, reply.starts_with("HTTP/1.1 200"), "{outcomes:?}");
    }
    assert!(outcomes.iter().any(|(started, _)| *started));
}
