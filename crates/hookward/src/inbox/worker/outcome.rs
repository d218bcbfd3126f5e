//! What becomes of a delivery that a worker holds.

use std::time::Duration;

use super::source::Source;
use crate::{
    Attempt, Delivery,
    dedupe::Token,
    inbox::{
        HandlerError, InboxStore, State,
        driver::{Change, ClaimedDelivery, Progress},
        handler_error::Retry,
        record::storable,
    },
    telemetry::metric,
};

const MAX_ERROR_CHARS: usize = 2000;
const MAX_POSTPONED: Duration = Duration::from_hours(24);
/// Most workers die of other causes, so one lost lease says little about a delivery.
const SUSPECT_AFTER_LOST_LEASES: u32 = 2;
pub(super) const LEASE_LOST: &str = "its worker died, or lost the database";

/// A delivery that a worker gave up on. See [`Worker::on_dead_letter`](super::Worker::on_dead_letter).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Its number in the store, for [`InboxAdmin::retry`](crate::inbox::InboxAdmin::retry).
    pub number: i64,
    /// The inbox's name.
    pub endpoint: String,
    /// The delivery.
    pub delivery: Delivery,
    /// The last attempt's error.
    pub error: String,
}

/// A claimed delivery.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) number: i64,
    pub(super) token: Token,
    pub(super) delivery: Delivery,
    progress: Progress,
}

/// A change that is not recorded yet.
pub(super) struct Outcome {
    pub(super) change: Change,
    pub(super) delivery: Delivery,
}

impl Held {
    /// Whether it may be what kills its workers. A suspect runs apart from other suspects, and its
    /// attempt is recorded before it starts, so that a crash is charged to no innocent delivery.
    pub(super) fn is_suspect(&self) -> bool {
        self.progress.lost_leases >= SUSPECT_AFTER_LOST_LEASES
    }

    /// Pending again at once, with no attempt spent.
    pub(super) fn released(self) -> Outcome {
        let progress = self.progress;
        self.becomes(State::Pending, progress, Duration::ZERO, None)
    }

    fn after_attempt(&self) -> Progress {
        Progress {
            attempts: self.progress.attempts.saturating_add(1),
            lost_leases: 0,
            ..self.progress
        }
    }

    fn becomes(
        self,
        state: State,
        progress: Progress,
        delay: Duration,
        error: Option<String>,
    ) -> Outcome {
        let Self { number, token, delivery, .. } = self;
        Outcome { change: Change { number, token, state, delay, error, progress }, delivery }
    }
}

impl<S: InboxStore> Source<S> {
    /// The error is the outcome of a delivery that needs no handler.
    pub(super) fn hold(
        &self,
        claimed: ClaimedDelivery,
        token: Token,
    ) -> Result<Held, Box<Outcome>> {
        let ClaimedDelivery { number, record, received_at, progress, is_handled, is_superseded } =
            claimed;
        let attempt = progress.attempts.saturating_add(1);
        let is_last = attempt >= self.max_attempts;
        let delivery =
            record.into_delivery(Attempt { number: attempt, is_last, received_at, is_superseded });
        let held = Held { number, token, delivery, progress };
        if is_handled {
            Err(self.succeeded(held).into())
        } else if held.is_suspect() && progress.attempts >= self.max_attempts {
            Err(self.give_up(held, progress, LEASE_LOST.to_owned()).into())
        } else {
            Ok(held)
        }
    }

    /// What stands if a suspect takes its worker down: an attempt spent, and a backoff.
    pub(super) fn charge_in_advance(&self, held: Held) -> Change {
        let progress = Progress { lost_leases: held.progress.lost_leases, ..held.after_attempt() };
        held.becomes(State::Running, progress, self.backoff(progress.attempts), None).change
    }

    pub(super) fn succeeded(&self, held: Held) -> Outcome {
        tracing::debug!(
            endpoint = self.endpoint(),
            number = held.number,
            id = held.delivery.id(),
            "webhook handled"
        );
        self.count("done");
        let progress = held.after_attempt();
        held.becomes(State::Done, progress, Duration::ZERO, None)
    }

    pub(super) fn failed(&self, held: Held, failure: &HandlerError) -> Outcome {
        let (endpoint, number, id) = (self.endpoint(), held.number, held.delivery.id());
        let error: String = storable(&failure.to_string()).chars().take(MAX_ERROR_CHARS).collect();
        let progress = held.after_attempt();
        let least_delay = match failure.retry {
            Retry::Never => return self.give_up(held, progress, error),
            Retry::WithBackoff => Duration::ZERO,
            Retry::After(wait) if progress.postponed >= MAX_POSTPONED => wait.min(MAX_POSTPONED),
            Retry::After(wait) => {
                let wait = wait.min(MAX_POSTPONED);
                tracing::info!(endpoint, number, id, error, "the handler asked to wait {wait:.1?}");
                self.count("postponed");
                let postponed = progress.postponed + wait.max(Duration::from_secs(1));
                let progress = Progress { attempts: held.progress.attempts, postponed, ..progress };
                return held.becomes(State::Pending, progress, self.wait(wait), Some(error));
            }
        };
        let attempts = progress.attempts;
        if attempts >= self.max_attempts {
            return self.give_up(held, progress, error);
        }
        let delay = self.backoff(attempts).max(self.wait(least_delay));
        tracing::warn!(
            endpoint,
            number,
            id,
            attempts,
            error,
            "the attempt failed; the next is in {delay:.1?}"
        );
        self.count("retry");
        held.becomes(State::Pending, progress, delay, Some(error))
    }

    fn give_up(&self, held: Held, progress: Progress, error: String) -> Outcome {
        let (endpoint, number, id) = (self.endpoint(), held.number, held.delivery.id());
        let attempts = progress.attempts;
        tracing::error!(
            endpoint,
            number,
            id,
            attempts,
            error,
            "the delivery is dead; mend the cause, then retry it"
        );
        self.count("dead");
        held.becomes(State::Dead, progress, Duration::ZERO, Some(error))
    }

    fn backoff(&self, attempts: u32) -> Duration {
        let doubled =
            self.first_delay.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
        self.wait(doubled.min(self.longest_delay).mul_f64(1.0 + fastrand::f64()))
    }

    fn wait(&self, delay: Duration) -> Duration {
        if self.skips_waits { Duration::ZERO } else { delay }
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    fn count(&self, outcome: &'static str) {
        metric!(counter, "hookward_inbox_attempts_total", "endpoint" => self.endpoint(), "outcome" => outcome; increment(1));
    }
}
