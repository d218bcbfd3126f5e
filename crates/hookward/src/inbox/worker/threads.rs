//! The runtime that handlers run on, so that one which blocks its thread delays neither a delivery
//! nor the renewal of a lease.

use std::{io, sync::LazyLock, thread, time::Duration};

use tokio::runtime::{Builder, Handle};

use crate::ConfigError;

/// With more threads than slots, a handler that blocks does not delay another's open transaction.
const LEAST_THREADS: usize = 2 * super::DEFAULT_CONCURRENCY as usize;

/// It is never shut down, because connections that handlers open belong to it.
pub(super) fn shared() -> Result<Handle, ConfigError> {
    static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(start);
    RUNTIME.as_ref().cloned().map_err(|error| {
        ConfigError::Setting(format!("cannot start the handlers' threads: {error}"))
    })
}

fn start() -> io::Result<Handle> {
    let threads = thread::available_parallelism().map_or(1, usize::from).max(LEAST_THREADS);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .thread_name("hookward-handler")
        .build()?;
    let handle = runtime.handle().clone();
    // If the thread that drives timers and I/O takes a handler that blocks, Tokio hands that duty on
    // only when another thread is woken.
    thread::Builder::new().name("hookward-waker".into()).spawn(move || {
        loop {
            thread::sleep(Duration::from_millis(100));
            runtime.spawn(async {});
        }
    })?;
    Ok(handle)
}
