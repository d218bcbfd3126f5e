//! One call of a handler, with its transaction.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tracing::Instrument;

use super::{leases::Fence, outcome::Held, source::Source};
use crate::{
    guard::guarded,
    inbox::{
        HandlerError, InboxStore, State, Transaction,
        driver::{BeginParams, Commit, SettleParams, step},
        transaction::Loan,
    },
    telemetry::metric,
};

/// Deliveries of one claim, to be given to one call of the handler.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) deliveries: Vec<Held>,
    pub(super) fence: Fence,
    /// How often it has run before, in a larger batch or in a commit that another handler spoiled.
    pub(super) reruns: u32,
}

pub(super) enum Verdict {
    Succeeded,
    Failed(HandlerError),
    /// Another transaction undid its writes.
    Conflict,
    /// It lost its lease, or the grace at shutdown ran out.
    Stopped,
}

pub(super) struct Report {
    pub(super) verdict: Verdict,
    /// How long it kept its slot.
    pub(super) duration: Duration,
}

impl Job {
    pub(super) fn suspect(&self) -> Option<&Held> {
        self.deliveries.first().filter(|held| held.is_suspect())
    }

    pub(super) async fn run<S: InboxStore>(
        self,
        source: Arc<Source<S>>,
        slot: OwnedSemaphorePermit,
    ) -> Report {
        let (store, start) = (source.store(), Instant::now());
        let params = BeginParams {
            numbers: self.deliveries.iter().map(|held| held.number).collect(),
            token: self.fence.token,
            alone: self.reruns > 0,
        };
        let (transaction, mut loan) = Transaction::new(store.clone(), params);
        let (verdict, open) =
            self.call(&source, transaction, &mut loan).instrument(self.span()).await;
        let duration = start.elapsed();
        metric!(histogram, "hookward_inbox_handler_seconds", "endpoint" => source.endpoint(); record(duration));
        // The next handlers run while this one's commit is under way, and on SQLite they share it.
        drop(slot);

        let verdict = match (verdict, open.or_else(|| loan.returned.try_recv().ok())) {
            (verdict, None) => verdict,
            (Verdict::Succeeded, Some(open)) => match Box::pin(step(store.commit(open))).await {
                Ok(Commit::Committed) => Verdict::Succeeded,
                Ok(Commit::LeaseLost) => Verdict::Stopped,
                Ok(Commit::Conflict) => Verdict::Conflict,
                Err(error) => Verdict::Failed(format!("its commit failed: {error}").into()),
            },
            (verdict, Some(open)) => {
                Box::pin(store.rollback(open)).await;
                verdict
            }
        };
        Report { verdict, duration }
    }

    /// When this returns, the handler's future has been dropped.
    async fn call<S: InboxStore>(
        &self,
        source: &Source<S>,
        transaction: Transaction<S>,
        Loan { opened, returned }: &mut Loan<S>,
    ) -> (Verdict, Option<S::Transaction>) {
        if let Some(suspect) = self.suspect() {
            let changes = &[source.charge_in_advance(suspect.clone())];
            let params = SettleParams { endpoint: source.endpoint(), changes };
            let charged = Box::pin(step(source.store().settle(params))).await;
            if !charged.is_ok_and(|states| states == [(suspect.number, State::Running)]) {
                return (Verdict::Stopped, None);
            }
        }
        let deadline = Instant::now() + source.timeout;
        let handling = pin!(async {
            let deliveries =
                Vec::from_iter(self.deliveries.iter().map(|held| held.delivery.clone()));
            (source.handler)(&deliveries, transaction)?.await?;
            // The handler may have moved its transaction to another task.
            Ok(returned.await.ok())
        });
        let revoked = async {
            match opened.await {
                Ok(revocation) => revocation.await,
                Err(_) => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.fence.closed() => (Verdict::Stopped, None),
            result = guarded(handling, || deadline) => match result {
                Ok(Ok(open)) => (Verdict::Succeeded, open),
                Ok(Err(error)) => (Verdict::Failed(error), None),
                Err(why) => (Verdict::Failed(format!("the handler {why}").into()), None),
            },
            error = revoked => (Verdict::Failed(error), None),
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
