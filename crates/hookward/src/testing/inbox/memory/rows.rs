//! The in-memory store's data, and the effect of each step on it. It uses linear scans, to stay
//! easy to read.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use tokio::time::Instant;

use crate::{
    dedupe::{Key, Token},
    inbox::{
        Action, Entry, FailedAttempt, PauseScope, Record, State,
        driver::{
            BeginParams, Candidate, ClaimParams, Claimed, ClaimedDelivery, Progress, PruneParams,
            RenewParams, RescueParams, SettleParams, StoreParams,
        },
    },
};

pub(super) struct Rows {
    pub(super) by_number: BTreeMap<i64, Row>,
    pub(super) pauses: BTreeSet<PauseScope>,
    last_number: i64,
    lease_ends: HashMap<i64, SystemTime>,
    started: (SystemTime, Instant),
}

pub(super) struct Row {
    number: i64,
    key: Option<Key>,
    pub(super) endpoint: String,
    pub(super) record: Record,
    /// The order key, and the time by which deliveries with that key are sorted.
    order: Option<(String, SystemTime)>,
    pub(super) state: State,
    token: Option<Token>,
    was_claimed: bool,
    is_handled: bool,
    progress: Progress,
    pub(super) received_at: SystemTime,
    pub(super) due_at: SystemTime,
    last_error: Option<String>,
    is_erased: bool,
    /// Newest first.
    pub(super) failures: Vec<FailedAttempt>,
}

impl Row {
    fn lane(&self) -> &str {
        self.record.tenant.as_deref().unwrap_or_default()
    }

    fn is_finished(&self) -> bool {
        matches!(self.state, State::Done | State::Dead)
    }

    fn order_key(&self) -> Option<(&str, &str)> {
        self.order.as_ref().map(|(key, _)| (self.lane(), &**key))
    }

    pub(super) fn position(&self) -> (Option<SystemTime>, i64) {
        (self.order.as_ref().map(|(_, time)| *time), self.number)
    }

    fn restart(&mut self, now: SystemTime) {
        (self.state, self.progress, self.due_at) = (State::Pending, Progress::default(), now);
    }

    fn erase(&mut self, now: SystemTime) {
        if self.state != State::Done {
            (self.state, self.due_at, self.order) = (State::Done, now, None);
        }
        (self.record.body, self.record.headers) = (Default::default(), "{}".to_owned());
        (self.is_erased, self.last_error, self.failures) = (true, None, Vec::new());
    }
}

impl Rows {
    pub(super) fn new(time: SystemTime) -> Self {
        let started = (time, Instant::now());
        Self {
            by_number: BTreeMap::new(),
            pauses: BTreeSet::new(),
            last_number: 0,
            lease_ends: HashMap::new(),
            started,
        }
    }

    /// Follows Tokio's clock, so that a test can pause it.
    pub(super) fn now(&self) -> SystemTime {
        self.started.0 + self.started.1.elapsed()
    }

    pub(super) fn store(&mut self, params: StoreParams<'_>) {
        let now = self.now();
        for new in params.deliveries {
            if let Some(row) =
                self.by_number.values_mut().find(|row| new.key.is_some() && row.key == new.key)
            {
                if row.state == State::Dead {
                    row.restart(now);
                }
                continue;
            }
            let event_time =
                |micros: i64| UNIX_EPOCH + Duration::from_micros(micros.unsigned_abs());
            self.last_number += 1;
            let row = Row {
                number: self.last_number,
                key: new.key,
                endpoint: params.endpoint.to_owned(),
                record: new.record.clone(),
                order: new
                    .order
                    .clone()
                    .map(|order| (order.key, order.event_micros.map_or(now, event_time))),
                state: State::Pending,
                token: None,
                was_claimed: false,
                is_handled: false,
                progress: Progress::default(),
                received_at: now,
                due_at: now,
                last_error: None,
                is_erased: false,
                failures: Vec::new(),
            };
            self.by_number.insert(row.number, row);
        }
    }

