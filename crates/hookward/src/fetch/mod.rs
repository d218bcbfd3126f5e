//! Fetching the keys that PayPal, SNS and Pub/Sub publish.
//!
//! A receiver for one of them that is given no secret does this by itself. It asks only for URLs on
//! the vendor's own hosts, keeps each answer for an hour, and tries at most 10 new URLs a minute.
//! When a key cannot be had, the sender gets 503.
//!
//! ```
//! use hookward::{BoxError, Provider, Receiver, fetch::KeyFetcher};
//!
//! struct Offline;
//!
//! impl KeyFetcher for Offline {
//!     async fn fetch(&self, url: &str) -> Result<Vec<u8>, BoxError> {
//!         Err(format!("tests do not call {url}").into())
//!     }
//! }
//!
//! let sns = Provider::sns("arn:aws:sns:eu-west-1:123456789012:orders");
//! assert!(Receiver::builder(sns).key_fetcher(Offline).build().is_ok());
//! ```

mod cache;
mod https;

use std::pin::Pin;

pub(crate) use cache::KeyCache;
pub use https::HttpsFetcher;

use crate::BoxError;

/// Makes the `GET` requests of a receiver: for a key, and to confirm an SNS subscription.
///
/// What it returns is trusted, so it must check the server's certificate and follow no redirect.
pub trait KeyFetcher: Send + Sync + 'static {
    /// The body of a 200 from `url`. The receiver drops a call that outlasts its
    /// [`store_timeout`](crate::ReceiverBuilder::store_timeout).
    fn fetch(&self, url: &str) -> impl Future<Output = Result<Vec<u8>, BoxError>> + Send;
}

type Fetch<'a> = Pin<Box<dyn Future<Output = Result<Vec<u8>, BoxError>> + Send + 'a>>;

/// Keeps the fetcher's type out of `Receiver`'s.
pub(crate) trait AnyFetcher: Send + Sync {
    fn get<'a>(&'a self, url: &'a str) -> Fetch<'a>;
}

impl<F: KeyFetcher> AnyFetcher for F {
    fn get<'a>(&'a self, url: &'a str) -> Fetch<'a> {
        Box::pin(self.fetch(url))
    }
}
