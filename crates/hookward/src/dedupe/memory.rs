use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use foldhash::fast::RandomState;
use moka::{policy::EvictionPolicy, sync::SegmentedCache};
use tokio::time::Instant;

use super::{Claim, DedupeStore, Key, Token, turnover::Turnover};
use crate::BoxError;

const SHARDS: usize = 64;
/// Caps durations, so that adding one to an `Instant` cannot overflow.
const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

type Claims = HashMap<Key, Lease, RandomState>;

/// The default dedupe store. It is local to this process, and is empty after a restart.
///
/// Clones share their contents. To remember more than the default 100,000 ids, give a receiver
/// a larger one:
///
/// ```
/// use std::time::Duration;
///
/// use hookward::{Provider, Receiver, Secret, dedupe::MemoryStore};
///
/// let store = MemoryStore::new(1_000_000, Duration::from_hours(24));
/// let receiver = Receiver::builder(Provider::davi())
///     .secret(Secret::new("q8Vn2xLr5TzKd0Wc7HbYs3Jm"))
///     .dedupe(store, "davi")
///     .build();
/// assert!(receiver.is_ok());
/// ```
#[derive(Clone)]
pub struct MemoryStore {
    /// In-flight ids. They are kept outside moka, which could evict a live claim and has no atomic
    /// insert-if-absent.
    claims: Arc<[Mutex<Claims>; SHARDS]>,
    /// Completed ids, each with its expiry time. moka's own expiry is not used, because its sweep
    /// can stall a caller for 500 ms.
    done: SegmentedCache<Key, Instant, RandomState>,
    turnover: Arc<Turnover>,
}

struct Lease {
    token: Token,
    end: Instant,
}

impl MemoryStore {
    /// Keeps about the `capacity` most recently seen ids. It warns when it must drop one that is younger
    /// than `retry_window`, the time for which the sender may repeat it.
    pub fn new(capacity: u64, retry_window: Duration) -> Self {
        // Small segments keep the pause short when moka rehashes one.
        let segments = capacity.div_ceil(125_000).clamp(1, 256);
        Self {
            claims: Arc::new(std::array::from_fn(|_| Mutex::default())),
            // LRU, because the default (TinyLFU) rejects new keys once full, and retries repeat new keys.
            done: SegmentedCache::builder(segments as usize)
                .max_capacity(capacity)
                .eviction_policy(EvictionPolicy::lru())
                .build_with_hasher(RandomState::default()),
            turnover: Arc::new(Turnover::new(capacity, retry_window)),
        }
    }

    fn lock(&self, key: Key) -> MutexGuard<'_, Claims> {
        self.claims[usize::from(key.0[0]) % SHARDS].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_done(&self, key: Key) -> bool {
        // Nearly every lookup misses, and unlike `get`, `contains_key` queues no maintenance work.
        self.done.contains_key(&key)
            && self.done.get(&key).is_some_and(|expiry| Instant::now() < expiry)
    }
}

impl Lease {
    fn is_live(&self) -> bool {
        Instant::now() < self.end
    }
}

impl DedupeStore for MemoryStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
        let mut claims = self.lock(key);
        Ok(if claims.get(&key).is_some_and(Lease::is_live) {
            Claim::InFlight
        } else if self.is_done(key) {
            Claim::Done
        } else {
            claims.insert(key, Lease { token, end: Instant::now() + lease.min(CENTURY) });
            Claim::Won
        })
    }

    async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
        let mut claims = self.lock(key);
        let may_complete = match claims.get(&key) {
            Some(lease) => lease.token == token || !lease.is_live(),
            None => !self.is_done(key),
        };
        if may_complete {
            claims.remove(&key);
            let now = Instant::now();
            self.done.insert(key, now + retention.min(CENTURY));
            self.turnover.count_insert(now);
        }
        Ok(())
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
        let mut claims = self.lock(key);
        if claims.get(&key).is_some_and(|lease| lease.token == token) {
            claims.remove(&key);
        }
        Ok(())
    }

    async fn forget(&self, key: Key) -> Result<(), BoxError> {
        self.done.invalidate(&key);
        Ok(())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