    pub(super) fn claim(&mut self, params: ClaimParams<'_>) -> Claimed {
        let now = self.now();
        let rows =
            Vec::from_iter(self.by_number.values().filter(|row| row.endpoint == params.endpoint));
        let mut unfinished = Vec::from_iter(rows.iter().copied().filter(|row| !row.is_finished()));
        unfinished.sort_by_key(|row| (!row.was_claimed, row.position()));
        let mut keys = BTreeSet::new();
        unfinished.retain(|row| row.order_key().is_none_or(|key| keys.insert(key)));
        let mut due = unfinished;
        due.retain(|row| row.state == State::Pending && row.due_at <= now);
        due.retain(|row| {
            let covers =
                |pause: &PauseScope| pause.tenant().is_none_or(|tenant| tenant == row.lane());
            !self.pauses_at(params.endpoint).any(covers)
        });
        due.sort_by_key(|row| (row.due_at, row.number));

        let running = |lane| {
            rows.iter().filter(|row| row.token.is_some() && row.lane() == lane).count() as u32
        };
        let all_lanes = BTreeSet::from_iter(due.iter().map(|row| row.lane()));
        let is_walked = |lane: &_| {
            Some(*lane) >= params.from_lane && params.is_below_tenant_limit(running(*lane))
        };
        let walk = Vec::from_iter(all_lanes.into_iter().filter(is_walked));
        let (lanes, beyond) = walk.split_at(walk.len().min(params.limit as usize));
        let mut candidates = Vec::new();
        for (lane, name) in lanes.iter().enumerate() {
            for is_retry in [false, true] {
                let drawn =
                    due.iter().filter(|row| row.lane() == *name && row.was_claimed == is_retry);
                candidates.extend(
                    drawn.take(params.candidates_per_lane(lanes.len()) as usize).map(|row| {
                        let size = row.record.body.len() as u64;
                        Candidate { number: row.number, lane, is_retry, is_blocked: false, size }
                    }),
                );
            }
        }
        let selection =
            params.select(candidates, &Vec::from_iter(lanes.iter().copied().map(running)));

        let is_superseded = |row: &Row| {
            let mut done = rows.iter().filter(|other| other.state == State::Done);
            row.order.is_some()
                && done.any(|other| {
                    other.order_key() == row.order_key() && other.position() > row.position()
                })
        };
        let deliveries = selection.take.iter().map(|number| &self.by_number[number]).map(|row| {
            ClaimedDelivery {
                number: row.number,
                record: row.record.clone(),
                received_at: row.received_at,
                progress: row.progress,
                is_handled: row.is_handled,
                is_superseded: is_superseded(row),
            }
        });
        let next_lane = selection.unserved_lane.map(|lane| lanes[lane]).or(beyond.first().copied());
        let claimed = Claimed {
            deliveries: deliveries.collect(),
            next_lane: next_lane.map(str::to_owned),
            ..Claimed::default()
        };

        for number in selection.take {
            self.lease_ends.insert(params.token.0, now + params.lease);
            let row = self.by_number.get_mut(&number).expect("it was a candidate");
            (row.state, row.token, row.was_claimed) = (State::Running, Some(params.token), true);
        }
        claimed
    }

    pub(super) fn renew(&mut self, params: RenewParams<'_>) -> Vec<i64> {
        let end = self.now() + params.lease;
        self.lease_ends.extend(params.tokens.iter().map(|token| (token.0, end)));
        let is_held = |row: &&Row| row.token.is_some_and(|token| params.tokens.contains(&token));
        self.by_number.values().filter(is_held).map(|row| row.number).collect()
    }

