//! A worker's loop: it claims, renews and settles deliveries, many to a commit.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use tokio::{
    task::{AbortHandle, JoinError, JoinSet},
    time::{Instant, MissedTickBehavior, interval},
};

use super::{Attempt, Change, InboxStore, Record, State, Worker, chores};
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
        held: HashMap::new(),
        outcomes: Vec::new(),
        renewed_at: Instant::now(),
        claim_size: MAX_CLAIM,
        log_limit: LogLimit::default(),
        worker,
    };
    run.until(shutdown).await;
}

type Claimed = Result<Vec<(Attempt, Record)>, BoxError>;
type Finished = (Attempt, Option<Change>);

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
            let worker = self.worker.clone();
            let claimed;
            (saved, claimed) = tokio::join!(self.save(), claim(&worker, room));
            if let Some(claimed) = claimed {
                may_be_due = self.start(claimed) == room as usize;
            }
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
    fn start(&mut self, claimed: Claimed) -> usize {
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
            Ok((attempt, outcome))
                if self.held.get(&attempt.number).is_some_and(|(held, _)| *held == attempt) =>
            {
                self.held.remove(&attempt.number);
                self.outcomes.extend(outcome);
            }
            // A task that died must not have its lease renewed for ever.
            Err(error) if error.is_panic() => {
                self.held.retain(|_, (_, task)| task.id() != error.id())
            }
            _ => {}
        }
    }

    /// Writes outcomes, and renews leases when that is due. Returns whether the store took them.
    async fn save(&mut self) -> bool {
        let (now, lease) = (Instant::now(), self.worker.lease);
        let renewing = now >= self.renewed_at + lease / 4;
        let mut changes = self.outcomes.clone();
        if renewing {
            let renew =
                |&(attempt, _): &_| Change { delay: lease, ..Change::new(attempt, State::Running) };
            changes.extend(self.held.values().map(renew));
        }
        let mut applied = Vec::new();
        if !changes.is_empty() {
            let result = call_store(self.worker.inbox.0.store.apply(&changes)).await;
            let Some(numbers) = self.or_log("record outcomes and renew leases", result) else {
                return false;
            };
            applied = numbers;
        }
        self.outcomes.clear();
        if renewing {
            self.renewed_at = now;
            applied.sort_unstable();
            // Another worker has these now, and two handlers should not run on one delivery.
            for (_, (_, task)) in
                self.held.extract_if(|number, _| applied.binary_search(number).is_err())
            {
                task.abort();
            }
        }
        true
    }

    async fn put_back(mut self) {
        self.tasks.abort_all();
        while let Some(joined) = self.tasks.join_next().await {
            self.collect(joined);
        }
        let refund =
            |(_, (attempt, _))| Change { refund: true, ..Change::new(attempt, State::Pending) };
        self.outcomes.extend(self.held.drain().map(refund));
        self.save().await;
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

async fn claim<S: InboxStore>(worker: &Worker<S>, limit: u32) -> Option<Claimed> {
    if limit == 0 {
        return None;
    }
    let (store, endpoint) = (&worker.inbox.0.store, &worker.inbox.0.endpoint);
    Some(call_store(store.claim(endpoint, Token::random(), worker.lease, limit)).await)
}
