use crate::Delivery;

/// A delivery that a worker gave up on. See [`Worker::on_dead_letter`](super::Worker::on_dead_letter).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Its number in the store, for [`InboxAdmin::retry`](crate::inbox::InboxAdmin::retry).
    pub number: i64,
    /// The inbox's name.
    pub endpoint: String,
    /// The delivery.
    pub delivery: Delivery,
    /// The last attempt's error.
    pub error: String,
}
