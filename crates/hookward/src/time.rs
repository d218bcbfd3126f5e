use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::VerifyError;

/// How a provider writes its timestamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TimeFormat {
    /// Whole seconds since 1970.
    Seconds,
    /// Whole milliseconds since 1970.
    Milliseconds,
    /// A date and time with an offset, such as `2026-10-09T12:00:03Z`.
    Rfc3339,
    /// Not known. The timestamp is signed as sent, and never compared with the clock.
    Unchecked,
}

impl TimeFormat {
    pub(crate) fn check(
        self,
        text: &str,
        now: SystemTime,
        max_age: Duration,
        max_lead: Duration,
    ) -> Result<(), VerifyError> {
        if self == Self::Unchecked {
            return Ok(());
        }
        let sent = self.since_1970(text).ok_or(VerifyError::MalformedTimestamp)?.as_secs();
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let skew = Duration::from_secs(sent.abs_diff(now));
        if skew <= if sent < now { max_age } else { max_lead } {
            Ok(())
        } else if sent < now {
            Err(VerifyError::Stale(skew))
        } else if self == Self::Seconds && (100..10_000).contains(&(sent / now.max(1))) {
            Err(VerifyError::Milliseconds)
        } else {
            Err(VerifyError::Early(skew))
        }
    }

    pub(crate) fn since_1970(self, text: &str) -> Option<Duration> {
        match self {
            Self::Seconds | Self::Unchecked => text.parse().ok().map(Duration::from_secs),
            Self::Milliseconds => text.parse().ok().map(Duration::from_millis),
            Self::Rfc3339 => text.parse::<jiff::Timestamp>().ok()?.as_duration().try_into().ok(),
        }
    }
}
