use std::{fmt, time::Duration};

use crate::BoxError;

/// Why a worker's handler failed. Any error converts with `?`, and is retried.
#[derive(Debug)]
pub struct HandlerError {
    error: BoxError,
    pub(super) retry: Retry,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Retry {
    WithBackoff,
    After(Duration),
    Never,
}

impl HandlerError {
    /// An error that no retry can mend. The delivery is dead at once.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { error: error.into(), retry: Retry::Never }
    }

    /// Tries again after `wait`, as a `Retry-After` header asks, and spends no attempt.
    ///
    /// A wait is at most 24 hours. Once a delivery's waits add up to 24 hours, with each counted as
    /// at least a second, further ones spend attempts like any failure.
    pub fn retry_after(error: impl Into<BoxError>, wait: Duration) -> Self {
        Self { error: error.into(), retry: Retry::After(wait) }
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self { error: error.into(), retry: Retry::WithBackoff }
    }
}

/// Shows the error and its sources.
impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.error.to_string();
        for source in std::iter::successors(self.error.source(), |error| error.source()) {
            // Many errors already quote their source.
            if !text.contains(&source.to_string()) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&text)
    }
}
