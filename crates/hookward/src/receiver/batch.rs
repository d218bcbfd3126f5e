//! Runs an inline handler on each event of a request that has several.

use moka::{policy::EvictionPolicy, sync::Cache};
use tokio::time::Instant;

use super::{Reply, Response, Verified, inline::InlineEvent, outcome::Outcome};
use crate::{Delivery, dedupe::Key};

const REMEMBERED_BATCHES: u64 = 10_000;

/// For each batch that stopped early, the index at which its retry starts. Otherwise an event that
/// stops its batch every time would starve the events after it.
pub(super) struct ResumePoints(Cache<Key, usize>);

impl ResumePoints {
    pub(super) fn new() -> Self {
        let cache = Cache::builder().max_capacity(REMEMBERED_BATCHES);
        Self(cache.eviction_policy(EvictionPolicy::lru()).build())
    }
}

/// A batch is known by its first event, because a retry's body may have a new attempt number.
fn batch_key(first: &Delivery) -> Key {
    let id = first.id().map_or_else(|| String::from_utf8_lossy(first.body()), Into::into);
    Key::new("", first.tenant(), &id)
}

impl Verified<'_> {
    /// Goes on after a failed event where it can, so that a retry reruns only the failed events.
    pub(super) async fn handle_batch<F: Future<Output: Response>>(
        &self,
        handler: &mut impl FnMut(Delivery) -> F,
    ) -> Result<F::Output, Reply> {
        let (receiver, shared) = (self.receiver, &self.receiver.0);
        let Some(first) = self.deliveries.first() else { return Err(Reply::new(Outcome::Ignored)) };
        let (ResumePoints(resume_points), key) = (&shared.resume_points, batch_key(first));
        let start = resume_points.get(&key).unwrap_or(0);
        let resume_at =
            |step: usize| resume_points.insert(key, (start + step) % self.deliveries.len());

        let deadline = Instant::now() + shared.handler_timeout;
        let (mut failure, mut success) = (None, Err(Reply::new(Outcome::Duplicate)));
        let rotated = self.deliveries.iter().cycle().skip(start).take(self.deliveries.len());
        for (step, delivery) in rotated.enumerate() {
            if Instant::now() >= deadline {
                resume_at(step);
                let cause = "the batch ran out of time; raise handler_timeout or use the inbox";
                let reply = self.failed(Outcome::HandlerTimedOut.because(cause));
                return failure.unwrap_or(Err(reply));
            }
            let span = shared.reporter.span();
            shared.reporter.identify(&span, delivery);
            let answer =
                InlineEvent { receiver, delivery, span: &span }.handle(&mut *handler).await;
            let (status, outcome) = match &answer {
                Ok(response) if response.is_unattempted() => {
                    resume_at(step);
                    return failure.unwrap_or(answer);
                }
                Ok(response) => (response.status(), None),
                Err(reply) => (Some(reply.status()), Some(reply.outcome())),
            };
            match status {
                Some(200..=299) => success = answer,
                // Stop, because each remaining event would also wait for the store to time out.
                _ if outcome == Some(Outcome::StoreFailed) => return failure.unwrap_or(answer),
                _ => failure = failure.or(Some(answer)),
            }
        }
        if failure.is_none() {
            resume_points.invalidate(&key);
        }
        failure.unwrap_or(success)
    }
}
