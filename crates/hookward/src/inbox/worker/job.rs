//! One call of a handler, with its transaction.
//!
//! The store's futures are boxed here. A job is copied several times on its way to its task, and
//! with Postgres's large futures inline, those copies made a backlog drain about 30% more slowly.

use std::{future::pending, sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tracing::Instrument;

use super::{leases::LeaseHandle, outcome::Held, source::Source};
use crate::{
    guard::guarded,
    inbox::{
        HandlerError, InboxStore, State, Transaction,
        driver::{BeginParams, CommitOutcome, SettleParams, step},
        transaction::TransactionChannels,
    },
    telemetry::metric,
};

/// The deliveries for one call of the handler. They all come from the same claim.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) deliveries: Vec<Held>,
    pub(super) lease: LeaseHandle,
    /// How many times it was requeued, after its batch failed and was split, or its commit
    /// conflicted.
    pub(super) reruns: u32,
}

pub(super) enum JobResult {
    Succeeded,
    Failed(HandlerError),
    /// Its writes were rolled back because of another transaction.
    Conflict,
    /// It lost its lease, the shutdown grace period ended, or a suspect's attempt could not be
    /// recorded in advance.
    Stopped,
}

pub(super) struct JobReport {
    pub(super) result: JobResult,
    /// How long it occupied its handler slot.
    pub(super) duration: Duration,
}

impl Job {
    /// The job's delivery, if that is a suspected poison message. A suspect is never batched.
    pub(super) fn suspect(&self) -> Option<&Held> {
        self.deliveries.first().filter(|held| held.is_suspect())
    }

    pub(super) async fn run<S: InboxStore>(
        self,
        source: Arc<Source<S>>,
        slot: OwnedSemaphorePermit,
    ) -> JobReport {
        let (store, start) = (source.store(), Instant::now());
        let params = BeginParams {
            numbers: self.deliveries.iter().map(|held| held.number).collect(),
            token: self.lease.token,
            commit_alone: self.reruns > 0,
        };
        let (transaction, mut channels) = Transaction::new(store.clone(), params);
        let (result, open) =
            self.call(&source, transaction, &mut channels).instrument(self.span()).await;
        let duration = start.elapsed();
        metric!(histogram, "hookward_inbox_handler_seconds", "endpoint" => source.endpoint(); record(duration));
        // The slot is released before the commit, so that the next handlers run meanwhile. On
        // SQLite, they join the same group commit.
        drop(slot);

        let result = match (result, open.or_else(|| channels.returned.try_recv().ok())) {
            (result, None) => result,
            (JobResult::Succeeded, Some(open)) => match Box::pin(step(store.commit(open))).await {
                Ok(CommitOutcome::Committed) => JobResult::Succeeded,
                Ok(CommitOutcome::LeaseLost) => JobResult::Stopped,
                Ok(CommitOutcome::Conflict) => JobResult::Conflict,
                Err(error) => JobResult::Failed(
                    format!("cannot commit the handler's transaction: {error}").into(),
                ),
            },
            (result, Some(open)) => {
                Box::pin(store.rollback(open)).await;
                result
            }
        };
        JobReport { result, duration }
    }

    /// Runs the handler until it finishes, times out, or loses its lease or its transaction. Its
    /// future has been dropped by the time this returns.
    async fn call<S: InboxStore>(
        &self,
        source: &Source<S>,
        transaction: Transaction<S>,
        TransactionChannels { opened, returned }: &mut TransactionChannels<S>,
    ) -> (JobResult, Option<S::Transaction>) {
        if let Some(suspect) = self.suspect() {
            let changes = &[source.attempt_in_advance(suspect.clone())];
            let params = SettleParams { endpoint: source.endpoint(), changes };
            let recorded = Box::pin(step(source.store().settle(params))).await;
            if !recorded.is_ok_and(|states| states == [(suspect.number, State::Running)]) {
                return (JobResult::Stopped, None);
            }
        }
        let deadline = Instant::now() + source.timeout;
        let handling = async {
            let deliveries =
                Vec::from_iter(self.deliveries.iter().map(|held| held.delivery.clone()));
            (source.handler)(&deliveries, transaction)?.await?;
            // Waits for the transaction to be dropped: the handler may have moved it to another
            // task.
            Ok(returned.await.ok())
        };
        let revoked = async {
            match opened.await {
                Ok(revocation) => revocation.await,
                Err(_) => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.lease.lost() => (JobResult::Stopped, None),
            result = guarded(handling, deadline) => match result {
                Ok(Ok(open)) => (JobResult::Succeeded, open),
                Ok(Err(error)) => (JobResult::Failed(error), None),
                Err(why) => (JobResult::Failed(format!("the handler {why}").into()), None),
            },
            error = revoked => (JobResult::Failed(error), None),
        }
    }

    fn span(&self) -> tracing::Span {
        let span = match &self.deliveries[..] {
            [Held { delivery, .. }] => tracing::info_span!(
                "webhook",
                provider = delivery.provider(),
                tenant = delivery.tenant(),
                id = delivery.id(),
                r#type = delivery.event_type()
            ),
            batch => tracing::info_span!("webhooks", count = batch.len()),
        };
        #[cfg(feature = "opentelemetry")]
        crate::inbox::trace::link(&span, self.deliveries.iter().map(|held| &held.delivery));
        span
    }
}
