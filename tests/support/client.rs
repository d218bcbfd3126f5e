//! An HTTP client that opens one connection for each request, and can misbehave.

use std::net::SocketAddr;

use axum::{body::Body, http::Request};
use bytes::Bytes;
use hookward::{BoxError, testing::SignedRequest};
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::TcpStream, task::JoinSet};

#[derive(Debug, Clone, Copy)]
pub struct Client {
    pub address: SocketAddr,
    pub http2: bool,
    /// Whether hanging up sends a reset in place of an orderly close.
    pub resets: bool,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: hyper::HeaderMap,
    pub body: Bytes,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, http2: false, resets: false }
    }

    pub async fn status(self, path: &str, signed: &SignedRequest) -> u16 {
        self.post(path, signed).await.status
    }

    pub async fn post(self, path: &str, signed: &SignedRequest) -> Answer {
        self.send(signed.to_http(path)).await.unwrap()
    }

    /// Dropping the future hangs up.
    pub async fn send(self, mut request: Request<Body>) -> Result<Answer, BoxError> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        if self.resets {
            stream.set_zero_linger()?;
        }
        let mut connection = JoinSet::new();
        let response = if self.http2 {
            *request.uri_mut() = format!("http://{}{}", self.address, request.uri()).parse()?;
            let (mut sender, driver) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            connection.spawn(driver);
            sender.send_request(request).await?
        } else {
            request.headers_mut().entry("host").or_insert(self.address.to_string().parse()?);
            let (mut sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
            connection.spawn(driver);
            sender.send_request(request).await?
        };
        let (head, body) = response.into_parts();
        // A server that answers early may cut the connection before its reply's body is read.
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
    }
}

/// A body of no declared length that gives `chunks`, and then ends or stalls for ever.
pub fn streamed(chunks: Vec<Bytes>, stalls: bool) -> Body {
    use futures_util::{StreamExt, stream};
    let chunks = stream::iter(chunks).then(|chunk| async {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        Ok::<_, BoxError>(chunk)
    });
    Body::from_stream(chunks.chain(stream::pending().take(usize::from(stalls))))
}

/// A request's head as HTTP/1.1 text, for tests that write to the socket themselves.
pub fn raw_head(path: &str, signed: &SignedRequest, content_length: usize) -> String {
    let headers: String =
        signed.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!(
        "POST {path} HTTP/1.1\r\nhost: test\r\ncontent-length: {content_length}\r\n{headers}\r\n"
    )
}
