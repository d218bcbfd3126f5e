//! The leases that a worker holds. Each claim has one, which covers all of its deliveries.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use foldhash::{HashMap, HashSet};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::dedupe::Token;

pub(super) struct Leases {
    duration: Duration,
    by_token: HashMap<i64, Lease>,
    /// The tokens of claims that returned an error but may have taken effect, each with the time at
    /// which its lease would expire. Until then, every rescue looks for their deliveries.
    abandoned: Vec<(Token, Instant)>,
}

struct Lease {
    renewed_at: Instant,
    /// When the lease's handlers are cancelled, unless it is renewed first.
    deadline: watch::Sender<Instant>,
    /// The deliveries that have no outcome yet.
    unfinished: HashSet<i64>,
    /// How many deliveries have no outcome in the store yet.
    unsettled: usize,
}

/// A job's view of its lease. It lets the job cancel its handler before the lease expires in the
/// store, where another worker could then claim the delivery.
#[derive(Clone)]
pub(super) struct LeaseHandle {
    pub(super) token: Token,
    deadline_updates: watch::Receiver<Instant>,
}

impl Leases {
    pub(super) fn new(duration: Duration) -> Self {
        Self { duration, by_token: HashMap::default(), abandoned: Vec::new() }
    }

    /// `requested_at` is when the claim was sent. The lease cannot have started earlier in the
    /// store, so it is safe to count from then.
    pub(super) fn add(
        &mut self,
        token: Token,
        requested_at: Instant,
        numbers: HashSet<i64>,
    ) -> LeaseHandle {
        let (deadline, deadline_updates) = watch::channel(requested_at + self.safe_time());
        let lease = Lease {
            renewed_at: requested_at,
            deadline,
            unsettled: numbers.len(),
            unfinished: numbers,
        };
        if lease.unsettled > 0 {
            self.by_token.insert(token.0, lease);
        }
        LeaseHandle { token, deadline_updates }
    }

    pub(super) fn abandon(&mut self, token: Token) {
        self.abandoned.push((token, Instant::now() + self.duration));
    }

    pub(super) fn finished(&mut self, token: Token, number: i64) {
        if let Some(lease) = self.by_token.get_mut(&token.0) {
            lease.unfinished.remove(&number);
        }
    }

    pub(super) fn settled(&mut self, token: Token) {
        if let Some(lease) = self.by_token.get_mut(&token.0) {
            lease.unsettled -= 1;
            if lease.unsettled == 0 {
                self.by_token.remove(&token.0);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_token.is_empty()
    }

    pub(super) fn held(&self) -> Vec<Token> {
        self.by_token.keys().copied().map(Token).collect()
    }

    pub(super) fn abandoned(&mut self) -> Vec<Token> {
        self.abandoned.retain(|(_, until)| Instant::now() < *until);
        self.abandoned.iter().map(|(token, _)| *token).collect()
    }

    pub(super) fn due_for_renewal(&self) -> Vec<Token> {
        let is_due = |lease: &Lease| lease.renewed_at.elapsed() >= self.duration / 4;
        self.by_token
            .iter()
            .filter(|(_, lease)| is_due(lease))
            .map(|(token, _)| Token(*token))
            .collect()
    }

    /// Applies the reply to a renewal. `running` holds the deliveries that the store still has
    /// under these tokens. A lease that has lost an unfinished delivery is treated as lost.
    pub(super) fn renewed(
        &mut self,
        tokens: &[Token],
        requested_at: Instant,
        running: &HashSet<i64>,
    ) {
        let (now, safe_until) = (Instant::now(), requested_at + self.safe_time());
        for token in tokens {
            let Some(lease) = self.by_token.get_mut(&token.0) else { continue };
            lease.renewed_at = requested_at;
            // A deadline that has passed is never extended: the late renewal may have raced with
            // another worker's rescue.
            let is_intact = now < *lease.deadline.borrow() && lease.unfinished.is_subset(running);
            lease.deadline.send_replace(if is_intact { safe_until } else { now });
        }
    }

    pub(super) fn cancel_handlers(&self) {
        for lease in self.by_token.values() {
            lease.deadline.send_replace(Instant::now());
        }
    }

    /// How long handlers may run on a lease. The last tenth is a margin for clock drift, and for
    /// handlers to stop.
    fn safe_time(&self) -> Duration {
        self.duration - self.duration / 10
    }
}

impl LeaseHandle {
    /// Completes when the handler must be cancelled.
    pub(super) async fn lost(&self) {
        let mut deadline_updates = self.deadline_updates.clone();
        loop {
            let deadline = *deadline_updates.borrow_and_update();
            let mut timer = pin!(sleep_until(deadline));
            // Also reads the clock on each poll. After the process was suspended, the handler may
            // be woken before the timer fires, and must not run on an expired lease.
            let passed = poll_fn(|cx| match Instant::now() >= deadline {
                true => Poll::Ready(()),
                false => timer.as_mut().poll(cx),
            });
            tokio::select! {
                biased;
                changed = deadline_updates.changed() => if changed.is_err() { return },
                () = passed => return,
            }
        }
    }
}
