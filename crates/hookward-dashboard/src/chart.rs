//! The geometry of an endpoint's chart, which is 100 units high.

use std::time::{SystemTime, UNIX_EPOCH};

use hookward::inbox::HourlyActivity;

pub(crate) struct Chart {
    pub(crate) bars: Vec<Bar>,
    pub(crate) peak: u64,
    pub(crate) arrivals: u64,
    pub(crate) failures: u64,
}

pub(crate) struct Bar {
    /// The hour of the day, in UTC.
    pub(crate) hour: u64,
    pub(crate) activity: HourlyActivity,
    pub(crate) arrivals_height: u64,
    pub(crate) failures_height: u64,
}

impl Chart {
    pub(crate) fn new(hours: &[HourlyActivity; 24]) -> Self {
        let peak = hours.iter().map(|hour| hour.arrivals.max(hour.failures)).max().unwrap_or(0);
        // A non-zero count is at least 3 units high, so that one failure among thousands of
        // arrivals is visible.
        let height = |count: u64| (count * 100 / peak.max(1)).max(count.min(1) * 3);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 3600;
        let bar = |(hour, &activity): (u64, &HourlyActivity)| Bar {
            hour: hour % 24,
            activity,
            arrivals_height: height(activity.arrivals),
            failures_height: height(activity.failures),
        };
        Self {
            bars: (now + 1..).zip(hours).map(bar).collect(),
            peak,
            arrivals: hours.iter().map(|hour| hour.arrivals).sum(),
            failures: hours.iter().map(|hour| hour.failures).sum(),
        }
    }
}
