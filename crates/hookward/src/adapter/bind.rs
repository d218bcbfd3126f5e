use crate::{
    Receiver,
    inbox::{Inbox, InboxStore},
};

/// Ties `inbox` to `receiver`'s provider. Call it when building a route that stores deliveries.
///
/// # Panics
/// If the inbox is already tied to another provider, whose ids could collide with these.
#[track_caller]
pub fn bind_inbox<S: InboxStore>(receiver: &Receiver, inbox: &Inbox<S>) {
    #[expect(clippy::panic, reason = "routers report an invalid route by panicking at start-up")]
    if let Err(error) = inbox.reserve_for(receiver.provider().name()) {
        panic!("{error}");
    }
}
