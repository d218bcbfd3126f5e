//! The retry policy: decides a claimed delivery's next state from its handler's result.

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
/// A delivery is a suspected poison message after its lease has expired this many times in a row.
/// Once is not enough, because most crashes have other causes.
const SUSPECT_AFTER_LOST_LEASES: u32 = 2;
pub(super) const LEASE_LOST: &str =
    "the lease expired: its worker died or lost its database connection";

/// A delivery that this worker has claimed.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) number: i64,
    pub(super) token: Token,
    pub(super) delivery: Delivery,
    progress: Progress,
}

/// A delivery's next state, which the store has not recorded yet.
pub(super) struct Outcome {
    pub(super) change: Change,
    pub(super) delivery: Delivery,
}

/// What a delivery needs once it is claimed.
pub(super) enum Next {
    Handle(Held),
    /// It was already handled, or is a poison message with no attempts left.
    Settle(Outcome),
}

impl Held {
    /// Whether it may be a poison message: one that crashes its worker.
    ///
    /// A crash records nothing, so a suspect's attempt is counted before its handler starts. Only
    /// one suspect runs at a time, so that a crash is not blamed on another.
    pub(super) fn is_suspect(&self) -> bool {
        self.progress.lost_leases >= SUSPECT_AFTER_LOST_LEASES
    }

    /// Makes it pending and due at once, without counting an attempt.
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
    pub(super) fn accept(&self, claimed: ClaimedDelivery, token: Token) -> Next {
        let ClaimedDelivery { number, record, received_at, progress, is_handled, is_superseded } =
            claimed;
        let attempt = progress.attempts.saturating_add(1);
        let is_last = attempt >= self.max_attempts;
        let delivery =
            record.into_delivery(Attempt { number: attempt, is_last, received_at, is_superseded });
        let held = Held { number, token, delivery, progress };
        if is_handled {
            Next::Settle(self.succeeded(held))
        } else if held.is_suspect() && progress.attempts >= self.max_attempts {
            Next::Settle(self.give_up(held, progress, LEASE_LOST.to_owned()))
        } else {
            Next::Handle(held)
        }
    }

    /// The change to write before a suspect runs. If the worker then crashes, the attempt is
    /// already counted and the backoff already set.
    pub(super) fn attempt_in_advance(&self, held: Held) -> Change {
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
        let min_delay = match failure.retry {
            Retry::Never => return self.give_up(held, progress, error),
            Retry::WithBackoff => Duration::ZERO,
            Retry::After(wait) if progress.postponed >= MAX_POSTPONED => wait.min(MAX_POSTPONED),
            Retry::After(wait) => {
                let wait = wait.min(MAX_POSTPONED);
                tracing::info!(
                    endpoint,
                    number,
                    id,
                    error,
                    "the handler asked for a retry after {wait:.1?}"
                );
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
        let delay = self.backoff(attempts).max(self.wait(min_delay));
        tracing::warn!(
            endpoint,
            number,
            id,
            attempts,
            error,
            "the attempt failed; retrying in {delay:.1?}"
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
            "the delivery is dead; fix the cause, then retry it"
        );
        self.count("dead");
        held.becomes(State::Dead, progress, Duration::ZERO, Some(error))
    }

    /// Exponential backoff, plus 0 to 100% of jitter.
    fn backoff(&self, attempts: u32) -> Duration {
        let doubled =
            self.first_delay.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
        self.wait(doubled.min(self.longest_delay).mul_f64(1.0 + fastrand::f64()))
    }

    fn wait(&self, delay: Duration) -> Duration {
        if self.skips_delays { Duration::ZERO } else { delay }
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    fn count(&self, outcome: &'static str) {
        metric!(counter, "hookward_inbox_attempts_total", "endpoint" => self.endpoint(), "outcome" => outcome; increment(1));
    }
}
