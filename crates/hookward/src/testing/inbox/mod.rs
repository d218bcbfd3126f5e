//! Test support for the inbox: an in-memory store, a way to run a worker to completion, and the
//! conformance suite for stores.

mod faults;
mod memory;
mod suite;

pub use faults::{StoreFault, StoreStep};
pub use memory::{MemoryInboxStore, MemoryTransaction};
pub use suite::check_inbox_store;

use super::Draft;
use crate::{
    Head,
    inbox::{Entry, Filter, Inbox, InboxStore, Worker},
    verifier::{Keys, Rules},
};

impl Draft<'_> {
    /// Signs the request, verifies it as a receiver would, and stores it in `inbox` under `tenant`.
    ///
    /// # Panics
    /// If it does not verify, or the store fails.
    pub async fn deliver(self, inbox: &Inbox<impl InboxStore>, tenant: Option<&str>) {
        let sender = self.credentials;
        let signed = self.sign();
        let deliveries = {
            let rules =
                Rules::new(sender.provider.clone()).expect("the sender checked its provider");
            let mut keys = Keys::default();
            keys.add(&rules.provider, tenant, 0, &sender.verifying)
                .expect("a receiver takes the secret");
            let head = Head::new("", signed.query.as_deref(), &signed.headers);
            let screened = rules.screen(&head).expect("the request is fresh");
            let (request, _) = rules
                .verify(&keys, &head, &screened, signed.body.clone())
                .expect("the request verifies");
            rules.events(&head, &screened, request).expect("the batch is within the limit")
        };
        inbox.enqueue_all(&deliveries).await.expect("the store takes the delivery");
    }
}

/// Runs `worker` on the current runtime until it is idle, skipping all retry delays. Returns every
/// delivery in its inboxes, inbox by inbox and oldest first.
///
/// ```
/// use hookward::inbox::{HandlerError, Inbox, State, Worker};
/// use hookward::testing::{MemoryInboxStore, Sender, doquill, drain};
/// use hookward::{Provider, WebhookEvent};
///
/// async fn on_render(_: WebhookEvent) -> Result<(), HandlerError> {
///     Err("the printer is on fire".into())
/// }
///
/// # #[tokio::main] async fn main() {
/// let inbox = Inbox::new(MemoryInboxStore::new(), "renders");
/// Sender::random(Provider::doquill()).request(doquill::render_succeeded()).deliver(&inbox, Some("acme")).await;
/// let entries = drain(Worker::new(inbox, on_render)).await;
/// assert_eq!((entries[0].state, entries[0].attempts), (State::Dead, 36));
/// # }
/// ```
///
/// # Panics
/// If the store fails.
pub async fn drain<S: InboxStore>(worker: Worker<S>) -> Vec<Entry> {
    let (inboxes, worker) = worker.without_delays();
    worker
        .runtime(tokio::runtime::Handle::current())
        .run_until_idle()
        .await
        .expect("the store works");
    let mut entries = Vec::new();
    for (store, endpoint) in inboxes {
        let filter = Filter { endpoint: Some(endpoint), limit: u32::MAX, ..Filter::default() };
        entries
            .extend(store.admin().list(&filter).await.expect("the store works").into_iter().rev());
    }
    entries
}
