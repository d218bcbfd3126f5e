//! `hookward_axum::serve` on its own.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{ConnectInfo, Request},
    http::{Method, StatusCode},
    response::Response,
    routing::{any, get, post},
};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use hookward_tests::client::Client;
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep},
};

/// Longer than any of the server's timeouts.
const LONG: Duration = Duration::from_secs(700);
const LARGE: usize = 32 << 20;

fn slow_body() -> Body {
    let chunk = |text| sleep(LONG).map(move |()| Ok::<_, Infallible>(text));
    Body::from_stream(stream::iter(["a", "b"]).then(chunk))
}

/// Accepts an upgrade as a WebSocket handler does, and echoes.
async fn echo(request: Request) -> Response {
    let is_connect = request.method() == Method::CONNECT;
    tokio::spawn(async {
        let upgraded = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let (mut reader, mut writer) = tokio::io::split(upgraded);
        tokio::io::copy(&mut reader, &mut writer).await
    });
    let status = if is_connect { StatusCode::OK } else { StatusCode::SWITCHING_PROTOCOLS };
    Response::builder().status(status).body(Body::empty()).unwrap()
}

/// Serves an ordinary application, for tests on paused time. Dropping the sender shuts it down.
async fn start() -> (SocketAddr, oneshot::Sender<()>, JoinHandle<()>) {
    // Paused time jumps to the next timer while bytes are on their way, so move it in small steps.
    tokio::spawn(async {
        loop {
            sleep(Duration::from_millis(100)).await;
            std::thread::sleep(Duration::from_micros(50));
        }
    });
    let app = Router::new()
        .route("/", get(async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string()))
        .route("/stream", get(async || slow_body()))
        .route("/slow", get(|| sleep(LONG).map(|()| "ab")))
        .route("/large", get(async || vec![b' '; LARGE]))
        .route("/upload", post(async |_: Bytes| {}))
        .route("/echo", any(echo));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
    (address, stop, tokio::spawn(hookward_axum::serve(listener, app, stopped.map(drop))))
}

async fn connect(server: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(server).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// A connection that can carry several requests.
enum Connection {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Connection {
    /// One in each protocol, with its own address.
    async fn both(server: SocketAddr) -> [(Self, SocketAddr); 2] {
        let first = connect(server).await;
        let second = connect(server).await;
        let addresses = (first.local_addr().unwrap(), second.local_addr().unwrap());
        let (http1, driver) = http1::handshake(TokioIo::new(first)).await.unwrap();
        tokio::spawn(driver.with_upgrades());
        let (http2, driver) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(second)).await.unwrap();
        tokio::spawn(driver);
        [(Self::Http1(http1), addresses.0), (Self::Http2(http2), addresses.1)]
    }

    async fn send(&mut self, request: Request) -> Response<hyper::body::Incoming> {
        match self {
            Self::Http1(sender) => sender.send_request(request).await.unwrap(),
            Self::Http2(sender) => sender.send_request(request).await.unwrap(),
        }
    }
}

fn request(path: &str) -> Request {
    Request::get(format!("http://localhost{path}")).body(Body::empty()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_connection_has_connect_info_and_may_idle_as_long_as_a_load_balancers() {
    let (server, _stop, _) = start().await;
    join_all(Connection::both(server).await.map(async |(mut connection, address)| {
        for idle in [0, 60, 590] {
            sleep(Duration::from_secs(idle)).await;
            let body = connection.send(request("/")).await.collect().await.unwrap();
            assert_eq!(body.to_bytes(), address.to_string());
        }
    }))
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_response_may_take_any_time_even_during_shutdown() {
    let (address, stop, server) = start().await;
    let cases = [(false, "/stream"), (false, "/slow"), (true, "/stream"), (true, "/slow")];
    let answers = join_all(cases.map(|(http2, path)| {
        let request = Request::get(path).body(Body::empty()).unwrap();
        Client { http2, ..Client::new(address) }.send(request)
    }));
    let (answers, ()) =
        tokio::join!(answers, sleep(LONG - Duration::from_secs(30)).map(|()| drop(stop)));
    answers.into_iter().for_each(|answer| assert_eq!(answer.unwrap().body, "ab"));
    server.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_slow_download_is_finished_during_shutdown() {
    let (address, stop, server) = start().await;
    let mut stream = connect(address).await;
    stream.write_all(b"GET /large HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
    stream.readable().await.unwrap();
    drop(stop);
    let (mut buffer, mut total) = (vec![0; 1 << 20], 0);
    while let length @ 1.. = stream.read(&mut buffer).await.unwrap() {
        total += length;
        sleep(Duration::from_secs(1)).await;
    }
    assert!(total > LARGE, "{total}");
    server.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_upgraded_connection_stays_open_however_quiet() {
    let (server, _stop, _) = start().await;
    join_all(Connection::both(server).await.map(async |(mut connection, _)| {
        // An HTTP/2 client must have the server's settings first.
        sleep(Duration::from_secs(1)).await;
        let mut request = request("/echo");
        if let Connection::Http1(_) = connection {
            request.headers_mut().insert("connection", "upgrade".parse().unwrap());
            request.headers_mut().insert("upgrade", "websocket".parse().unwrap());
        } else {
            *request.method_mut() = Method::CONNECT;
            request.extensions_mut().insert(hyper::ext::Protocol::from_static("websocket"));
        }
        let response = connection.send(request).await;
        let mut socket = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
        for byte in [1, 2] {
            socket.write_u8(byte).await.unwrap();
            assert_eq!(socket.read_u8().await.unwrap(), byte);
            sleep(LONG).await;
        }
    }))
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stalls_is_closed() {
    const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    const ANSWERED: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";
    const DRIPS: &str = "POST / HTTP/1.1\r\nhost: a\r\nx-slow: ";
    let (server, _stop, _) = start().await;
    let cases = [
        ("", DRIPS, 35),
        (ANSWERED, DRIPS, 35),
        ("", &PREFACE[..9], 35),
        ("", PREFACE, 35),
        ("", "", 620),
        (ANSWERED, "", 620),
        ("", "POST /upload HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n1", 620),
    ];
    join_all(cases.map(async |(first, then, seconds)| {
        let mut stream = connect(server).await;
        stream.write_all(first.as_bytes()).await.unwrap();
        sleep(Duration::from_secs(1)).await;
        stream.write_all(then.as_bytes()).await.unwrap();
        let ((mut reader, mut writer), start, mut rest) =
            (stream.split(), Instant::now(), Vec::new());
        let dripping = async {
            while start.elapsed() < LONG && (then != DRIPS || writer.write_all(b"x").await.is_ok())
            {
                sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::select! { _ = reader.read_to_end(&mut rest) => {}, () = dripping => {} }
        let waited = start.elapsed().as_secs();
        assert!((seconds - 4..seconds + 30).contains(&waited), "{first:?} {then:?}: {waited} s");
    }))
    .await;
}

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
