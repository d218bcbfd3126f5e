use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::VerifyError;

/// The format of a timestamp in a request.
///
/// ```
/// use hookward::provider::{Field, Provider, TimeFormat};
/// use hookward::{Verifier, VerifyError, testing::Sender};
///
/// let sender = Sender::random(Provider::davi());
/// let davi = Provider::davi().timestamp(Field::body("timestamp"), TimeFormat::Rfc3339);
/// let verifier = Verifier::new(davi, [sender.secret()])?;
///
/// let old = sender.request(r#"{"timestamp":"2020-01-01T00:00:00Z"}"#).sign();
/// assert!(matches!(verifier.verify(&old.headers, old.body), Err(VerifyError::Stale(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    /// An unknown format. The timestamp is part of the signed content, but is never compared with
    /// the clock.
    Unchecked,
}

impl TimeFormat {
    /// Accepts a timestamp from `max_age` before `now` to `max_lead` after it.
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
