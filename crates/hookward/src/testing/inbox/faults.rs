use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::inbox::driver::StoreError;

/// A call to an [`InboxStore`](crate::inbox::InboxStore) that a [`Fault`] can strike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the method of that name")]
pub enum Step {
    Store,
    Claim,
    Renew,
    Settle,
    Rescue,
    Prune,
    Begin,
    Commit,
}

/// How a step of a [`MemoryInboxStore`](super::MemoryInboxStore) goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The store answers with an error, and changes nothing.
    Refused,
    /// The store is down.
    Unavailable,
    /// The step takes effect, and its caller gets an error.
    ReplyLost,
    /// The step waits this long before it takes effect.
    SlowRequest(Duration),
    /// The step takes effect, and its caller hears of it this much later.
    SlowReply(Duration),
}

#[derive(Clone)]
pub(super) struct Faults(pub(super) Arc<dyn Fn(Step) -> Option<Fault> + Send + Sync>);

impl Faults {
    pub(super) async fn around<T>(
        &self,
        step: Step,
        apply: impl FnOnce() -> T,
    ) -> Result<T, StoreError> {
        let message = || format!("a fault was injected into {step:?}").into();
        match self.0(step) {
            None => Ok(apply()),
            Some(Fault::Refused) => Err(StoreError::Refused(message())),
            Some(Fault::Unavailable) => Err(StoreError::Unavailable(message())),
            Some(Fault::ReplyLost) => {
                apply();
                Err(StoreError::Unavailable(message()))
            }
            Some(Fault::SlowRequest(delay)) => {
                sleep(delay).await;
                Ok(apply())
            }
            Some(Fault::SlowReply(delay)) => {
                let reply = apply();
                sleep(delay).await;
                Ok(reply)
            }
        }
    }
}
