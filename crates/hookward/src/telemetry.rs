//! Rate-limited logging, and metrics.
//!
//! No metric's label takes its value from a request.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

const LINES_PER_WINDOW: u64 = 20;
const WINDOW: Duration = Duration::from_secs(10);

/// Rate-limits one kind of log line.
#[derive(Default)]
pub(crate) struct LogLimit(Mutex<Window>);

#[derive(Default)]
struct Window {
    start: Option<Instant>,
    lines: u64,
    suppressed: u64,
}

impl LogLimit {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Window { start: None, lines: 0, suppressed: 0 }))
    }

    /// Whether a line may be written now, and if so how many were suppressed since the last.
    pub(crate) fn admit(&self) -> Option<u64> {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if window.start.is_none_or(|start| start.elapsed() >= WINDOW) {
            window.start = Some(Instant::now());
            window.lines = 0;
        }
        if window.lines == LINES_PER_WINDOW {
            window.suppressed += 1;
            return None;
        }
        window.lines += 1;
        Some(std::mem::take(&mut window.suppressed))
    }
}

/// Records a metric, or compiles to nothing without the `metrics` feature.
macro_rules! metric {
    ($kind:ident, $name:literal $(, $label:literal => $value:expr)*; $method:ident($amount:expr)) => {
        #[cfg(feature = "metrics")]
        metrics::$kind!($name $(, $label => $value.to_owned())*).$method($amount);
    };
}
pub(crate) use metric;
