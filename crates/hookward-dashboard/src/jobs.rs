//! Runs bulk actions as background tasks, so that a long one outlives the request that started it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use hookward::inbox::{Action, BulkAction, BulkProgress, InboxAdmin};

use crate::words;

const MAX_JOBS: usize = 64;
/// How long the request waits for its job, so that a quick one is shown as finished on the next
/// page.
const WAIT_FOR_JOB: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Jobs(Mutex<VecDeque<(String, Arc<Mutex<Job>>)>>);

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) action: Action,
    pub(crate) total: u64,
    pub(crate) progress: BulkProgress,
    pub(crate) is_finished: bool,
    pub(crate) error: Option<String>,
}

impl Jobs {
    /// Returns the job's id.
    pub(crate) async fn start(
        &self,
        admin: Arc<dyn InboxAdmin>,
        action: Action,
        bulk: BulkAction,
    ) -> String {
        let job = Job {
            action,
            total: bulk.total(),
            progress: BulkProgress::default(),
            is_finished: false,
            error: None,
        };
        let (id, job) = (format!("{:x}", fastrand::u64(..)), Arc::new(Mutex::new(job)));
        {
            let mut jobs = lock(&self.0);
            jobs.push_front((id.clone(), job.clone()));
            jobs.truncate(MAX_JOBS);
        }
        let running = tokio::spawn(async move {
            let result = bulk.run(&*admin, |progress| lock(&job).progress = progress).await;
            let mut job = lock(&job);
            (job.is_finished, job.error) = (true, result.err().map(|error| error.to_string()));
            let (action, count) = (words::verb(&action).to_lowercase(), job.progress.changed);
            tracing::info!(action, count, error = job.error, "the dashboard changed the inbox");
        });
        let _ = tokio::time::timeout(WAIT_FOR_JOB, running).await;
        id
    }

    pub(crate) fn get(&self, id: &str) -> Option<Job> {
        lock(&self.0).iter().find(|(known, _)| known == id).map(|(_, job)| lock(job).clone())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
