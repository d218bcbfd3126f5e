use std::{fmt, ops::Deref};

use tokio::sync::oneshot;

use super::InboxStore;
use crate::BoxError;

/// The transaction in which a delivery is completed.
/// See [`Worker::transactional`](super::Worker::transactional).
///
/// It has no `commit`: the worker commits it if the handler succeeds, and rolls it back otherwise.
pub struct Transaction<S: InboxStore> {
    store: S,
    open: Option<S::Transaction>,
    worker: Option<oneshot::Sender<Option<S::Transaction>>>,
}

impl<S: InboxStore> Transaction<S> {
    /// The receiver gets the open transaction, if any, when the handler lets go of this value.
    pub(super) fn new(store: S) -> (Self, oneshot::Receiver<Option<S::Transaction>>) {
        let (worker, returned) = oneshot::channel();
        (Self { store, open: None, worker: Some(worker) }, returned)
    }

    /// The connection to write through. The first call begins the transaction, so do slow work
    /// before it: on SQLite, no delivery can be stored while a transaction is open.
    pub async fn connection(&mut self) -> Result<&mut <S::Transaction as Deref>::Target, BoxError> {
        let open = match self.open.take() {
            Some(open) => open,
            None => self.store.begin().await?,
        };
        Ok(self.open.insert(open))
    }
}

impl<S: InboxStore> Drop for Transaction<S> {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take() {
            let _ = worker.send(self.open.take());
        }
    }
}

impl<S: InboxStore> fmt::Debug for Transaction<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("open", &self.open.is_some()).finish_non_exhaustive()
    }
}
