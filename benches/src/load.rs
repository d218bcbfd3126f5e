//! A lean HTTP/1.1 load generator for loopback. It stops when its requests run out.

use std::{cell::RefCell, net::SocketAddr, time::Instant};

use bytes::{Buf, Bytes};
use futures_util::future::join_all;
use hookward::testing::SignedRequest;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::micros;

pub struct Report {
    pub per_second: f64,
    /// In microseconds.
    pub latencies: Vec<f64>,
}

/// Sends each request once, and checks that it gets the status beside it.
pub async fn send<'a>(
    address: SocketAddr,
    path: &str,
    connections: usize,
    requests: impl IntoIterator<Item = (&'a SignedRequest, u16)>,
) -> Report {
    let encode = |(signed, status): (&SignedRequest, u16)| {
        let headers: String =
            signed.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        (
            Bytes::from(format!("POST {path} HTTP/1.1\r\n{headers}\r\n")),
            signed.body.clone(),
            status.to_string(),
        )
    };
    let queue = RefCell::new(Vec::from_iter(requests.into_iter().map(encode)).into_iter());
    let streams = join_all((0..connections).map(|_| TcpStream::connect(address))).await;
    let start = Instant::now();
    let connections = streams.into_iter().map(async |stream| {
        let (mut stream, mut latencies, mut reply) =
            (stream.unwrap(), Vec::new(), Vec::with_capacity(512));
        stream.set_nodelay(true).unwrap();
        let next = || queue.borrow_mut().next();
        while let Some((head, body, status)) = next() {
            let sent = Instant::now();
            stream.write_all_buf(&mut head.chain(body)).await.unwrap();
            reply.clear();
            // The only replies with a body are refusals.
            while !(reply.ends_with(b"not verified")
                || (status == "200" && reply.ends_with(b"\r\n\r\n")))
            {
                assert!(stream.read_buf(&mut reply).await.unwrap() > 0, "the server hung up");
                assert_eq!(&reply[9..12], status.as_bytes(), "{}", String::from_utf8_lossy(&reply));
            }
            latencies.push(micros(sent.elapsed()));
            // actix-web closes a connection whose body was refused unread.
            if status != "200" && String::from_utf8_lossy(&reply).contains("connection: close") {
                stream = TcpStream::connect(address).await.unwrap();
                stream.set_nodelay(true).unwrap();
            }
        }
        latencies
    });
    let latencies = join_all(connections).await.concat();
    Report { per_second: latencies.len() as f64 / start.elapsed().as_secs_f64(), latencies }
}

pub async fn send_good(
    address: SocketAddr,
    path: &str,
    connections: usize,
    requests: &[SignedRequest],
) -> Report {
    send(address, path, connections, requests.iter().map(|signed| (signed, 200))).await
}
