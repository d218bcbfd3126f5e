//! The handler slots and the runtime that a worker's inboxes share.

use std::{
    collections::HashSet,
    io,
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::Duration,
};

use tokio::{
    runtime::{Builder, Handle},
    sync::Semaphore,
};

use crate::ConfigError;

pub(super) const DEFAULT_CONCURRENCY: u32 = 16;
/// More threads than slots, so that handlers which block their threads do not delay another
/// handler's open transaction.
const MIN_THREADS: usize = 2 * DEFAULT_CONCURRENCY as usize;

pub(super) struct HandlerPool {
    pub(super) concurrency: u32,
    /// One permit for each handler that may run at once.
    pub(super) slots: Arc<Semaphore>,
    /// A single permit, so that suspected poison messages run one at a time.
    pub(super) quarantine: Arc<Semaphore>,
    pub(super) runtime: Handle,
    /// The endpoints that are served, or have been reported as unattended.
    pub(super) known_endpoints: Mutex<HashSet<String>>,
}

impl HandlerPool {
    pub(super) fn new(concurrency: u32, runtime: Handle, endpoints: HashSet<String>) -> Self {
        Self {
            concurrency,
            slots: Arc::new(Semaphore::new(concurrency as usize)),
            quarantine: Arc::new(Semaphore::new(1)),
            runtime,
            known_endpoints: Mutex::new(endpoints),
        }
    }
}

/// The process-wide runtime for handlers. It is separate from the application's, so that a handler
/// which blocks its thread delays neither requests nor lease renewals.
///
/// It is never shut down, because connections that handlers open are bound to it.
pub(super) fn default_runtime() -> Result<Handle, ConfigError> {
    static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(start);
    RUNTIME.as_ref().cloned().map_err(|error| {
        ConfigError::Setting(format!("cannot start the handlers' threads: {error}"))
    })
}

fn start() -> io::Result<Handle> {
    let threads = thread::available_parallelism().map_or(1, usize::from).max(MIN_THREADS);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .thread_name("hookward-handler")
        .build()?;
    let handle = runtime.handle().clone();
    // If a handler blocks the thread that was driving timers and I/O, Tokio moves the driver to
    // another thread only when one is woken. An empty task every 100 ms makes sure that one is.
    thread::Builder::new().name("hookward-waker".into()).spawn(move || {
        loop {
            thread::sleep(Duration::from_millis(100));
            runtime.spawn(async {});
        }
    })?;
    Ok(handle)
}
