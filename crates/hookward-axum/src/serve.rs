use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, extract::Request};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore, oneshot, watch},
    time::{sleep, timeout},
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
pub async fn serve(listener: TcpListener, app: Router, shutdown: impl Future<Output = ()>) {
    // This builds each route once, and not anew for every request.
    let app = app.with_state(());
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
            // Takes back a request that no connection heard, or the new one would answer it.
            pin!(make_room.notified()).enable();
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

async fn serve_connection(
    stream: TcpStream,
    app: Router,
    close: impl Future<Output = ()> + Send + 'static,
) {
    let _ = stream.set_nodelay(true);
    let activity = Arc::new(Activity::default());
    let service = service_fn(|request: Request<Incoming>| {
        let (response, under_way) = (app.clone().call(request), UnderWay::new(activity.clone()));
        async move {
            let _under_way = under_way;
            response.await
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(READ_BUFFER as usize);
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(READ_BUFFER);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));

    // A task of its own, so that serving a request does not poll its timer and signals.
    let (mut alarm, time_to_close) = oneshot::channel::<()>();
    let watched = activity.clone();
    tokio::spawn(async move {
        tokio::select! {
            () = alarm.closed() => {}
            () = close => {}
            () = watched.idle() => {}
        }
    });
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        _ = time_to_close => {}
    }
    connection.as_mut().graceful_shutdown();
    loop {
        // A reply that was just made gets one more period in which to go out.
        let finished = activity.finished.load(SeqCst);
        let has_closed = timeout(CLOSING_TIME, connection.as_mut()).await.is_ok();
        if has_closed || activity.started.load(SeqCst) == finished {
            return;
        }
    }
}

/// The requests of one connection.
#[derive(Default)]
struct Activity {
    started: AtomicUsize,
    finished: AtomicUsize,
}

impl Activity {
    fn is_busy(&self) -> bool {
        self.finished.load(SeqCst) != self.started.load(SeqCst)
    }

    /// Covers stalled headers in both protocols and a stalled HTTP/2 preface, where hyper's own
    /// timeout covers only HTTP/1.
    async fn idle(&self) {
        let (mut quiet_checks, mut finished) = (0, 0);
        while quiet_checks < 2 {
            sleep(IDLE_CHECK).await;
            let before = std::mem::replace(&mut finished, self.finished.load(SeqCst));
            quiet_checks = if before != finished || self.is_busy() { 0 } else { quiet_checks + 1 };
        }
    }
}

struct UnderWay(Arc<Activity>);

impl UnderWay {
    fn new(activity: Arc<Activity>) -> Self {
        activity.started.fetch_add(1, SeqCst);
        Self(activity)
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.finished.fetch_add(1, SeqCst);
    }
}
