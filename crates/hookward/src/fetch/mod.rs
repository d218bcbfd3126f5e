//! Fetching the keys that PayPal, SNS and Pub/Sub publish.
//!
//! A receiver for one of these providers fetches its keys unless you give it a secret. It requests
//! only URLs on the vendor's own hosts. It caches a key for an hour, and uses it for up to a day
//! while refreshing it fails. When no key is available, the sender gets 503.
//!
//! A forged request can name a certificate URL that does not exist, so each receiver limits its
//! fetches of URLs that have not yet verified a request:
//!
//! - 20 run at once and at most 100 start in a second.
//! - Up to 1,000 are queued or running, first come first served. Past that, a request that names
//!   another gets 503. A URL that has not been reached after 12 s leaves the queue.
//! - Requests that name the same URL share one fetch, and it is not repeated for 10 s.
//!
//! A URL that has verified a request skips the queue, and is the last to be evicted from the cache
//! of 64. So forgeries do not displace a key that is in use. They can still keep out a *new* PayPal
//! or SNS key, after a restart or a rotation, for as long as they name new URLs faster than the
//! queue drains. The vendor may also throttle an address that makes so many requests.
//!
//! ```
//! use hookward::{BoxError, Provider, Receiver, fetch::KeyFetcher};
//!
//! /// Keeps a test off the network.
//! struct Offline;
//!
//! impl KeyFetcher for Offline {
//!     async fn fetch(&self, url: &str) -> Result<Vec<u8>, BoxError> {
//!         Err(format!("tests do not call {url}").into())
//!     }
//! }
//!
//! // SNS needs no secret, because its keys are fetched. Stripe does.
//! let sns = Provider::sns("arn:aws:sns:eu-west-1:123456789012:orders");
//! assert!(Receiver::builder(sns).key_fetcher(Offline).build().is_ok());
//! assert!(Receiver::builder(Provider::stripe()).build().is_err());
//! ```

mod cache;
mod https;
mod queue;

use std::pin::Pin;

pub(crate) use cache::KeyCache;
pub use https::HttpsFetcher;

use crate::BoxError;

/// The HTTP client with which a receiver fetches keys and confirms SNS subscriptions.
///
/// The response is trusted, so an implementation must verify the server's TLS certificate and must
/// not follow redirects.
///
/// ```
/// use hookward::{BoxError, fetch::KeyFetcher};
///
/// /// Serves one certificate that was saved earlier.
/// struct Pinned {
///     url: &'static str,
///     pem: &'static str,
/// }
///
/// impl KeyFetcher for Pinned {
///     async fn fetch(&self, url: &str) -> Result<Vec<u8>, BoxError> {
///         if url == self.url { Ok(self.pem.into()) } else { Err("not the pinned URL".into()) }
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let url = "https://api.paypal.com/v1/notifications/certs/CERT-1";
/// let fetcher = Pinned { url, pem: "-----BEGIN CERTIFICATE-----" };
/// assert!(fetcher.fetch(url).await?.starts_with(b"-----BEGIN"));
/// assert!(fetcher.fetch(&url.replace("CERT-1", "CERT-2")).await.is_err());
/// # Ok(())
/// # }
/// ```
pub trait KeyFetcher: Send + Sync + 'static {
    /// Sends `GET url` and returns the body. Any status but 200 is an error. The receiver cancels a
    /// call that outlasts its [`store_timeout`](crate::ReceiverBuilder::store_timeout).
    fn fetch(&self, url: &str) -> impl Future<Output = Result<Vec<u8>, BoxError>> + Send;
}

type Fetch<'a> = Pin<Box<dyn Future<Output = Result<Vec<u8>, BoxError>> + Send + 'a>>;

/// The `dyn`-compatible form of [`KeyFetcher`], so that `Receiver` needs no type parameter.
pub(crate) trait AnyFetcher: Send + Sync {
    fn get<'a>(&'a self, url: &'a str) -> Fetch<'a>;
}

impl<F: KeyFetcher> AnyFetcher for F {
    fn get<'a>(&'a self, url: &'a str) -> Fetch<'a> {
        Box::pin(self.fetch(url))
    }
}
