//! A worker's loop: it claims, renews and settles deliveries, many to a commit.

use std::{collections::hash_map::Entry, pin::pin, sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::{
    task::{AbortHandle, JoinError, JoinSet},
    time::{Instant, MissedTickBehavior, interval},
};

use super::{Attempt, Change, InboxStore, State, Worker, chores};
use crate::{BoxError, dedupe::Token, guard::call_store, telemetry::LogLimit};

const POLL: Duration = Duration::from_secs(1);
const MAX_CLAIM: u32 = 1024;
const MAX_RECOVERED: u32 = 1024;

pub(super) async fn until<S: InboxStore>(
    worker: Arc<Worker<S>>,
    shutdown: impl Future<Output = ()>,
) {
    let _chores = chores::start(&worker);
    let run = Run {
        tasks: JoinSet::new(),
        held: HashMap::default(),
        outcomes: Vec::new(),
        renewed_at: Instant::now(),
        claim_size: MAX_CLAIM,
        log_limit: LogLimit::default(),
        worker,
    };
    run.until(shutdown).await;
}

type Finished = (Attempt, Option<Change>);

struct Written {
    changes: Vec<Change>,
    /// When the leases were renewed, if they were.
    renewed_at: Option<Instant>,
    applied: Result<Vec<i64>, BoxError>,
}

struct Run<S: InboxStore> {
    worker: Arc<Worker<S>>,
    tasks: JoinSet<Finished>,
    /// The deliveries whose handlers are running, by number.
    held: HashMap<i64, (Attempt, AbortHandle)>,
    /// Kept until the store has taken them.
    outcomes: Vec<Change>,
    renewed_at: Instant,
    /// Drops to one when a claim fails, because many large bodies at once may be the cause.
    claim_size: u32,
    log_limit: LogLimit,
}

impl<S: InboxStore> Run<S> {
    async fn until(mut self, shutdown: impl Future<Output = ()>) {
        let mut shutdown = pin!(shutdown);
        let mut arrivals = self.worker.inbox.0.arrivals.subscribe();
        let mut ticks = interval(POLL.min(self.worker.lease / 8));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut may_be_due, mut saved, mut stop_at) = (true, true, None);
        loop {
            let can_claim = saved && stop_at.is_none();
            tokio::select! {
                biased;
                () = &mut shutdown, if stop_at.is_none() => {
                    stop_at = Some(Instant::now() + self.worker.grace);
                }
                _ = ticks.tick() => {
                    self.recover().await;
                    may_be_due = true;
                }
                _ = arrivals.changed() => may_be_due = true,
                Some(joined) = self.tasks.join_next() => self.collect(joined),
                () = std::future::ready(()), if can_claim && may_be_due && self.room() > 0 => {}
            }
            while let Some(joined) = self.tasks.try_join_next() {
                self.collect(joined);
            }

            let room = if can_claim && may_be_due && stop_at.is_none() { self.room() } else { 0 };
            // The new handlers run while the last ones' outcomes are written.
            let saving = self.save();
            let claiming = async {
                if room > 0 {
                    may_be_due = self.claim(room).await == room as usize;
                }
            };
            let ((), written) = tokio::join!(claiming, saving);
            saved = self.settle(written);
            match stop_at {
                Some(_) if saved && self.tasks.is_empty() => return,
                Some(stop_at) if Instant::now() >= stop_at => return self.put_back().await,
                _ => {}
            }
        }
    }

    fn room(&self) -> u32 {
        let running = self.tasks.len().try_into().unwrap_or(u32::MAX);
        self.worker.concurrency.saturating_sub(running).min(self.claim_size)
    }

    /// Returns how many handlers it started.
    async fn claim(&mut self, limit: u32) -> usize {
        let (shared, lease) = (&self.worker.inbox.0, self.worker.lease);
        let claimed =
            call_store(shared.store.claim(&shared.endpoint, Token::random(), lease, limit)).await;
        self.claim_size = if claimed.is_ok() { MAX_CLAIM.min(self.claim_size * 2) } else { 1 };
        let claimed = self.or_log("claim deliveries", claimed).unwrap_or_default();
        let count = claimed.len();
        for (attempt, record) in claimed {
            let worker = self.worker.clone();
            let task =
                self.tasks.spawn(async move { (attempt, worker.attempt(attempt, record).await) });
            if let Some((_, superseded)) = self.held.insert(attempt.number, (attempt, task)) {
                superseded.abort();
            }
        }
        count
    }

    /// Counts a lease that ran out as a failed attempt. The backoff then keeps a delivery that
    /// kills its worker from taking the same neighbours down each time.
    async fn recover(&mut self) {
        // After an outage our own leases have run out too, but we will renew or settle those.
        let is_ours = |run: &Self, attempt: &Attempt| {
            run.held.contains_key(&attempt.number)
                || run.outcomes.iter().any(|outcome| outcome.attempt == *attempt)
        };
        let shared = &self.worker.inbox.0;
        let expired = call_store(shared.store.expired(&shared.endpoint, MAX_RECOVERED)).await;
        let failure = "its worker died, or lost the database".into();
        for attempt in self.or_log("look for expired leases", expired).unwrap_or_default() {
            if !is_ours(self, &attempt) {
                self.outcomes.push(self.worker.after_failure(attempt, &failure));
            }
        }
    }

    fn collect(&mut self, joined: Result<Finished, JoinError>) {
        match joined {
            Ok((attempt, outcome)) => {
                let still_ours = self.let_go(attempt);
                self.outcomes.extend(still_ours.and(outcome));
            }
            // A task that died must not have its lease renewed for ever.
            Err(error) if error.is_panic() => {
                self.held.retain(|_, (_, task)| task.id() != error.id())
            }
            _ => {}
        }
    }

    /// Writes outcomes, and renews leases when that is due.
    fn save(&mut self) -> impl Future<Output = Written> + use<S> {
        let (now, worker) = (Instant::now(), self.worker.clone());
        let renewed_at = (now >= self.renewed_at + worker.lease / 4).then_some(now);
        let mut changes = std::mem::take(&mut self.outcomes);
        if renewed_at.is_some() {
            changes.extend(self.held.values().map(|&(attempt, _)| Change {
                delay: worker.lease,
                ..Change::new(attempt, State::Running)
            }));
        }
        async move {
            let applied = match changes.is_empty() {
                true => Ok(Vec::new()),
                false => call_store(worker.inbox.0.store.apply(&changes)).await,
            };
            Written { changes, renewed_at, applied }
        }
    }

    /// Returns whether the store took the changes.
    fn settle(&mut self, Written { changes, renewed_at, applied }: Written) -> bool {
        let is_renewal = |change: &Change| change.state == State::Running;
        let Some(mut applied) = self.or_log("record outcomes and renew leases", applied) else {
            self.outcomes.extend(changes.into_iter().filter(|change| !is_renewal(change)));
            return false;
        };
        if let Some(renewed_at) = renewed_at {
            self.renewed_at = renewed_at;
            applied.sort_unstable();
            for Change { attempt, .. } in changes.into_iter().filter(is_renewal) {
                // Another worker has it now, and two handlers should not run on one delivery.
                if applied.binary_search(&attempt.number).is_err() {
                    self.let_go(attempt).inspect(AbortHandle::abort);
                }
            }
        }
        true
    }

    /// Does nothing if a later attempt has taken this one's place.
    fn let_go(&mut self, attempt: Attempt) -> Option<AbortHandle> {
        match self.held.entry(attempt.number) {
            Entry::Occupied(held) if held.get().0 == attempt => Some(held.remove().1),
            _ => None,
        }
    }

    async fn put_back(mut self) {
        self.tasks.abort_all();
        while let Some(joined) = self.tasks.join_next().await {
            self.collect(joined);
        }
        let refund =
            |(_, (attempt, _))| Change { refund: true, ..Change::new(attempt, State::Pending) };
        self.outcomes.extend(self.held.drain().map(refund));
        let written = self.save().await;
        self.settle(written);
    }

    fn or_log<T>(&self, action: &str, result: Result<T, BoxError>) -> Option<T> {
        if let Err(error) = &result
            && let Some(suppressed) = self.log_limit.admit()
        {
            let endpoint = &self.worker.inbox.0.endpoint;
            tracing::warn!(
                endpoint,
                error = error.to_string(),
                suppressed,
                "the worker cannot {action}; check the database"
            );
        }
        result.ok()
    }
}
