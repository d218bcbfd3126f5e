//! Serves one connection, and closes it when its client stalls.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{Router, body::Body, extract::ConnectInfo};
use http::{Method, Request, Response, StatusCode};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    net::TcpStream,
    sync::{oneshot, watch},
};
use tower_service::Service;

use super::{
    activity::Activity,
    limit::EVICTION_GRACE,
    watched::{Side, WatchedBody, WatchedSocket},
};

const MAX_STREAMS: u32 = 128;
/// Bounds a request's head, and what a connection buffers of its body.
const READ_BUFFER: u32 = 64 << 10;
/// Longer than a load balancer's idle timeout (60 s at AWS, 600 s at Google). If we closed first,
/// the balancer could be sending a request on the connection at that moment.
const IDLE_TIMEOUT: Duration = Duration::from_secs(620);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// The server's shutdown waits until `stopping` is dropped.
pub(super) async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    app: Router,
    activity: Arc<Activity>,
    stopping: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    let socket = TokioIo::new(WatchedSocket { stream, activity: activity.clone() });
    let service = service_fn(|request| respond(app.clone(), request, peer, activity.clone()));
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(READ_BUFFER as usize);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(READ_BUFFER)
        .enable_connect_protocol();
    let mut connection = pin!(builder.serve_connection_with_upgrades(socket, service));

    // The watchdog is a separate task, so that each request does not also poll its timer and signals.
    let (close, time_to_close) = oneshot::channel();
    tokio::spawn(watchdog(activity.clone(), stopping.clone(), close));
    let grace = tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        grace = time_to_close => grace.unwrap_or(SHUTDOWN_GRACE),
    };
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        biased;
        _ = connection => {}
        () = activity.stalled(grace) => {}
    }
}

/// Signals when the connection should close, and sends the grace period that its client gets.
async fn watchdog(
    activity: Arc<Activity>,
    mut stopping: watch::Receiver<()>,
    mut close: oneshot::Sender<Duration>,
) {
    let grace = tokio::select! {
        () = close.closed() => return,
        () = activity.evicted.notified() => EVICTION_GRACE,
        () = activity.stalled(IDLE_TIMEOUT) => EVICTION_GRACE,
        _ = stopping.changed() => {
            // Restart the clock: a request may already be in transit on a long-idle connection.
            activity.record_progress();
            SHUTDOWN_GRACE
        }
    };
    let _ = close.send(grace);
}

fn respond(
    mut app: Router,
    mut request: Request<Incoming>,
    peer: SocketAddr,
    activity: Arc<Activity>,
) -> impl Future<Output = Result<Response<WatchedBody<Body>>, Infallible>> {
    activity.record_request();
    let handling = activity.add_work(1);
    let (version, is_connect) = (request.version(), request.method() == Method::CONNECT);
    request.extensions_mut().insert(ConnectInfo(peer));
    let response =
        app.call(request.map(|body| WatchedBody::new(body, activity.clone(), Side::Request)));
    async move {
        let response = response.await?;
        let status = response.status();
        if status == StatusCode::SWITCHING_PROTOCOLS || (is_connect && status.is_success()) {
            activity.record_upgrade();
        }
        activity.record_progress();
        drop(handling);
        Ok(response.map(|body| WatchedBody::new(body, activity, Side::Response(version))))
    }
}
