//! Jobs that are claimed and wait for a handler slot.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::{job::Job, leases::Fence, outcome::Held};

/// How long a job waits for a slot before it is put back for other workers.
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Queue(VecDeque<(Job, Instant)>);

impl Queue {
    pub(super) fn len(&self) -> u32 {
        self.0.len().try_into().unwrap_or(u32::MAX)
    }

    /// Makes one job of each delivery or, for a batched handler, one of all but the suspects.
    pub(super) fn add(&mut self, deliveries: Vec<Held>, fence: &Fence, is_batched: bool) {
        let (alone, batch): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|held| !is_batched || held.is_suspect());
        let jobs = alone.into_iter().map(|held| vec![held]).chain([batch]);
        for deliveries in jobs.filter(|deliveries| !deliveries.is_empty()) {
            self.0.push_back((Job { deliveries, fence: fence.clone(), reruns: 0 }, Instant::now()));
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

    /// Reruns stay: put back, a failing batch would form again, and its guilty delivery never be found.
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
