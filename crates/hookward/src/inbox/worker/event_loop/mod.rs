//! One inbox's event loop.
//!
//! The loop itself never awaits the store or a handler. Each store call and each job is a task that
//! returns an [`Event`], so a call that hangs blocks only the next call of the same kind.
//!
//! A delivery passes through [`claiming`], [`dispatching`] and [`settling`], while [`leasing`]
//! keeps its lease alive.

mod claiming;
mod dispatching;
mod leasing;
mod settling;

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::{
    sync::{OwnedSemaphorePermit as Slot, watch},
    task::{self, JoinSet},
    time::{Instant, MissedTickBehavior, interval_at, sleep_until},
};

use super::{
    health::StopOnDrop,
    job::{Job, JobReport, JobResult},
    leases::Leases,
    maintenance,
    outcome::Outcome,
    pacer::Pacer,
    pool::HandlerPool,
    queue::Queue,
    settle::Settled,
    source::Source,
};
use crate::{
    BoxError,
    dedupe::Token,
    inbox::{
        InboxStore,
        driver::{Claimed, StoreError},
    },
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long shutdown waits for the last outcomes to be recorded, after the grace period.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// When an event loop stops.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    Shutdown,
    Idle,
}

pub(super) struct EventLoop<S: InboxStore> {
    source: Arc<Source<S>>,
    pool: Arc<HandlerPool>,
    until: Until,
    /// When the grace period ends. `None` until shutdown begins.
    grace_end: Option<Instant>,
    tasks: JoinSet<Event>,
    busy: Busy,
    pacer: Pacer,
    leases: Leases,
    queue: Queue,
    running: HashMap<task::Id, Job>,
    /// A handler slot that a task acquired, and that no job uses yet.
    slot: Option<Slot>,
    /// The running suspect's number, and the quarantine permit. The permit is held until the
    /// suspect's outcome is recorded, because a crash before then would be blamed on it.
    quarantined: Option<(i64, Slot)>,
    /// The outcomes for the next settle.
    outcomes: Vec<Outcome>,
    /// Outcomes that the store could not record. They are retried at the next tick.
    deferred: Vec<Outcome>,
    /// How many outcomes are queued, deferred or being written.
    unrecorded: usize,
    next_settle: Instant,
    /// The total size of the bodies that are claimed and not yet settled.
    held_bytes: u64,
    /// How many deliveries this run has claimed.
    claimed: u64,
    /// The store error that ends a run [`Until::Idle`].
    error: Option<StoreError>,
}

/// Which tasks are in flight. Apart from jobs and callbacks, there is at most one of each kind.
#[derive(Default)]
struct Busy {
    slot: bool,
    claim: bool,
    settle: bool,
    renew: bool,
    rescue: bool,
    callbacks: usize,
}

/// The result of a task.
enum Event {
    SlotAcquired(Option<Slot>),
    Claimed(ClaimReply),
    JobFinished(JobReport),
    Settled(Settled),
    Renewed { tokens: Vec<Token>, requested_at: Instant, result: Result<Vec<i64>, StoreError> },
    Rescued(Result<u64, StoreError>),
    CallbackFinished,
}

struct ClaimReply {
    token: Token,
    requested_at: Instant,
    /// The handler slot that was reserved for the first job.
    slot: Option<Slot>,
    result: Result<Claimed, StoreError>,
}

