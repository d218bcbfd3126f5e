use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use foldhash::fast::RandomState;
use moka::{notification::RemovalCause, policy::EvictionPolicy, sync::Cache};
use tokio::time::Instant;

use super::{Claim, DedupeStore, Key, Token};
use crate::{
    BoxError,
    telemetry::{LogLimit, metric},
};

const SHARDS: usize = 64;

type Claims = HashMap<Key, Lease, RandomState>;

/// The default dedupe store. It is this process's own, and forgets at a restart.
///
/// Clones share their contents.
#[derive(Clone)]
pub struct MemoryStore {
    /// Apart from moka, which would evict live claims and cannot insert-if-absent atomically.
    claims: Arc<[Mutex<Claims>; SHARDS]>,
    /// Expiry is checked on lookup, because moka's own sweep can stall a caller for 500 ms.
    done: Cache<Key, Done, RandomState>,
}

struct Lease {
    token: Token,
    start: Instant,
    length: Duration,
}

#[derive(Clone, Copy)]
struct Done {
    at: Instant,
    retention: Duration,
}

impl MemoryStore {
    /// Keeps the `capacity` most recently seen ids. It warns when it must drop one that is younger
    /// than `retry_window`, the time for which the sender may repeat it.
    pub fn new(capacity: u64, retry_window: Duration) -> Self {
        let log_limit = LogLimit::default();
        let on_removal = move |_, done: Done, cause| {
            if cause != RemovalCause::Size || done.at.elapsed() >= retry_window {
                return;
            }
            metric!(counter, "hookward_dedupe_early_evictions_total"; increment(1));
            if let Some(suppressed) = log_limit.admit() {
                tracing::warn!(
                    capacity,
                    suppressed,
                    "forgot an id that its sender may still retry; use a larger MemoryStore or a shared store"
                );
            }
        };
        Self {
            claims: Arc::new(std::array::from_fn(|_| Mutex::default())),
            // The default policy turns new keys away once full, and the newest are the ones repeated.
            done: Cache::builder()
                .max_capacity(capacity)
                .eviction_policy(EvictionPolicy::lru())
                .eviction_listener(on_removal)
                .build_with_hasher(RandomState::default()),
        }
    }

    fn lock(&self, key: Key) -> MutexGuard<'_, Claims> {
        self.claims[usize::from(key.0[0]) % SHARDS].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_done(&self, key: Key) -> bool {
        self.done.get(&key).is_some_and(|done| done.at.elapsed() < done.retention)
    }
}

impl Lease {
    fn is_live(&self) -> bool {
        self.start.elapsed() < self.length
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
            claims.insert(key, Lease { token, start: Instant::now(), length: lease });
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
            self.done.insert(key, Done { at: Instant::now(), retention });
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
