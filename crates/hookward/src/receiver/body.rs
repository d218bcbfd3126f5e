use std::{
    future::poll_fn,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;

use super::outcome::{Failure, Outcome};
use crate::{BoxError, Head, guard::guarded};

/// Bodies up to this size have room of their own, so that large stalled ones cannot lock them out.
const SMALL_BODY: usize = 64 << 10;

/// Reads bodies within limits on size, time, and the memory that all of them hold.
pub(super) struct Bodies {
    body_limit: usize,
    buffer_limit: usize,
    timeout: Duration,
    buffered: AtomicUsize,
}

impl Bodies {
    pub(super) fn new(body_limit: usize, buffer_limit: usize, timeout: Duration) -> Self {
        Self { body_limit, buffer_limit, timeout, buffered: AtomicUsize::new(0) }
    }

    /// Refuses what the headers rule out, and returns the most that the body can be.
    pub(super) fn screen(&self, head: &Head<'_>) -> Result<usize, Failure> {
        if head
            .values("content-encoding")
            .any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
        {
            return Err(Outcome::Encoded.because(
                "the body has a Content-Encoding; turn compression off at the sender or proxy",
            ));
        }
        match head.header("content-length").and_then(|length| length.parse().ok()) {
            Some(length) if length > self.body_limit => Err(self.too_large()),
            declared => Ok(declared.unwrap_or(self.body_limit)),
        }
    }

    pub(super) async fn read(
        &self,
        at_most: usize,
        mut next_chunk: impl FnMut(&mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Result<Bytes, Failure> {
        let mut buffer =
            Buffer { bodies: self, at_most, first: Bytes::new(), joined: Vec::new(), charged: 0 };
        let filling = poll_fn(|cx| {
            loop {
                match next_chunk(cx) {
                    Poll::Ready(Some(Ok(chunk))) => buffer.push(chunk)?,
                    Poll::Ready(Some(Err(error))) => {
                        return Poll::Ready(Err(
                            Outcome::BodyIncomplete.because(format!("the body broke off: {error}"))
                        ));
                    }
                    Poll::Ready(None) => return Poll::Ready(Ok(())),
                    Poll::Pending => {
                        // A chunk can pin the connection's whole read buffer, so do not wait on one.
                        buffer.join(&[])?;
                        return Poll::Pending;
                    }
                }
            }
        });
        guarded(pin!(filling), || Instant::now() + self.timeout).await.map_err(|_| {
            Outcome::BodyIncomplete.because(
                "the body did not arrive in time; check the network, or raise body_timeout",
            )
        })??;
        Ok(buffer.take())
    }

    fn too_large(&self) -> Failure {
        Outcome::TooLarge.because(format!(
            "the body is over {} bytes; if the provider sends that much, raise its body_limit",
            self.body_limit
        ))
    }
}

/// A body that comes whole stays in `first`, with no copy and no charge.
struct Buffer<'a> {
    bodies: &'a Bodies,
    at_most: usize,
    first: Bytes,
    joined: Vec<u8>,
    charged: usize,
}

impl Buffer<'_> {
    fn len(&self) -> usize {
        self.first.len() + self.joined.len()
    }

    fn push(&mut self, chunk: Bytes) -> Result<(), Failure> {
        if self.len() + chunk.len() > self.bodies.body_limit {
            return Err(self.bodies.too_large());
        }
        if self.len() == 0 {
            self.first = chunk;
            return Ok(());
        }
        self.join(&chunk)
    }

    fn join(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        let length = self.len() + chunk.len();
        if length > self.charged {
            // Grows by what has arrived. The declared length only ever makes it smaller.
            self.charge((length * 2).min(self.at_most).max(length))?;
            self.joined.reserve_exact(self.charged - self.joined.len());
        }
        self.joined.extend_from_slice(&std::mem::take(&mut self.first));
        self.joined.extend_from_slice(chunk);
        Ok(())
    }

    fn charge(&mut self, capacity: usize) -> Result<(), Failure> {
        let limit = self.bodies.buffer_limit;
        let limit = if capacity <= SMALL_BODY { limit.saturating_add(limit / 4) } else { limit };
        let more = capacity - self.charged;
        self.bodies
            .buffered
            .fetch_update(Relaxed, Relaxed, |buffered| {
                buffered.checked_add(more).filter(|total| *total <= limit)
            })
            .map_err(|_| {
                Outcome::Overloaded.because(
                    "unfinished bodies fill the buffer; if they are real, raise buffer_limit",
                )
            })?;
        self.charged = capacity;
        Ok(())
    }

    fn take(&mut self) -> Bytes {
        if self.joined.is_empty() {
            std::mem::take(&mut self.first)
        } else {
            std::mem::take(&mut self.joined).into()
        }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        if self.charged > 0 {
            self.bodies.buffered.fetch_sub(self.charged, Relaxed);
        }
    }
}
