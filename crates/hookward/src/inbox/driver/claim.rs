//! Which deliveries a claim takes.

use std::time::{Duration, SystemTime};

use super::Progress;
use crate::{dedupe::Token, inbox::Record};

/// For [`claim`](super::InboxStore::claim), which serves tenants in turn:
///
/// 1. It walks the *lanes*, one for each tenant that has a due delivery, in order of name from
///    [`from_lane`](Self::from_lane). It skips those that are paused or at their limit, and
///    stops after `limit`.
/// 2. From each it draws a [`share`](Self::share) of the deliveries that were never claimed, and as
///    many of those that were, longest due first. These are the [`Candidate`]s.
/// 3. It [`select`](Self::select)s among them.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ClaimParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The new lease.
    pub token: Token,
    /// How long it lasts.
    pub lease: Duration,
    /// The most deliveries to take. It is above zero.
    pub limit: u32,
    /// How many to look at. It is above `limit` while many turn out to be blocked.
    pub examine: u32,
    /// No more are taken once the bodies add up to this. It is above zero.
    pub max_bytes: u64,
    /// The most deliveries that one tenant may have running, across all workers.
    pub tenant_limit: Option<u32>,
    /// Where the last claim's walk stopped. `None` starts a new round.
    pub from_lane: Option<&'a str>,
    /// Whether retries come before fresh deliveries in this round.
    pub retries_first: bool,
}

/// A due delivery that a claim looks at.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    /// Its number.
    pub number: i64,
    /// Its lane's position in the walk, from zero.
    pub lane: usize,
    /// Whether it was claimed before.
    pub is_retry: bool,
    /// Whether it has an [order key](super::Order) and is not that key's head.
    pub is_blocked: bool,
    /// The length of its body.
    pub size: u64,
}

/// What to do with the candidates.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Those to make running, in the order to hand them out.
    pub take: Vec<i64>,
    /// Those that later claims need not look at, until they become their key's head.
    pub block: Vec<i64>,
    /// The position of the first lane that the limits cut off. The next walk starts there.
    pub unserved_lane: Option<usize>,
}

impl ClaimParams<'_> {
    /// How many candidates of each kind to draw from each of `lanes` lanes.
    pub fn share(&self, lanes: usize) -> u32 {
        // The last lanes of a long round get no more than the first did.
        let lanes = if self.from_lane.is_some() { self.limit as usize } else { lanes };
        (self.examine / u32::try_from(lanes).unwrap_or(u32::MAX).max(1)).max(1)
    }

    /// Takes one candidate of each lane and kind in turn. Those of one lane and kind must be given
    /// longest due first. `running` has each lane's count of running deliveries.
    pub fn select(&self, mut candidates: Vec<Candidate>, running: &[u32]) -> Selection {
        let turn =
            |candidate: &Candidate| (candidate.lane, candidate.is_retry != self.retries_first);
        candidates.sort_by_key(turn);
        let groups = candidates.chunk_by(|left, right| turn(left) == turn(right));
        let mut ranked = Vec::from_iter(groups.flat_map(|group| group.iter().enumerate()));
        ranked.sort_by_key(|(rank, _)| *rank);

        let (mut selection, mut bytes) = (Selection::default(), 0);
        let mut taken = vec![0; running.len()];
        for (rank, &Candidate { number, lane, is_blocked, size, .. }) in ranked {
            let (Some(running), Some(taken)) = (running.get(lane), taken.get_mut(lane)) else {
                continue;
            };
            if is_blocked {
                selection.block.push(number);
            } else if selection.take.len() >= self.limit as usize || bytes >= self.max_bytes {
                if rank == 0 && *taken == 0 {
                    selection.unserved_lane.get_or_insert(lane);
                }
            } else if self.has_room(running + *taken) {
                selection.take.push(number);
                bytes += size;
                *taken += 1;
            }
        }
        selection
    }

    /// Whether a tenant with so many running deliveries may have another.
    pub fn has_room(&self, running: u32) -> bool {
        self.tenant_limit.is_none_or(|limit| running < limit)
    }
}

/// What a claim did.
#[derive(Debug, Clone, Default)]
pub struct Claimed {
    /// The deliveries that it took.
    pub deliveries: Vec<ClaimedDelivery>,
    /// How many it set aside as blocked.
    pub blocked: u32,
    /// Whether it found more retries falling due than it had time for.
    pub has_more: bool,
    /// The lane to start the next walk from, or `None` if the round is complete.
    pub next_lane: Option<String>,
}

/// A delivery that is now running.
#[derive(Debug, Clone)]
pub struct ClaimedDelivery {
    /// Its number.
    pub number: i64,
    /// What arrived.
    pub record: Record,
    /// When it arrived.
    pub received_at: SystemTime,
    /// Its counts so far.
    pub progress: Progress,
    /// Whether a transaction has marked it as handled, so that it only remains to be settled.
    pub is_handled: bool,
    /// Whether a done delivery has the same order key and a later place.
    pub is_superseded: bool,
}
