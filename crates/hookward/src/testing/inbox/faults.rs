use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::inbox::driver::StoreError;

/// A method of [`InboxStore`](crate::inbox::InboxStore) into which a [`StoreFault`] can be
/// injected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the method of that name")]
pub enum StoreStep {
    Store,
    Claim,
    Renew,
    Settle,
    Rescue,
    Prune,
    Begin,
    Commit,
}

/// A failure to inject into a step. See
/// [`MemoryInboxStore::with_faults`](super::MemoryInboxStore::with_faults).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreFault {
    /// The store answers with an error, and changes nothing.
    Rejected,
    /// The store is down.
    Unavailable,
    /// The step takes effect, but its caller gets an error.
    ReplyLost,
    /// The step waits this long before it takes effect.
    SlowRequest(Duration),
    /// The step takes effect at once, and its reply is delayed by this long.
    SlowReply(Duration),
}

#[derive(Clone)]
pub(super) struct Faults(pub(super) Arc<dyn Fn(StoreStep) -> Option<StoreFault> + Send + Sync>);

impl Faults {
    pub(super) async fn around<T>(
        &self,
        step: StoreStep,
        apply: impl FnOnce() -> T,
    ) -> Result<T, StoreError> {
        let message = || format!("a fault was injected into {step:?}").into();
        match self.0(step) {
            None => Ok(apply()),
            Some(StoreFault::Rejected) => Err(StoreError::Rejected(message())),
            Some(StoreFault::Unavailable) => Err(StoreError::Unavailable(message())),
            Some(StoreFault::ReplyLost) => {
                apply();
                Err(StoreError::Unavailable(message()))
            }
            Some(StoreFault::SlowRequest(delay)) => {
                sleep(delay).await;
                Ok(apply())
            }
            Some(StoreFault::SlowReply(delay)) => {
                let reply = apply();
                sleep(delay).await;
                Ok(reply)
            }
        }
    }
}
