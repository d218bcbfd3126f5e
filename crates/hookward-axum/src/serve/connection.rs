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
    crowd::EVICTED_PATIENCE,
    watched::{Side, WatchedBody, WatchedSocket},
};

const MAX_STREAMS: u32 = 128;
/// Bounds a request's head, and what a connection buffers of its body.
const READ_BUFFER: u32 = 64 << 10;
/// A load balancer must be the one to close, or it may send a request as we do. AWS's idles for
/// 60 s by default, and Google's for 600 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(620);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);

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

    // A task of its own, so that serving a request does not poll its timer and signals.
    let (alarm, time_to_close) = oneshot::channel();
    tokio::spawn(watch_over(activity.clone(), stopping.clone(), alarm));
    let patience = tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        patience = time_to_close => patience.unwrap_or(SHUTDOWN_PATIENCE),
    };
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        biased;
        _ = connection => {}
        () = activity.stalled(patience) => {}
    }
}

/// When the connection should close, sends how long it may still wait for its client.
async fn watch_over(
    activity: Arc<Activity>,
    mut stopping: watch::Receiver<()>,
    mut alarm: oneshot::Sender<Duration>,
) {
    let patience = tokio::select! {
        () = alarm.closed() => return,
        () = activity.evicted.notified() => EVICTED_PATIENCE,
        () = activity.stalled(IDLE_TIMEOUT) => EVICTED_PATIENCE,
        _ = stopping.changed() => {
            // A request may be on its way to a connection that has long been idle.
            activity.record_progress();
            SHUTDOWN_PATIENCE
        }
    };
    let _ = alarm.send(patience);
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
