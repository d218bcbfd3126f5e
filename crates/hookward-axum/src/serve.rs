use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{extract::Request, response::Response};
use hyper::{
    body::Incoming,
    service::{Service as _, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore, watch},
    time::{Instant, interval_at, sleep, timeout},
};
use tower_service::Service;

const MAX_CONNECTIONS: u32 = 4096;
const MAX_STREAMS: u32 = 128;
/// Bounds a request's head, and what a connection buffers of its body.
const READ_BUFFER: u32 = 64 << 10;
const IDLE_CHECK: Duration = Duration::from_secs(5);
const CROWDED_WAIT: Duration = Duration::from_millis(5);
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Serves HTTP/1.1 and HTTP/2 until `shutdown` completes and the requests under way are answered.
///
/// Use it in place of `axum::serve`, which lets a client hold a connection for ever by never
/// finishing its headers. This closes a connection that has had no request for 10 to 15 s, and
/// takes at most 4,096 connections, 128 streams on each, and 64 KiB of headers. When all
/// connections are taken, the oldest is asked to close.
/// A response that streams for over 10 s is cut off.
pub async fn serve<S>(listener: TcpListener, app: S, shutdown: impl Future<Output = ()>)
where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let (stop, stopping) = watch::channel(());
    let make_room = Arc::new(Notify::new());
    let accepting = async {
        loop {
            // Without this, clients that only keep their connections alive could hold every slot.
            let Ok(Ok(slot)) = timeout(CROWDED_WAIT, slots.clone().acquire_owned()).await else {
                make_room.notify_one();
                continue;
            };
            match listener.accept().await {
                Ok((stream, _)) => {
                    let (mut stopping, make_room) = (stopping.clone(), make_room.clone());
                    let close = async move {
                        tokio::select! {
                            _ = stopping.changed() => {}
                            () = make_room.notified() => {}
                        }
                    };
                    let connection = serve_connection(stream, app.clone(), close);
                    tokio::spawn(async move {
                        connection.await;
                        drop(slot);
                    });
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection; check the limit on open files");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = shutdown => {}
    }
    drop((listener, stop));
    drop(slots.acquire_many(MAX_CONNECTIONS).await);
}

async fn serve_connection<S>(stream: TcpStream, app: S, close: impl Future<Output = ()>)
where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let _ = stream.set_nodelay(true);
    // Each request holds a clone, so the count of references says whether any is under way.
    let answered = Arc::new(AtomicBool::new(true));
    let service = {
        let (app, answered) = (TowerToHyperService::new(app), answered.clone());
        service_fn(move |request| {
            let (response, answered) = (app.call(request), answered.clone());
            async move {
                let response = response.await;
                answered.store(true, Relaxed);
                response
            }
        })
    };
    let is_busy = || Arc::strong_count(&answered) > 2;

    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(READ_BUFFER as usize);
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(READ_BUFFER);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));

    // One slow timer for the connection covers stalled headers in both protocols, and a stalled
    // HTTP/2 preface, where hyper's own timeout covers only HTTP/1.
    let idle = async {
        let mut checks = interval_at(Instant::now() + IDLE_CHECK, IDLE_CHECK);
        let mut quiet_checks = 0;
        while quiet_checks < 2 {
            checks.tick().await;
            quiet_checks =
                if answered.swap(false, Relaxed) || is_busy() { 0 } else { quiet_checks + 1 };
        }
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = close => {}
        () = idle => {}
    }
    connection.as_mut().graceful_shutdown();
    let mut was_busy = true;
    while std::mem::replace(&mut was_busy, is_busy()) {
        if timeout(CLOSING_TIME, connection.as_mut()).await.is_ok() {
            return;
        }
    }
}
