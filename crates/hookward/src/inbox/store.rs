use std::{fmt, ops::DerefMut, str::FromStr, time::Duration};

use super::{InboxAdmin, Record};
use crate::{
    BoxError,
    dedupe::{Key, Token},
};

/// Where deliveries are kept. Each method is one atomic, durable step, timed by the store's clock.
///
/// The store applies changes; the [`Worker`](super::Worker) decides them.
/// `testing::check_inbox_store` checks an implementation.
pub trait InboxStore: InboxAdmin + Clone + 'static {
    /// An open transaction, which rolls back when dropped. It dereferences to what a handler
    /// writes through.
    type Transaction: DerefMut + Send + 'static;

    /// Adds deliveries as pending. A key that is already there adds nothing, but if its delivery
    /// is dead, that becomes pending with no attempts. No key appears twice in `rows`.
    ///
    /// The adding and the reviving may be two steps, since a call that fails is made again.
    fn insert(
        &self,
        endpoint: &str,
        rows: &[(Option<Key>, Record)],
    ) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Takes up to `limit` of the pending deliveries that have been due longest. Each becomes
    /// running under `token`, with one more attempt.
    fn claim(
        &self,
        endpoint: &str,
        token: Token,
        lease: Duration,
        limit: u32,
    ) -> impl Future<Output = Result<Vec<(Attempt, Record)>, BoxError>> + Send;

    /// Finds up to `limit` running deliveries whose lease has run out. It changes nothing.
    fn expired(
        &self,
        endpoint: &str,
        limit: u32,
    ) -> impl Future<Output = Result<Vec<Attempt>, BoxError>> + Send;

    /// Applies each change whose delivery is still running under its token, and returns their numbers.
    fn apply(&self, changes: &[Change]) -> impl Future<Output = Result<Vec<i64>, BoxError>> + Send;

    /// Opens a transaction for a handler. Enough connections must stay free for the other methods.
    fn begin(&self) -> impl Future<Output = Result<Self::Transaction, BoxError>> + Send;

    /// Commits the transaction together with `change`, or rolls it back and returns `false` if
    /// the token is lost.
    fn commit(
        &self,
        transaction: Self::Transaction,
        change: &Change,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Deletes up to `limit` deliveries that were done at least `age` ago, and returns how many.
    fn prune(
        &self,
        endpoint: &str,
        age: Duration,
        limit: u32,
    ) -> impl Future<Output = Result<u64, BoxError>> + Send;

    /// Calls `wake` soon after any process adds a delivery, for as long as it is polled.
    /// It serves speed only: workers also poll.
    fn watch(
        &self,
        endpoint: &str,
        wake: impl Fn() + Send,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// One claim on one delivery.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attempt {
    /// The delivery's number in the store.
    pub number: i64,
    /// The token that it was claimed with.
    pub token: Token,
    /// The delivery's attempts, this one included.
    pub attempts: u32,
}

/// What becomes of a running delivery.
#[derive(Debug, Clone)]
pub struct Change {
    /// The attempt that must still hold it.
    pub attempt: Attempt,
    /// Its next state. `Running` renews the lease.
    pub state: State,
    /// How long until it is due, or until its lease ends.
    pub delay: Duration,
    /// Its new last error. `None` keeps the old one.
    pub error: Option<String>,
    /// Whether the attempt is taken off its count.
    pub refund: bool,
}

impl Change {
    pub(crate) fn new(attempt: Attempt, state: State) -> Self {
        Self { attempt, state, delay: Duration::ZERO, error: None, refund: false }
    }
}

/// Where a stored delivery stands. It displays and parses as its lower-case name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Waiting for its first or next attempt.
    Pending,
    /// A worker has it.
    Running,
    /// Handled, and kept to recognise repeats.
    Done,
    /// Given up on, and kept until an operator retries or deletes it.
    Dead,
}

impl State {
    /// Its lower-case name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = BoxError;

    fn from_str(name: &str) -> Result<Self, BoxError> {
        let states = [Self::Pending, Self::Running, Self::Done, Self::Dead];
        let state = states.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(name));
        state.ok_or_else(|| "the states are pending, running, done and dead".into())
    }
}
