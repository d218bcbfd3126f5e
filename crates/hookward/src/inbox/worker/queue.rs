//! Claimed jobs that are waiting for a handler slot.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::{job::Job, leases::LeaseHandle, outcome::Held};

/// How long a job may wait for a slot before it is released for other workers.
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Queue(VecDeque<(Job, Instant)>);

impl Queue {
    pub(super) fn len(&self) -> u32 {
        self.0.len().try_into().unwrap_or(u32::MAX)
    }

    /// Queues one job for each delivery. For a batched handler, it queues one job for each suspect,
    /// and one for all the other deliveries.
    pub(super) fn add(&mut self, deliveries: Vec<Held>, lease: &LeaseHandle, is_batched: bool) {
        let (singles, batch): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|held| !is_batched || held.is_suspect());
        let jobs = singles.into_iter().map(|held| vec![held]).chain([batch]);
        for deliveries in jobs.filter(|deliveries| !deliveries.is_empty()) {
            self.0.push_back((Job { deliveries, lease: lease.clone(), reruns: 0 }, Instant::now()));
        }
    }

    pub(super) fn rerun(&mut self, job: Job) {
        self.0.push_front((Job { reruns: job.reruns + 1, ..job }, Instant::now()));
    }

    pub(super) fn has_next(&self, with_suspects: bool) -> bool {
        self.position(with_suspects).is_some()
    }

    pub(super) fn next(&mut self, with_suspects: bool) -> Option<Job> {
        self.0.remove(self.position(with_suspects)?).map(|(job, _)| job)
    }

    /// Removes the jobs that have waited too long. Reruns are exempt: if the halves of a failed
    /// batch were released, they would be claimed as one batch again, and the failing delivery
    /// would never be isolated.
    pub(super) fn take_overdue(&mut self) -> Vec<Held> {
        self.take(|(job, since)| job.reruns == 0 && since.elapsed() >= MAX_WAIT)
    }

    pub(super) fn take_all(&mut self) -> Vec<Held> {
        self.take(|_| true)
    }

    fn take(&mut self, is_taken: impl Fn(&(Job, Instant)) -> bool) -> Vec<Held> {
        let taken: VecDeque<_>;
        (taken, self.0) = self.0.drain(..).partition(is_taken);
        taken.into_iter().flat_map(|(job, _)| job.deliveries).collect()
    }

    fn position(&self, with_suspects: bool) -> Option<usize> {
        self.0.iter().position(|(job, _)| with_suspects || job.suspect().is_none())
    }
}