impl<S: InboxStore> EventLoop<S> {
    pub(super) fn new(source: Arc<Source<S>>, pool: Arc<HandlerPool>, until: Until) -> Self {
        Self {
            leases: Leases::new(source.lease),
            source,
            pool,
            until,
            grace_end: None,
            tasks: JoinSet::new(),
            busy: Busy::default(),
            pacer: Pacer::new(),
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

    /// Returns how many deliveries it claimed. Only a run [`Until::Idle`] ends on a store error.
    pub(super) async fn run(mut self, mut shutdown: watch::Receiver<()>) -> Result<u64, BoxError> {
        let (source, until) = (self.source.clone(), self.until);
        let _heartbeat = StopOnDrop(&source.heartbeat);
        let _maintenance = match until {
            Until::Shutdown => maintenance::start(&source, &self.pool),
            Until::Idle => JoinSet::new(),
        };
        let mut arrivals = source.inbox.shared.arrivals.subscribe();
        let period = POLL_INTERVAL.min(source.lease / 8);
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        self.tick();
        while !self.is_finished() {
            self.start_tasks();
            let deadline = self.next_deadline();
            tokio::select! {
                biased;
                _ = shutdown.changed(), if !self.is_shutting_down() => self.begin_shutdown(),
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
                _ = ticks.tick() => self.tick(),
                Some(()) = self.process_events() => {}
                _ = arrivals.changed() => self.pacer.deliveries_arrived(),
            }
        }
        let claimed = self.finish()?;
        if until == Until::Idle {
            maintenance::prune(&source).await;
        }
        Ok(claimed)
    }

    /// The periodic work: polls, retries deferred outcomes, releases jobs that found no slot, and
    /// maintains leases.
    fn tick(&mut self) {
        self.pacer.wake();
        self.outcomes.append(&mut self.deferred);
        for held in self.queue.take_overdue() {
            self.pacer.handlers_stalled();
            self.record(held.released());
        }
        self.renew();
        self.rescue();
    }

    /// Starts every task that can start now, and gives back a slot that none of them used.
    fn start_tasks(&mut self) {
        if self.is_past_grace() {
            self.leases.cancel_handlers();
            self.queue.take_all().into_iter().for_each(|held| self.record(held.released()));
        }
        self.start_jobs();
        self.settle();
        self.claim();
        self.slot = None;
    }

    /// Waits for one event, and processes it and any others that are ready. Returns `None` if no
    /// task is in flight.
    async fn process_events(&mut self) -> Option<()> {
        let mut next = Some(self.tasks.join_next_with_id().await?);
        while let Some(joined) = next {
            match joined {
                Ok((id, event)) => self.on_event(id, event),
                Err(error) => self.on_job_finished(error.id(), JobResult::Failed(error.into())),
            }
            next = self.tasks.try_join_next_with_id();
        }
        Some(())
    }

    fn on_event(&mut self, id: task::Id, event: Event) {
        match event {
            Event::SlotAcquired(slot) => {
                self.busy.slot = false;
                self.slot = slot;
            }
            Event::Claimed(reply) => self.on_claimed(reply),
            Event::JobFinished(JobReport { result, duration }) => {
                self.pacer.handler_took(duration);
                self.on_job_finished(id, result);
            }
            Event::Settled(settled) => self.on_settled(settled),
            Event::Renewed { tokens, requested_at, result } => {
                self.on_renewed(&tokens, requested_at, result)
            }
            Event::Rescued(result) => self.on_rescued(result),
            Event::CallbackFinished => self.busy.callbacks -= 1,
        }
    }

    /// When the loop must wake up even if no event arrives.
    fn next_deadline(&self) -> Option<Instant> {
        let settle = (!self.outcomes.is_empty() && !self.busy.settle).then_some(self.next_settle);
        let shutdown =
            self.grace_end.map(|end| if self.is_past_grace() { end + FLUSH_TIMEOUT } else { end });
        settle.into_iter().chain(shutdown).chain(self.pacer.linger_until()).min()
    }

    /// Stops claiming, and starts the grace period.
    fn begin_shutdown(&mut self) {
        self.source.heartbeat.set(false);
        self.grace_end.get_or_insert(Instant::now() + self.source.grace);
    }

    fn is_shutting_down(&self) -> bool {
        self.grace_end.is_some()
    }

    fn is_past_grace(&self) -> bool {
        self.grace_end.is_some_and(|end| Instant::now() >= end)
    }

    fn is_finished(&self) -> bool {
        let is_idle = self.until == Until::Idle && !self.pacer.should_claim() && !self.busy.rescue;
        let holds_nothing = self.leases.is_empty() && !self.busy.claim && self.busy.callbacks == 0;
        (holds_nothing && (is_idle || self.is_shutting_down()))
            || self.grace_end.is_some_and(|end| Instant::now() >= end + FLUSH_TIMEOUT)
    }

    /// Consumes the loop, which aborts any tasks that are left.
    fn finish(self) -> Result<u64, BoxError> {
        self.error.map_or(Ok(self.claimed), |error| Err(error.into()))
    }

    /// Logs a store error. In a run [`Until::Idle`], the error also begins the shutdown.
    fn ok_or_log<T>(&mut self, action: &str, result: Result<T, StoreError>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        self.source.warn(action, &error);
        if self.until == Until::Idle {
            self.error.get_or_insert(error);
            self.begin_shutdown();
        }
        None
    }
}
