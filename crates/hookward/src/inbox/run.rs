//! A worker's loop: it claims, renews and settles deliveries, many to a commit.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use tokio::{
    task::{AbortHandle, JoinError, JoinSet},
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::{Change, InboxStore, State, Worker};
use crate::{BoxError, dedupe::Token, guard::call_store, telemetry::LogLimit};

const POLL: Duration = Duration::from_secs(1);
const MAX_CLAIM: u32 = 256;
const PRUNE_BATCH: u32 = 500;

pub(super) async fn until<S: InboxStore>(
    worker: Arc<Worker<S>>,
    shutdown: impl Future<Output = ()>,
) {
    let mut chores = JoinSet::new();
    chores.spawn(watch(worker.clone()));
    chores.spawn(prune(worker.clone()));
    #[cfg(feature = "metrics")]
    chores.spawn(measure(worker.clone()));
    let run = Run {
        tasks: JoinSet::new(),
        held: HashMap::new(),
        outcomes: Vec::new(),
        renewed_at: Instant::now(),
        log_limit: LogLimit::default(),
        worker,
    };
    run.until(shutdown).await;
}

type Finished = (i64, Token, Option<Change>);

struct Run<S: InboxStore> {
    worker: Arc<Worker<S>>,
    tasks: JoinSet<Finished>,
    /// The deliveries whose handlers are running, by number.
    held: HashMap<i64, (Token, AbortHandle)>,
    /// Kept until the store has taken them.
    outcomes: Vec<Change>,
    renewed_at: Instant,
    log_limit: LogLimit,
}

impl<S: InboxStore> Run<S> {
    async fn until(mut self, shutdown: impl Future<Output = ()>) {
        let mut shutdown = pin!(shutdown);
        let mut arrivals = self.worker.inbox.0.arrivals.subscribe();
        let mut ticks = interval(POLL.min(self.worker.lease / 8));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut may_be_due, mut stop_at) = (true, None);
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown, if stop_at.is_none() => stop_at = Some(Instant::now() + self.worker.grace),
                _ = ticks.tick() => may_be_due = true,
                _ = arrivals.changed() => may_be_due = true,
                Some(joined) = self.tasks.join_next() => self.collect(joined),
                () = std::future::ready(()), if may_be_due && stop_at.is_none() && self.room() > 0 => {}
            }
            // Renewing comes first, or after an outage we could claim our own deliveries again.
            let saved = self.save().await;
            match stop_at {
                Some(_) if saved && self.tasks.is_empty() => return,
                Some(stop_at) if Instant::now() >= stop_at => return self.put_back().await,
                Some(_) => {}
                None => may_be_due = saved && may_be_due && self.claim().await,
            }
        }
    }

    fn room(&self) -> u32 {
        self.worker
            .concurrency
            .saturating_sub(self.tasks.len().try_into().unwrap_or(u32::MAX))
            .min(MAX_CLAIM)
    }

    /// Returns whether more may be due.
    async fn claim(&mut self) -> bool {
        let (shared, room, token) = (&self.worker.inbox.0, self.room(), Token::random());
        if room == 0 {
            return true;
        }
        let claimed =
            call_store(shared.store.claim(&shared.endpoint, token, self.worker.lease, room)).await;
        let claimed = self.or_log("claim deliveries", claimed).unwrap_or_default();
        let was_full = claimed.len() == room as usize;
        for leased in claimed {
            let (worker, number) = (self.worker.clone(), leased.number);
            let task = self
                .tasks
                .spawn(async move { (number, token, worker.attempt(leased, token).await) });
            if let Some((_, superseded)) = self.held.insert(number, (token, task)) {
                superseded.abort();
            }
        }
        was_full
    }

    fn collect(&mut self, joined: Result<Finished, JoinError>) {
        match joined {
            Ok((number, token, outcome))
                if self.held.get(&number).is_some_and(|(held, _)| *held == token) =>
            {
                self.held.remove(&number);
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
        while let Some(joined) = self.tasks.try_join_next() {
            self.collect(joined);
        }
        let (now, lease) = (Instant::now(), self.worker.lease);
        let renewing = now >= self.renewed_at + lease / 4;
        let mut changes = self.outcomes.clone();
        if renewing {
            let renew = |(&number, &(token, _))| Change {
                delay: lease,
                ..Change::new(number, token, State::Running)
            };
            changes.extend(self.held.iter().map(renew));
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
        let refund = |(number, (token, _))| Change {
            refund: true,
            ..Change::new(number, token, State::Pending)
        };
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

async fn watch<S: InboxStore>(worker: Arc<Worker<S>>) {
    let shared = &worker.inbox.0;
    loop {
        if let Err(error) =
            shared.store.watch(&shared.endpoint, || shared.arrivals.send_replace(())).await
        {
            tracing::debug!(
                error = error.to_string(),
                "cannot watch the inbox, so it is polled for now"
            );
        }
        sleep(POLL).await;
    }
}

async fn prune<S: InboxStore>(worker: Arc<Worker<S>>) {
    let shared = &worker.inbox.0;
    loop {
        let pruned =
            call_store(shared.store.prune(&shared.endpoint, worker.retention, PRUNE_BATCH)).await;
        if let Err(error) = &pruned {
            tracing::warn!(
                endpoint = shared.endpoint,
                error = error.to_string(),
                "cannot prune the inbox"
            );
        }
        let has_more = pruned.is_ok_and(|count| count == u64::from(PRUNE_BATCH));
        sleep(if has_more { Duration::from_millis(20) } else { Duration::from_mins(1) }).await;
    }
}

#[cfg(feature = "metrics")]
async fn measure<S: InboxStore>(worker: Arc<Worker<S>>) {
    let (store, endpoint) = (&worker.inbox.0.store, &worker.inbox.0.endpoint);
    loop {
        // Done rows are left out: there may be millions to count.
        for state in [State::Pending, State::Running, State::Dead] {
            if let Ok(count) = call_store(store.count(Some(endpoint), state)).await {
                metrics::gauge!("hookward_inbox_deliveries", "endpoint" => endpoint.clone(), "state" => state.as_str()).set(count as f64);
            }
        }
        if let Ok(age) = call_store(store.oldest_pending(Some(endpoint))).await {
            metrics::gauge!("hookward_inbox_oldest_pending_seconds", "endpoint" => endpoint.clone()).set(age.unwrap_or_default());
        }
        sleep(Duration::from_secs(5)).await;
    }
}
