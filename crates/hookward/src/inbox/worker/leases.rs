//! The leases that a worker holds, one for each claim.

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
    /// Claims that failed but may have taken effect, and until when to look for their deliveries.
    abandoned: Vec<(Token, Instant)>,
}

struct Lease {
    renewed_at: Instant,
    fence: watch::Sender<Instant>,
    /// The deliveries that have no outcome yet.
    unfinished: HashSet<i64>,
    /// How many have no recorded outcome yet.
    unsettled: usize,
}

/// Stops a lease's handlers before the store can give their deliveries to another worker.
#[derive(Clone)]
pub(super) struct Fence {
    pub(super) token: Token,
    closes_at: watch::Receiver<Instant>,
}

impl Leases {
    pub(super) fn new(duration: Duration) -> Self {
        Self { duration, by_token: HashMap::default(), abandoned: Vec::new() }
    }

    /// `asked_at` is when the claim was sent. The store's lease starts no earlier.
    pub(super) fn add(&mut self, token: Token, asked_at: Instant, numbers: HashSet<i64>) -> Fence {
        let (fence, closes_at) = watch::channel(asked_at + self.safe_time());
        let lease =
            Lease { renewed_at: asked_at, fence, unsettled: numbers.len(), unfinished: numbers };
        if lease.unsettled > 0 {
            self.by_token.insert(token.0, lease);
        }
        Fence { token, closes_at }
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

    /// `running` has the deliveries that the store still has under these leases.
    pub(super) fn renewed(&mut self, tokens: &[Token], asked_at: Instant, running: &HashSet<i64>) {
        let (now, safe_until) = (Instant::now(), asked_at + self.safe_time());
        for token in tokens {
            let Some(lease) = self.by_token.get_mut(&token.0) else { continue };
            lease.renewed_at = asked_at;
            // A fence never opens again: a late renewal may have crossed with a rescue.
            let is_intact = now < *lease.fence.borrow() && lease.unfinished.is_subset(running);
            lease.fence.send_replace(if is_intact { safe_until } else { now });
        }
    }

    pub(super) fn close_fences(&self) {
        for lease in self.by_token.values() {
            lease.fence.send_replace(Instant::now());
        }
    }

    /// The last tenth allows for clocks that run at different rates, and for handlers to stop.
    fn safe_time(&self) -> Duration {
        self.duration - self.duration / 10
    }
}

impl Fence {
    pub(super) async fn closed(&self) {
        let mut closes_at = self.closes_at.clone();
        loop {
            let deadline = *closes_at.borrow_and_update();
            let mut timer = pin!(sleep_until(deadline));
            // After a freeze, the handler may be woken before the timer is.
            let passed = poll_fn(|cx| match Instant::now() >= deadline {
                true => Poll::Ready(()),
                false => timer.as_mut().poll(cx),
            });
            tokio::select! {
                biased;
                changed = closes_at.changed() => if changed.is_err() { return },
                () = passed => return,
            }
        }
    }
}
