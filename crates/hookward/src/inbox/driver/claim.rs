//! How a claim chooses its deliveries.

use std::time::{Duration, SystemTime};

use super::Progress;
use crate::{dedupe::Token, inbox::Record};

/// The parameters of [`claim`](super::InboxStore::claim), which serves tenants round-robin.
///
/// A *lane* is one tenant's queue of due deliveries. A *round* is one pass over all lanes in order
/// of name, and may take several claims. A claim does the following:
///
/// 1. It visits up to `limit` lanes, starting at [`from_lane`](Self::from_lane). It skips tenants
///    that are paused or at their limit.
/// 2. From each lane it reads up to [`candidates_per_lane`](Self::candidates_per_lane) deliveries
///    that were never claimed, and as many retries, earliest due time first. These are the
///    [`Candidate`]s.
/// 3. It passes them to [`select`](Self::select), and applies the [`Selection`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ClaimParams<'a> {
    /// The inbox's name.
    pub endpoint: &'a str,
    /// The fencing token of the new lease.
    pub token: Token,
    /// The lease's duration.
    pub lease: Duration,
    /// The most deliveries to claim. Never zero.
    pub limit: u32,
    /// How many candidates to read. It is raised above `limit` after a claim that found many of
    /// them blocked.
    pub max_candidates: u32,
    /// The claim stops taking deliveries once their bodies add up to this. Never zero.
    pub max_bytes: u64,
    /// The most deliveries that one tenant may have running, across all workers.
    pub tenant_limit: Option<u32>,
    /// The previous claim's [`next_lane`](Claimed::next_lane). `None` starts a new round.
    pub from_lane: Option<&'a str>,
    /// Whether retries come before fresh deliveries in this round.
    pub retries_first: bool,
}

/// A due delivery that a claim may take.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    /// Its number.
    pub number: i64,
    /// The index of its lane among those that this claim visited.
    pub lane: usize,
    /// Whether it was claimed before.
    pub is_retry: bool,
    /// Whether it must wait for another delivery with the same [order key](super::Order).
    pub is_blocked: bool,
    /// The length of its body.
    pub size: u64,
}

/// What to do with the candidates.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Selection {
    /// The deliveries to claim, in the order in which to return them.
    pub take: Vec<i64>,
    /// The deliveries to mark as blocked. Later claims can skip each until it is the head of its
    /// key.
    pub block: Vec<i64>,
    /// The index of the first lane that got nothing because the claim was full. The next claim
    /// starts there.
    pub unserved_lane: Option<usize>,
}

impl ClaimParams<'_> {
    /// How many first attempts, and how many retries, to read from each of `lanes` lanes.
    pub fn candidates_per_lane(&self, lanes: usize) -> u32 {
        // A claim that continues a round assumes a full set of lanes. Otherwise the last few lanes
        // would each get a larger share than the earlier ones did.
        let lanes = if self.from_lane.is_some() { self.limit as usize } else { lanes };
        (self.max_candidates / u32::try_from(lanes).unwrap_or(u32::MAX).max(1)).max(1)
    }

    /// Chooses among the candidates round-robin, alternating between each lane's first attempts and
    /// its retries. Within a lane, each of the two must be sorted by due time. `running` holds each
    /// lane's count of running deliveries.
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
            } else if self.is_below_tenant_limit(running + *taken) {
                selection.take.push(number);
                bytes += size;
                *taken += 1;
            }
        }
        selection
    }

    /// Whether a tenant that has `running` deliveries running may start another.
    pub fn is_below_tenant_limit(&self, running: u32) -> bool {
        self.tenant_limit.is_none_or(|limit| running < limit)
    }
}

/// The result of a claim.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Claimed {
    /// The deliveries that were claimed.
    pub deliveries: Vec<ClaimedDelivery>,
    /// How many candidates were marked as blocked.
    pub blocked: u32,
    /// Whether more retries had fallen due than this claim examined, so that another should follow
    /// at once.
    pub has_more: bool,
    /// The lane at which the next claim starts, or `None` if the round is complete.
    pub next_lane: Option<String>,
}

/// A delivery that is now running.
#[derive(Debug, Clone)]
pub struct ClaimedDelivery {
    /// Its number.
    pub number: i64,
    /// Its contents.
    pub record: Record,
    /// When it arrived.
    pub received_at: SystemTime,
    /// Its retry counters.
    pub progress: Progress,
    /// Whether a handler's transaction has already committed for it. If so, the worker settles it
    /// without calling the handler.
    pub is_handled: bool,
    /// Whether a delivery that comes after it under the same order key is already done.
    pub is_superseded: bool,
}
