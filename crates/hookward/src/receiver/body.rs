use std::{
    future::poll_fn,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    budget::{Charge, SMALL_BODY},
    outcome::{Failure, Outcome},
};
use crate::{BoxError, Head, guard::guarded};

/// Only these are refused. Some senders put a charset in `Content-Encoding`, which does not change
/// the signed bytes, so any other value is ignored.
const COMPRESSIONS: [&str; 10] =
    ["br", "compress", "dcb", "dcz", "deflate", "gzip", "snappy", "x-compress", "x-gzip", "zstd"];

/// Reads bodies within limits on size and time.
pub(super) struct Bodies {
    pub(super) limit: usize,
    pub(super) timeout: Duration,
}

impl Bodies {
    /// Refuses a compressed or oversized body from its headers, and returns the declared length.
    pub(super) fn screen(&self, head: &Head<'_>) -> Result<Option<usize>, Failure> {
        if head.values("content-encoding").any(names_compression) {
            return Err(Outcome::Encoded
                .because("the body is compressed; turn compression off at the sender or proxy"));
        }
        match head.header("content-length").and_then(|length| length.parse().ok()) {
            Some(length) if length > self.limit => Err(self.too_large()),
            declared => Ok(declared),
        }
    }

    pub(super) async fn read(
        &self,
        declared: Option<usize>,
        charge: &mut Charge<'_>,
        mut next_chunk: impl FnMut(&mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Result<Bytes, Failure> {
        let mut buffer = Buffer {
            at_most: declared.unwrap_or(self.limit),
            first: Bytes::new(),
            joined: Vec::new(),
        };
        let filling = poll_fn(|cx| {
            buffer.joined = charge.unpark()?;
            while let Poll::Ready(chunk) = next_chunk(cx) {
                let Some(chunk) = chunk else { return Poll::Ready(Ok(())) };
                let chunk = chunk.map_err(|error| {
                    Outcome::BodyIncomplete.because(format!("the body was cut short: {error}"))
                })?;
                if buffer.len() + chunk.len() > self.limit {
                    return Poll::Ready(Err(self.too_large()));
                }
                charge.record_arrival(chunk.len());
                buffer.push(chunk);
            }
            // A chunk can keep the connection's whole read buffer alive, so copy it before waiting.
            buffer.join(&[]);
            let is_small = declared.unwrap_or(buffer.len()) <= SMALL_BODY;
            charge.wait(buffer.joined.capacity(), is_small, cx.waker())?;
            charge.park(std::mem::take(&mut buffer.joined));
            Poll::Pending
        });
        guarded(filling, Instant::now() + self.timeout).await.map_err(|_| {
            Outcome::BodyIncomplete.because(
                "the body did not arrive in time; check the network, or raise body_timeout",
            )
        })??;
        Ok(if buffer.joined.is_empty() { buffer.first } else { buffer.joined.into() })
    }

    fn too_large(&self) -> Failure {
        Outcome::TooLarge.because(format!(
            "the body is over {} bytes; if the provider sends that much, raise its body_limit",
            self.limit
        ))
    }
}

fn names_compression(codings: &[u8]) -> bool {
    codings.split(|byte| *byte == b',').any(|coding| {
        COMPRESSIONS.iter().any(|name| coding.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    })
}

/// A body that arrives as one chunk stays in `first`, and is never copied.
struct Buffer {
    at_most: usize,
    first: Bytes,
    joined: Vec<u8>,
}

impl Buffer {
    fn len(&self) -> usize {
        self.first.len() + self.joined.len()
    }

    fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 { self.first = chunk } else { self.join(&chunk) }
    }

    fn join(&mut self, chunk: &[u8]) {
        let length = self.len() + chunk.len();
        if length > self.joined.capacity() {
            // Capacity follows the bytes received: a large Content-Length alone allocates nothing.
            let capacity = (length * 2).min(self.at_most).max(length);
            self.joined.reserve_exact(capacity - self.joined.len());
        }
        self.joined.extend_from_slice(&std::mem::take(&mut self.first));
        self.joined.extend_from_slice(chunk);
    }
}
