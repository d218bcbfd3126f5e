use crate::{
    Receiver,
    inbox::{Inbox, InboxStore},
};

/// Call it once where `receiver` is mounted to store its deliveries in `inbox`.
///
/// # Panics
/// If the inbox is already mounted for another provider.
#[track_caller]
pub fn mount<S: InboxStore>(receiver: &Receiver, inbox: &Inbox<S>) {
    #[expect(clippy::panic, reason = "a router refuses a wrong route this way, at start-up")]
    if let Err(error) = inbox.reserve_for(receiver.provider().name()) {
        panic!("{error}");
    }
}
