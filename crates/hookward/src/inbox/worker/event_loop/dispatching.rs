//! Starts queued jobs as handler slots become free, and turns their results into outcomes.

use tokio::task;

use super::{Event, EventLoop, Slot};
use crate::inbox::{
    InboxStore,
    worker::{
        job::{Job, JobResult},
        outcome::{Held, Outcome},
    },
};

/// Bisecting the largest batch takes 10 reruns. The rest are for commit conflicts.
const MAX_RERUNS: u32 = 20;

impl<S: InboxStore> EventLoop<S> {
    /// Takes a free slot. If there is none, it spawns a task that waits for one. The semaphore is
    /// fair, so a busy inbox cannot starve the worker's other inboxes.
    pub(super) fn take_slot(&mut self) -> Option<Slot> {
        let slot = self.slot.take().or_else(|| self.pool.slots.clone().try_acquire_owned().ok());
        if slot.is_none() && !self.busy.slot {
            self.busy.slot = true;
            let freed = self.pool.slots.clone().acquire_owned();
            self.tasks.spawn(async { Event::SlotAcquired(freed.await.ok()) });
        }
        slot
    }

    pub(super) fn start_jobs(&mut self) {
        let mut quarantine = self.pool.quarantine.clone().try_acquire_owned().ok();
        while self.queue.has_next(quarantine.is_some())
            && let Some(slot) = self.take_slot()
            && let Some(job) = self.queue.next(quarantine.is_some())
        {
            if let Some(suspect) = job.suspect() {
                self.quarantined = quarantine.take().map(|permit| (suspect.number, permit));
            }
            let running = job.clone().run(self.source.clone(), slot);
            let task = async { Event::JobFinished(running.await) };
            self.running.insert(self.tasks.spawn_on(task, &self.pool.runtime).id(), job);
        }
    }

    pub(super) fn on_job_finished(&mut self, id: task::Id, result: JobResult) {
        let (Some(mut job), source) = (self.running.remove(&id), self.source.clone()) else {
            return;
        };
        let failure = match result {
            JobResult::Succeeded => return self.record_all(job, |held| source.succeeded(held)),
            JobResult::Stopped => return self.record_all(job, Held::released),
            JobResult::Conflict if job.reruns < MAX_RERUNS => {
                self.quarantined.take_if(|_| job.suspect().is_some());
                return self.queue.rerun(job);
            }
            JobResult::Conflict => {
                "the handler's transaction keeps conflicting with other transactions".into()
            }
            JobResult::Failed(failure) => failure,
        };
        // A failed batch is bisected, until the delivery at fault is alone.
        if job.deliveries.len() > 1 {
            let deliveries = job.deliveries.split_off(job.deliveries.len() / 2);
            self.queue.rerun(Job { deliveries, lease: job.lease.clone(), reruns: job.reruns });
            self.queue.rerun(job);
        } else {
            self.record_all(job, |held| source.failed(held, &failure));
        }
    }

    fn record_all(&mut self, job: Job, outcome: impl Fn(Held) -> Outcome) {
        job.deliveries.into_iter().for_each(|held| self.record(outcome(held)));
    }
}
