//! One inbox that a worker serves, with its handler and settings.

use std::{pin::Pin, sync::Arc, time::Duration};

use super::{dead_letter::DeadLetter, health::Heartbeat};
use crate::{
    Delivery,
    inbox::{HandlerError, Inbox, InboxStore, Transaction, driver::StoreError},
    telemetry::LogLimit,
};

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Handling = Boxed<Result<(), HandlerError>>;

/// Parses the deliveries, and calls the user's handler.
pub(super) type Handler<S> =
    Box<dyn Fn(&[Delivery], Transaction<S>) -> Result<Handling, HandlerError> + Send + Sync>;
pub(super) type OnDeadLetter = Arc<dyn Fn(DeadLetter) -> Boxed<()> + Send + Sync>;

pub(super) struct Source<S: InboxStore> {
    pub(super) inbox: Inbox<S>,
    pub(super) handler: Handler<S>,
    pub(super) on_dead_letter: Option<OnDeadLetter>,
    /// `None` for a handler that takes one event.
    pub(super) batch_size: Option<u32>,
    pub(super) tenant_limit: Option<u32>,
    pub(super) timeout: Duration,
    pub(super) max_attempts: u32,
    pub(super) first_delay: Duration,
    pub(super) longest_delay: Duration,
    /// Set by `testing::drain`, to make every retry due at once.
    pub(super) skips_delays: bool,
    pub(super) lease: Duration,
    pub(super) grace: Duration,
    pub(super) retention: Duration,
    pub(super) body_retention: Option<Duration>,
    pub(super) heartbeat: Heartbeat,
    log_limit: LogLimit,
}

impl<S: InboxStore> Source<S> {
    pub(super) fn new(inbox: Inbox<S>, handler: Handler<S>, batch_size: Option<u32>) -> Self {
        Self {
            inbox,
            handler,
            on_dead_letter: None,
            batch_size,
            tenant_limit: None,
            timeout: Duration::from_mins(5),
            max_attempts: 36,
            first_delay: Duration::from_secs(1),
            longest_delay: Duration::from_mins(40),
            skips_delays: false,
            lease: Duration::from_secs(20),
            grace: Duration::from_secs(25),
            retention: crate::dedupe::RETENTION,
            body_retention: None,
            heartbeat: Heartbeat::default(),
            log_limit: LogLimit::new(),
        }
    }

    pub(super) fn store(&self) -> &S {
        &self.inbox.shared.store
    }

    pub(super) fn endpoint(&self) -> &str {
        &self.inbox.shared.endpoint
    }

    /// Logs a store error, with a rate limit.
    pub(super) fn warn(&self, action: &str, error: &StoreError) {
        if let Some(suppressed) = self.log_limit.admit() {
            let (endpoint, error) = (self.endpoint(), error.to_string());
            tracing::warn!(
                endpoint,
                error,
                suppressed,
                "the worker cannot {action}; check the database"
            );
        }
    }
}
