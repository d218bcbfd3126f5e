use std::time::SystemTime;

/// A worker's attempt at a delivery. See [`Delivery::attempt`](crate::Delivery::attempt).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The number of this attempt, starting at 1.
    pub number: u32,
    /// Whether this is the last attempt, so that a failure makes the delivery a dead letter.
    pub is_last: bool,
    /// When the inbox stored the delivery.
    pub received_at: SystemTime,
    pub(crate) is_superseded: bool,
}
