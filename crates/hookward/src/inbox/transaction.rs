use std::{fmt, ops::Deref};

use tokio::sync::oneshot;

use super::{
    InboxStore,
    driver::{BeginParams, Revocation},
};
use crate::BoxError;

/// The transaction in which a delivery is completed.
/// See [`Worker::transactional`](super::Worker::transactional).
///
/// It has no `commit`: the worker commits it if the handler succeeds, and rolls it back otherwise.
pub struct Transaction<S: InboxStore> {
    store: S,
    params: BeginParams,
    open: Option<S::Transaction>,
    opened: Option<oneshot::Sender<Revocation>>,
    returned: Option<oneshot::Sender<S::Transaction>>,
}

/// The worker's end of a [`Transaction`]. Both channels close unused if it is never begun.
pub(super) struct Loan<S: InboxStore> {
    pub(super) opened: oneshot::Receiver<Revocation>,
    /// Gets the open transaction when the handler lets go of it.
    pub(super) returned: oneshot::Receiver<S::Transaction>,
}

impl<S: InboxStore> Transaction<S> {
    pub(super) fn new(store: S, params: BeginParams) -> (Self, Loan<S>) {
        let ((on_open, opened), (on_return, returned)) = (oneshot::channel(), oneshot::channel());
        let transaction =
            Self { store, params, open: None, opened: Some(on_open), returned: Some(on_return) };
        (transaction, Loan { opened, returned })
    }

    /// The connection to write through. The first call begins the transaction, so do slow work
    /// before it: on SQLite, a handler that keeps it open for 2 s is cancelled.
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
