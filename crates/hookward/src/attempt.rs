use std::time::SystemTime;

/// A worker's attempt at a delivery. See [`Delivery::attempt`](crate::Delivery::attempt).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// Which attempt it is, from 1.
    pub number: u32,
    /// Whether a failure now makes the delivery a dead letter.
    pub is_last: bool,
    /// When the inbox stored the delivery.
    pub received_at: SystemTime,
    pub(crate) is_superseded: bool,
}
