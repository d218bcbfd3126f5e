//! Remembering ids, so that a repeat is handled once.
//!
//! ```text
//! absent ─ claim ─► in flight(token, lease) ─ complete ─► done ─ retention, forget ─► absent
//!                     ├─ release ─► absent
//!                     └─ lease ran out ─► the next claim takes over
//! ```
//!
//! A receiver uses a [`MemoryStore`] unless it is given another. Replicas share one from
//! `hookward-redis` or `hookward-sqlx`.
//!
//! ```
//! use std::time::Duration;
//!
//! use hookward::dedupe::{Claim, DedupeStore, Key, MemoryStore, Token};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! let hour = Duration::from_hours(1);
//! let (store, key) = (MemoryStore::new(1000, hour), Key::new("renders", None, "evt_1"));
//!
//! assert_eq!(store.claim(key, Token(1), hour).await?, Claim::Won);
//! assert_eq!(store.claim(key, Token(2), hour).await?, Claim::InFlight);
//! store.complete(key, Token(1), hour).await?;
//! assert_eq!(store.claim(key, Token(3), hour).await?, Claim::Done);
//! # Ok(()) }
//! ```

mod memory;
mod turnover;

use std::{fmt, pin::Pin, time::Duration};

pub use memory::MemoryStore;
use sha2::{Digest, Sha256};

use crate::BoxError;

/// How long a completed id is remembered. Doquill can redeliver for 30 days.
pub(crate) const RETENTION: Duration = Duration::from_hours(31 * 24);

/// Where ids are remembered. Each method is one atomic step.
///
/// `testing::check_dedupe_store` checks an implementation. The receiver drops a call that outlasts
/// its [`store_timeout`](crate::ReceiverBuilder::store_timeout).
pub trait DedupeStore: Send + Sync + 'static {
    /// Marks `key` as in flight under `token` for `lease`, unless it is done or a live claim has it.
    fn claim(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> impl Future<Output = Result<Claim, BoxError>> + Send;

    /// Marks `key` as done for `retention`, unless it is done or another token's live claim has it.
    fn complete(
        &self,
        key: Key,
        token: Token,
        retention: Duration,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Removes `key` if it is in flight under `token`.
    fn release(&self, key: Key, token: Token) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Removes `key` if it is done.
    fn forget(&self, key: Key) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// The result of [`DedupeStore::claim`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// The caller now holds the claim.
    Won,
    /// Another attempt holds a live claim.
    InFlight,
    /// The id was already handled.
    Done,
}

/// A fencing token. It identifies one attempt, so that an attempt whose lease has expired cannot
/// complete or release the claim of the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token(pub i64);

impl Token {
    pub(crate) fn random() -> Self {
        Self(fastrand::i64(..))
    }
}

/// A 16-byte hash of an endpoint, a tenant and an id. It displays as hex.
///
/// ```
/// use hookward::dedupe::Key;
///
/// assert_ne!(Key::new("renders", Some("north"), "1"), Key::new("renders", Some("south"), "1"));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key([u8; 16]);

impl Key {
    /// The key for an id. Stores keep these, so the derivation never changes.
    pub fn new(endpoint: &str, tenant: Option<&str>, id: &str) -> Self {
        // The separators 0xfe and 0xff never occur in UTF-8, so distinct inputs hash distinct bytes.
        let mut hash = Sha256::new_with_prefix(endpoint);
        if let Some(tenant) = tenant {
            hash = hash.chain_update([0xfe]).chain_update(tenant);
        }
        let digest = hash.chain_update([0xff]).chain_update(id).finalize();
        Self(digest.first_chunk().copied().unwrap_or_default())
    }

    /// The bytes to store.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(const_hex::Buffer::<16>::new().format(&self.0))
    }
}

type Call<'a, T> = Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send + 'a>>;

/// The dyn-compatible form of [`DedupeStore`], so that `Receiver` needs no type parameter.
pub(crate) trait AnyStore: Send + Sync {
    fn claim_key(&self, key: Key, token: Token, lease: Duration) -> Call<'_, Claim>;
    fn complete_key(&self, key: Key, token: Token) -> Call<'_, ()>;
    fn release_key(&self, key: Key, token: Token) -> Call<'_, ()>;
    fn forget_key(&self, key: Key) -> Call<'_, ()>;
}

impl<S: DedupeStore> AnyStore for S {
    fn claim_key(&self, key: Key, token: Token, lease: Duration) -> Call<'_, Claim> {
        Box::pin(self.claim(key, token, lease))
    }

    fn complete_key(&self, key: Key, token: Token) -> Call<'_, ()> {
        Box::pin(self.complete(key, token, RETENTION))
    }

    fn release_key(&self, key: Key, token: Token) -> Call<'_, ()> {
        Box::pin(self.release(key, token))
    }

    fn forget_key(&self, key: Key) -> Call<'_, ()> {
        Box::pin(self.forget(key))
    }
}
