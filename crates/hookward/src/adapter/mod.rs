//! For writing a framework adapter, such as `hookward-axum`.
//!
//! An adapter only converts requests and responses; every decision is made here. It calls
//! [`Verified::read`] and then [`Verified::handle`], and sends the [`Reply`] if either returns one.
//! It wraps both calls in [`Detach`], so that a handler finishes even if the sender disconnects.
//!
//! ```
//! use std::{convert::Infallible, task::Poll};
//!
//! use hookward::adapter::{Reply, Verified};
//! use hookward::testing::{Sender, SignedRequest, doquill};
//! use hookward::{Head, Outcome, Provider, Receiver};
//!
//! async fn receive(receiver: &Receiver, request: &SignedRequest) -> Result<(), Reply> {
//!     let head = Head::new("/", None, &request.headers);
//!     let mut body = Some(request.body.clone());
//!     let verified = Verified::read(receiver, head, |_| Poll::Ready(body.take().map(Ok))).await?;
//!     let handler = |_delivery| async { Ok::<_, Infallible>(http::Response::new(())) };
//!     verified.handle(handler).await.map(drop)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! let sender = Sender::random(Provider::doquill());
//! let receiver = Receiver::builder(Provider::doquill()).secret(sender.secret()).build()?;
//! let request = sender.request(doquill::ping()).sign();
//!
//! receive(&receiver, &request).await?;
//! assert_eq!(receive(&receiver, &request).await.unwrap_err().outcome(), Outcome::Duplicate);
//! # Ok(()) }
//! ```

#[cfg(feature = "inbox")]
mod bind;
mod detach;
mod extract;

#[cfg(feature = "inbox")]
pub use bind::bind_inbox;
pub use detach::Detach;
pub use extract::extract;

pub use crate::receiver::{Reply, Response, Verified};
