//! What one inbox's loop knows and does. It never waits for the store or a handler: each step is a
//! task that reports back with an [`Event`], so one that hangs holds up only the next of its kind.

use std::{mem::take, pin::pin, sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::{
    sync::OwnedSemaphorePermit as Slot,
    task::{self, JoinSet},
    time::Instant,
};

use super::{
    DeadLetter,
    job::{Job, Report, Verdict},
    leases::Leases,
    outcome::{Held, LEASE_LOST, Outcome},
    pace::{GATHER, Pace},
    queue::Queue,
    settle::{Settled, settle},
    source::{Crew, Source, Until},
};
use crate::{
    BoxError,
    dedupe::Token,
    guard::guarded,
    inbox::{
        InboxStore, State,
        driver::{ClaimParams, Claimed, RenewParams, RescueParams, StoreError, step},
    },
};

const MAX_CLAIM: u32 = 1024;
const MAX_CLAIM_BYTES: u64 = 8 << 20;
const MAX_HELD_BYTES: u64 = 64 << 20;
/// Past this, claims pause until the store has taken the outcomes.
const MAX_UNRECORDED: usize = 2048;
/// Each dead letter's callback holds its body, so claims also pause while this many are running.
const MAX_CALLBACKS: usize = 16;
/// Halving the largest batch takes 10. The rest are for conflicts between transactions.
const MAX_RERUNS: u32 = 20;
/// How long the last outcomes get to be recorded, after the grace period.
const LAST_WRITES: Duration = Duration::from_secs(3);

pub(super) struct Run<S: InboxStore> {
    source: Arc<Source<S>>,
    crew: Arc<Crew>,
    until: Until,
    /// When the grace period ends, once it has begun.
    grace_end: Option<Instant>,
    tasks: JoinSet<Event>,
    busy: Busy,
    pace: Pace,
    leases: Leases,
    queue: Queue,
    running: HashMap<task::Id, Job>,
    /// A slot that was waited for, and is not in use yet.
    slot: Option<Slot>,
    /// The running suspect. Until its outcome is recorded, another crash would be charged to it.
    quarantined: Option<(i64, Slot)>,
    outcomes: Vec<Outcome>,
    /// Outcomes that the store did not take. They are offered again at the next tick.
    deferred: Vec<Outcome>,
    /// Also counts those that are being written.
    unrecorded: usize,
    next_settle: Instant,
    held_bytes: u64,
    claimed: u64,
    error: Option<StoreError>,
}

/// Which tasks are under way.
#[derive(Default)]
struct Busy {
    slot: bool,
    claim: bool,
    settle: bool,
    renew: bool,
    rescue: bool,
    callbacks: usize,
}

enum Event {
    SlotFreed(Option<Slot>),
    Claimed(Token, Instant, Option<Slot>, Result<Claimed, StoreError>),
    Ran(Report),
    Settled(Settled),
    Renewed(Vec<Token>, Instant, Result<Vec<i64>, StoreError>),
    Rescued(Result<u64, StoreError>),
    CalledBack,
}

impl<S: InboxStore> Run<S> {
    pub(super) fn new(source: Arc<Source<S>>, crew: Arc<Crew>, until: Until) -> Self {
        Self {
            leases: Leases::new(source.lease),
            source,
            crew,
            until,
            grace_end: None,
            tasks: JoinSet::new(),
            busy: Busy::default(),
            pace: Pace::new(),
            queue: Queue::default(),
            running: HashMap::default(),
            slot: None,
            quarantined: None,
            outcomes: Vec::new(),
            unrecorded: 0,
            deferred: Vec::new(),
            next_settle: Instant::now(),
            held_bytes: 0,
            claimed: 0,
            error: None,
        }
    }

    pub(super) fn deliveries_arrived(&mut self) {
        self.pace.deliveries_arrived();
    }

    pub(super) fn is_working(&self) -> bool {
        self.grace_end.is_none()
    }

    /// Stops claiming.
    pub(super) fn wind_down(&mut self) {
        self.source.pulse.set(false);
        self.grace_end.get_or_insert(Instant::now() + self.source.grace);
    }

    pub(super) fn is_over(&self) -> bool {
        let is_idle =
            self.until == Until::Idle && !self.pace.is_worth_claiming() && !self.busy.rescue;
        let holds_nothing = self.leases.is_empty() && !self.busy.claim && self.busy.callbacks == 0;
        (holds_nothing && (is_idle || !self.is_working()))
            || self.grace_end.is_some_and(|end| Instant::now() >= end + LAST_WRITES)
    }

    pub(super) fn finish(self) -> Result<u64, BoxError> {
        self.error.map_or(Ok(self.claimed), |error| Err(error.into()))
    }

    /// The next time at which there is something to do, if no event comes first.
    pub(super) fn alarm(&self) -> Option<Instant> {
        let settle = (!self.outcomes.is_empty() && !self.busy.settle).then_some(self.next_settle);
        let shutdown =
            self.grace_end.map(|end| if self.is_past_grace() { end + LAST_WRITES } else { end });
        settle.into_iter().chain(shutdown).chain(self.pace.gathers_until()).min()
    }

    pub(super) fn tick(&mut self) {
        self.pace.wake();
        self.outcomes.append(&mut self.deferred);
        for held in self.queue.take_overdue() {
            self.pace.handlers_stalled();
            self.record(held.released());
        }
        self.renew();
        self.rescue();
    }

    /// Starts whatever can be started.
    pub(super) fn advance(&mut self) {
        if self.is_past_grace() {
            self.leases.close_fences();
            self.queue.take_all().into_iter().for_each(|held| self.record(held.released()));
        }
        self.start_jobs();
        self.settle();
        self.claim();
        self.slot = None;
    }

    /// Acts on the next event, and on any others that are ready. `None` if no task is under way.
    pub(super) async fn next_events(&mut self) -> Option<()> {
        let mut next = Some(self.tasks.join_next_with_id().await?);
        while let Some(joined) = next {
            match joined {
                Ok((id, event)) => self.on_event(id, event),
                Err(error) => self.on_ran(error.id(), Verdict::Failed(error.into())),
            }
            next = self.tasks.try_join_next_with_id();
        }
        Some(())
    }

    fn on_event(&mut self, id: task::Id, event: Event) {
        match event {
            Event::SlotFreed(slot) => {
                self.busy.slot = false;
                self.slot = slot;
            }
            Event::Claimed(token, asked_at, slot, result) => {
                self.busy.claim = false;
                self.slot = self.slot.take().or(slot);
                if result.is_err() {
                    self.leases.abandon(token);
                }
                let claimed = self.or_report("claim deliveries", result).unwrap_or_default();
                self.on_claimed(token, asked_at, claimed);
            }
            Event::Ran(Report { verdict, duration }) => {
                self.pace.handler_took(duration);
                self.on_ran(id, verdict);
            }
            Event::Settled(settled) => {
                self.busy.settle = false;
                self.on_settled(settled);
            }
            Event::Renewed(tokens, asked_at, result) => {
                self.busy.renew = false;
                if let Some(running) = self.or_report("renew its leases", result) {
                    self.leases.renewed(&tokens, asked_at, &running.into_iter().collect());
                }
            }
            Event::Rescued(result) => {
                self.busy.rescue = false;
                self.source.pulse.set(result.is_ok() && self.is_working());
                if let Some(count @ 1..) = self.or_report("look for expired leases", result) {
                    let endpoint = self.source.endpoint();
                    tracing::warn!(
                        endpoint,
                        count,
                        "took back deliveries from a worker that died or lost the database"
                    );
                    self.pace.wake();
                }
            }
            Event::CalledBack => self.busy.callbacks -= 1,
        }
    }

    /// A free slot, or else a place in the line for one, which the worker's inboxes share.
    fn take_slot(&mut self) -> Option<Slot> {
        let slot = self.slot.take().or_else(|| self.crew.slots.clone().try_acquire_owned().ok());
        if slot.is_none() && !self.busy.slot {
            self.busy.slot = true;
            let freed = self.crew.slots.clone().acquire_owned();
            self.tasks.spawn(async { Event::SlotFreed(freed.await.ok()) });
        }
        slot
    }

    fn start_jobs(&mut self) {
        let mut quarantine = self.crew.quarantine.clone().try_acquire_owned().ok();
        while self.queue.has_next(quarantine.is_some())
            && let Some(slot) = self.take_slot()
            && let Some(job) = self.queue.next(quarantine.is_some())
        {
            if let Some(suspect) = job.suspect() {
                self.quarantined = quarantine.take().map(|permit| (suspect.number, permit));
            }
            let running = job.clone().run(self.source.clone(), slot);
            let task = async { Event::Ran(running.await) };
            self.running.insert(self.tasks.spawn_on(task, &self.crew.runtime).id(), job);
        }
    }

    fn on_ran(&mut self, id: task::Id, verdict: Verdict) {
        let (Some(mut job), source) = (self.running.remove(&id), self.source.clone()) else {
            return;
        };
        let failure = match verdict {
            Verdict::Succeeded => return self.record_all(job, |held| source.succeeded(held)),
            Verdict::Stopped => return self.record_all(job, Held::released),
            Verdict::Conflict if job.reruns < MAX_RERUNS => {
                self.quarantined.take_if(|_| job.suspect().is_some());
                return self.queue.rerun(job);
            }
            Verdict::Conflict => "its transaction keeps conflicting with others".into(),
            Verdict::Failed(failure) => failure,
        };
        if job.deliveries.len() > 1 {
            let deliveries = job.deliveries.split_off(job.deliveries.len() / 2);
            self.queue.rerun(Job { deliveries, fence: job.fence.clone(), reruns: job.reruns });
            self.queue.rerun(job);
        } else {
            self.record_all(job, |held| source.failed(held, &failure));
        }
    }

    fn claim(&mut self) {
        let has_room = self.held_bytes < MAX_HELD_BYTES
            && self.busy.callbacks < MAX_CALLBACKS
            && self.unrecorded < MAX_UNRECORDED;
        let is_time = self.pace.is_worth_claiming() && self.pace.gathers_until().is_none();
        if self.busy.claim || !has_room || !self.is_working() || !is_time {
            return;
        }
        let lookahead = match self.source.batch_size {
            None => self.pace.lookahead(self.crew.concurrency),
            Some(_) => 0,
        };
        // Without a slot in hand, it only tops up a queue that is running low.
        let slot = match self.queue.has_next(false) {
            true if self.queue.len() < lookahead / 2 => None,
            true => return,
            false => match self.take_slot() {
                None => return,
                slot => slot,
            },
        };
        let free = self.crew.slots.available_permits() as u32 + u32::from(slot.is_some());
        let limit = self.source.batch_size.unwrap_or((free + lookahead).min(MAX_CLAIM));

        self.busy.claim = true;
        let examine = self.pace.claim_started(limit);
        let (source, token, asked_at) = (self.source.clone(), Token::random(), Instant::now());
        let (from_lane, retries_first) = (self.pace.next_lane.clone(), self.pace.retries_first);
        self.tasks.spawn(async move {
            let params = ClaimParams {
                endpoint: source.endpoint(),
                token,
                lease: source.lease,
                limit,
                examine,
                max_bytes: MAX_CLAIM_BYTES,
                tenant_limit: source.tenant_limit,
                from_lane: from_lane.as_deref(),
                retries_first,
            };
            Event::Claimed(token, asked_at, slot, step(source.store().claim(params)).await)
        });
    }

    fn on_claimed(&mut self, token: Token, asked_at: Instant, claimed: Claimed) {
        self.pace.claim_ended(asked_at, &claimed);
        let numbers = claimed.deliveries.iter().map(|delivery| delivery.number).collect();
        let (fence, mut to_run) = (self.leases.add(token, asked_at, numbers), Vec::new());
        for delivery in claimed.deliveries {
            self.claimed += 1;
            self.held_bytes += delivery.record.body.len() as u64;
            match self.source.hold(delivery, token) {
                Ok(held) => to_run.push(held),
                Err(outcome) => self.record(*outcome),
            }
        }
        self.queue.add(to_run, &fence, self.source.batch_size.is_some());
    }

    fn record_all(&mut self, job: Job, outcome: impl Fn(Held) -> Outcome) {
        job.deliveries.into_iter().for_each(|held| self.record(outcome(held)));
    }

    fn record(&mut self, outcome: Outcome) {
        self.leases.finished(outcome.change.token, outcome.change.number);
        self.unrecorded += 1;
        self.outcomes.push(outcome);
    }

    fn settle(&mut self) {
        let is_under_load = self.queue.len() > 0 || self.pace.gathers_until().is_some();
        let is_time = !is_under_load || Instant::now() >= self.next_settle;
        if is_time && !self.outcomes.is_empty() && !self.busy.settle {
            self.busy.settle = true;
            self.next_settle = Instant::now() + GATHER;
            let (source, outcomes) = (self.source.clone(), take(&mut self.outcomes));
            self.tasks.spawn(async move { Event::Settled(settle(&source, outcomes).await) });
        }
    }

    fn on_settled(&mut self, Settled { recorded, left, error }: Settled) {
        self.or_report("record outcomes", error.map_or(Ok(()), Err));
        self.deferred.extend(left);
        for (Outcome { change, delivery }, state) in recorded {
            // It may have freed its key, or a place under its tenant's limit.
            self.pace.wake();
            self.leases.settled(change.token);
            self.quarantined.take_if(|(number, _)| *number == change.number);
            self.unrecorded -= 1;
            self.held_bytes -= delivery.body().len() as u64;
            if change.state == State::Dead && state == Some(State::Dead) {
                let (endpoint, error) =
                    (self.source.endpoint().to_owned(), change.error.unwrap_or_default());
                self.call_back(DeadLetter { number: change.number, endpoint, delivery, error });
            }
        }
    }

    fn call_back(&mut self, letter: DeadLetter) {
        let Some(callback) = self.source.on_dead_letter.clone() else { return };
        let (number, deadline) = (letter.number, Instant::now() + self.source.timeout);
        let calling = async move {
            if let Err(why) = guarded(pin!(async { callback(letter).await }), || deadline).await {
                tracing::error!(number, error = why.to_string(), "on_dead_letter failed");
            }
            Event::CalledBack
        };
        self.busy.callbacks += 1;
        self.tasks.spawn_on(calling, &self.crew.runtime);
    }

    fn renew(&mut self) {
        let tokens = self.leases.due_for_renewal();
        if !tokens.is_empty() && !self.busy.renew {
            self.busy.renew = true;
            let (source, asked_at) = (self.source.clone(), Instant::now());
            self.tasks.spawn(async move {
                let params = RenewParams {
                    endpoint: source.endpoint(),
                    tokens: &tokens,
                    lease: source.lease,
                };
                let result = step(source.store().renew(params)).await;
                Event::Renewed(tokens, asked_at, result)
            });
        }
    }

    fn rescue(&mut self) {
        if self.is_working() && !self.busy.rescue {
            self.busy.rescue = true;
            let (source, held, abandoned) =
                (self.source.clone(), self.leases.held(), self.leases.abandoned());
            self.tasks.spawn(async move {
                let (endpoint, error) = (source.endpoint(), LEASE_LOST);
                let params = RescueParams { endpoint, held: &held, abandoned: &abandoned, error };
                Event::Rescued(step(source.store().rescue(params)).await)
            });
        }
    }

    fn is_past_grace(&self) -> bool {
        self.grace_end.is_some_and(|end| Instant::now() >= end)
    }

    fn or_report<T>(&mut self, action: &str, result: Result<T, StoreError>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        self.source.warn(action, &error);
        if self.until == Until::Idle {
            self.error.get_or_insert(error);
            self.wind_down();
        }
        None
    }
}