    pub(super) fn settle(&mut self, params: SettleParams<'_>) -> Vec<(i64, State)> {
        let (now, mut states) = (self.now(), Vec::new());
        for change in params.changes {
            let Some(row) = self.by_number.get_mut(&change.number) else { continue };
            if row.token == Some(change.token) {
                let is_handled = std::mem::take(&mut row.is_handled);
                row.state = if is_handled { State::Done } else { change.state };
                row.due_at = if is_handled { now } else { now + change.delay };
                row.token.take_if(|_| row.state != State::Running);
                row.was_claimed = !row.is_finished();
                row.progress = change.progress;
                row.last_error = change.error.clone().or(row.last_error.take());
                let failure = change
                    .failure()
                    .map(|error| FailedAttempt { failed_at: now, error: error.into() });
                row.failures.splice(..0, failure);
                row.failures.truncate(FailedAttempt::MAX_KEPT);
            }
            if row.token.is_none_or(|token| token == change.token) {
                states.push((row.number, row.state));
            }
        }
        states
    }

    pub(super) fn rescue(&mut self, params: RescueParams<'_>) -> u64 {
        let (now, mut count) = (self.now(), 0);
        for row in self.by_number.values_mut().filter(|row| row.endpoint == params.endpoint) {
            let Some(token) = row.token.filter(|token| !params.held.contains(token)) else {
                continue;
            };
            if !params.abandoned.contains(&token) {
                if now < self.lease_ends[&token.0] {
                    continue;
                }
                row.progress.lost_leases += 1;
                row.last_error = Some(params.error.to_owned());
            }
            (row.state, row.token) = (State::Pending, None);
            count += 1;
        }
        count
    }

    pub(super) fn prune(&mut self, params: PruneParams<'_>) -> u64 {
        let now = self.now();
        let is_old = |row: &&Row| {
            row.endpoint == params.endpoint
                && row.state == State::Done
                && !(params.only_erase && row.is_erased)
                && now.duration_since(row.due_at).is_ok_and(|age| age >= params.age)
        };
        let old = self.by_number.values().filter(is_old).take(params.limit as usize);
        let numbers = Vec::from_iter(old.map(|row| row.number));
        self.apply(if params.only_erase { Action::Erase } else { Action::Delete }, &numbers, None)
    }

    pub(super) fn apply(&mut self, action: Action, numbers: &[i64], state: Option<State>) -> u64 {
        let (now, mut count) = (self.now(), 0);
        for number in BTreeSet::from_iter(numbers) {
            let may_change = |row: &&mut Row| {
                row.state != State::Running && state.is_none_or(|state| row.state == state)
            };
            match (self.by_number.get_mut(number).filter(may_change), action) {
                (Some(_), Action::Delete) => drop(self.by_number.remove(number)),
                (Some(row), Action::Retry) if !row.is_erased => row.restart(now),
                (Some(row), Action::Erase) if !row.is_erased => row.erase(now),
                _ => continue,
            }
            count += 1;
        }
        count
    }

    pub(super) fn pauses_at(&self, endpoint: &str) -> impl Iterator<Item = &PauseScope> {
        self.pauses.iter().filter(move |pause| pause.endpoint().is_none_or(|name| name == endpoint))
    }

    /// Marks all the deliveries as handled, or none if any has lost its lease or is already marked.
    pub(super) fn mark_handled(
        &mut self,
        BeginParams { numbers, token, .. }: &BeginParams,
    ) -> bool {
        let is_held = |number| {
            self.by_number
                .get(number)
                .is_some_and(|row| row.token == Some(*token) && !row.is_handled)
        };
        let holds_all = numbers.iter().all(is_held);
        for number in numbers.iter().filter(|_| holds_all) {
            self.by_number.entry(*number).and_modify(|row| row.is_handled = true);
        }
        holds_all
    }

    pub(super) fn entry(&self, row: &Row) -> Entry {
        Entry {
            number: row.number,
            endpoint: row.endpoint.clone(),
            provider: row.record.provider.clone(),
            tenant: row.record.tenant.clone(),
            id: row.record.id.clone(),
            event_type: row.record.event_type.clone(),
            order_key: row.order.clone().map(|(key, _)| key),
            state: row.state,
            is_erased: row.is_erased,
            attempts: row.progress.attempts,
            received_at: row.received_at,
            due_at: row.token.map_or(row.due_at, |token| self.lease_ends[&token.0]),
            last_error: row.last_error.clone(),
        }
    }
}
