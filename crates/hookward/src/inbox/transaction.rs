use std::{fmt, ops::Deref};

use tokio::sync::oneshot;

use super::{
    InboxStore,
    driver::{BeginParams, Revocation},
};
use crate::BoxError;

/// A database transaction that also records the delivery as handled, so that the handler's writes
/// happen exactly once. See [`Worker::transactional`](super::Worker::transactional).
///
/// It has no `commit` method: the worker commits it if the handler succeeds, and rolls it back
/// otherwise.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// async fn handle(
///     delivery: Delivery,
///     mut transaction: Transaction<MemoryInboxStore>,
/// ) -> Result<(), HandlerError> {
///     let attempt = delivery.attempt().unwrap().number;
///     // On this test store the connection is a `Vec`. On a real one, it is a sqlx connection.
///     transaction.connection().await?.push(format!("attempt {attempt}"));
///     if attempt == 1 { Err("the first attempt fails".into()) } else { Ok(()) }
/// }
///
/// sender.request("{}").deliver(&inbox, None).await;
/// drain(Worker::transactional(inbox, handle)).await;
/// assert_eq!(store.committed(), ["attempt 2"]);
/// # Ok(()) }
/// ```
pub struct Transaction<S: InboxStore> {
    store: S,
    params: BeginParams,
    open: Option<S::Transaction>,
    opened: Option<oneshot::Sender<Revocation>>,
    returned: Option<oneshot::Sender<S::Transaction>>,
}

/// The worker's side of a [`Transaction`]. If the handler never begins it, both channels close
/// without a message.
pub(super) struct TransactionChannels<S: InboxStore> {
    /// Receives the store's [`Revocation`] when the transaction begins.
    pub(super) opened: oneshot::Receiver<Revocation>,
    /// Receives the open transaction when the handler drops it.
    pub(super) returned: oneshot::Receiver<S::Transaction>,
}

impl<S: InboxStore> Transaction<S> {
    pub(super) fn new(store: S, params: BeginParams) -> (Self, TransactionChannels<S>) {
        let ((on_open, opened), (on_return, returned)) = (oneshot::channel(), oneshot::channel());
        let transaction =
            Self { store, params, open: None, opened: Some(on_open), returned: Some(on_return) };
        (transaction, TransactionChannels { opened, returned })
    }

    /// The connection to write through. The first call begins the transaction, so do slow work
    /// before it: on SQLite, a handler that keeps its transaction open for 2 s is cancelled.
    pub async fn connection(&mut self) -> Result<&mut <S::Transaction as Deref>::Target, BoxError> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.store.begin(&self.params).await?,
        };
        if let Some(opened) = self.opened.take() {
            let _ = opened.send(self.store.revoked(&open));
        }
        Ok(self.open.insert(open))
    }
}

impl<S: InboxStore> Drop for Transaction<S> {
    fn drop(&mut self) {
        if let (Some(returned), Some(open)) = (self.returned.take(), self.open.take()) {
            let _ = returned.send(open);
        }
    }
}

impl<S: InboxStore> fmt::Debug for Transaction<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("open", &self.open.is_some()).finish_non_exhaustive()
    }
}
