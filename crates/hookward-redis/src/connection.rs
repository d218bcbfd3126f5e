//! A connection that is replaced after a call on it fails or times out.

use std::sync::{Mutex, MutexGuard, PoisonError};

use hookward::BoxError;
use redis::{Cmd, RedisResult, aio::ConnectionLike};
use tokio::runtime::Handle;

type Reconnect<C> = Box<dyn Fn() -> RedisResult<C> + Send + Sync>;
/// Builds the command that reverses another command.
type Undo<'a> = &'a (dyn Fn() -> Cmd + Sync);

pub(crate) struct Reconnecting<C> {
    current: Mutex<Current<C>>,
    reconnect: Option<Reconnect<C>>,
}

struct Current<C> {
    connection: C,
    /// Counts reconnections, so that a late failure on an old connection is not blamed on the new
    /// one.
    generation: u64,
    has_failed: bool,
}

/// A call in flight. Failure is recorded in `Drop`, so that it is also seen when the caller's
/// timeout cancels the future.
struct Call<'a, C: ConnectionLike + Clone + Send + 'static> {
    owner: &'a Reconnecting<C>,
    connection: C,
    generation: u64,
    succeeded: bool,
    undo: Option<Undo<'a>>,
}

impl<C> Reconnecting<C> {
    pub(crate) fn new(connection: C, reconnect: Option<Reconnect<C>>) -> Self {
        let current = Current { connection, generation: 0, has_failed: false };
        Self { current: Mutex::new(current), reconnect }
    }

    fn lock(&self) -> MutexGuard<'_, Current<C>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C: ConnectionLike + Clone + Send + 'static> Reconnecting<C> {
    /// Runs an idempotent command. If it times out or is cancelled, `undo` is sent after it.
    pub(crate) async fn run(&self, command: &Cmd, undo: Option<Undo<'_>>) -> Result<u8, BoxError> {
        // A dead or demoted server is only detected on use, so retry once on a new connection.
        match self.run_once(command, undo).await {
            Err(error) if !error.is_timeout() => Ok(self.run_once(command, undo).await?),
            result => Ok(result?),
        }
    }

    async fn run_once(&self, command: &Cmd, undo: Option<Undo<'_>>) -> RedisResult<u8> {
        let (connection, generation) = self.connection()?;
        let mut call = Call { owner: self, connection, generation, succeeded: false, undo };
        let result = command.query_async(&mut call.connection).await;
        call.succeeded = result.is_ok();
        call.undo = undo.filter(|_| result.as_ref().is_err_and(|error| error.is_timeout()));
        result
    }

    fn connection(&self) -> RedisResult<(C, u64)> {
        let mut current = self.lock();
        if let (true, Some(reconnect)) = (current.has_failed, &self.reconnect) {
            let generation = current.generation + 1;
            *current = Current { connection: reconnect()?, generation, has_failed: false };
        }
        Ok((current.connection.clone(), current.generation))
    }
}

impl<C: ConnectionLike + Clone + Send + 'static> Drop for Call<'_, C> {
    fn drop(&mut self) {
        if self.succeeded {
            return;
        }
        let mut current = self.owner.lock();
        current.has_failed |= current.generation == self.generation;
        // The server may still run the command. The undo goes on the same connection, which is the
        // only way to make sure that it runs afterwards.
        if let (Some(undo), Ok(runtime)) = (self.undo, Handle::try_current()) {
            let (undo, mut connection) = (undo(), self.connection.clone());
            runtime.spawn(async move { undo.exec_async(&mut connection).await });
        }
    }
}
