//! A connection that is replaced after a call on it fails or goes unanswered.

use std::sync::{Mutex, MutexGuard, PoisonError};

use hookward::BoxError;
use redis::{Cmd, RedisResult, aio::ConnectionLike};
use tokio::runtime::Handle;

type Reconnect<C> = Box<dyn Fn() -> RedisResult<C> + Send + Sync>;
/// Makes the command that takes back another.
type Undo<'a> = &'a (dyn Fn() -> Cmd + Sync);

pub(crate) struct Link<C> {
    current: Mutex<Current<C>>,
    reconnect: Option<Reconnect<C>>,
}

struct Current<C> {
    connection: C,
    /// Keeps a late failure on an old connection from condemning its replacement.
    generation: u64,
    has_failed: bool,
}

/// One call. Its failure is recorded on drop, because the caller's timeout may cancel it.
struct Call<'a, C: ConnectionLike + Clone + Send + 'static> {
    link: &'a Link<C>,
    connection: C,
    generation: u64,
    succeeded: bool,
    undo: Option<Undo<'a>>,
}

impl<C> Link<C> {
    pub(crate) fn new(connection: C, reconnect: Option<Reconnect<C>>) -> Self {
        let current = Current { connection, generation: 0, has_failed: false };
        Self { current: Mutex::new(current), reconnect }
    }

    fn lock(&self) -> MutexGuard<'_, Current<C>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C: ConnectionLike + Clone + Send + 'static> Link<C> {
    /// Runs a command that is safe to run twice. If it goes unanswered, `undo` is sent after it.
    pub(crate) async fn run(&self, command: &Cmd, undo: Option<Undo<'_>>) -> Result<u8, BoxError> {
        // A lost or demoted server shows only when it is used, so a new connection gets a try.
        match self.run_once(command, undo).await {
            Err(error) if !error.is_timeout() => Ok(self.run_once(command, undo).await?),
            result => Ok(result?),
        }
    }

    async fn run_once(&self, command: &Cmd, undo: Option<Undo<'_>>) -> RedisResult<u8> {
        let (connection, generation) = self.connection()?;
        let mut call = Call { link: self, connection, generation, succeeded: false, undo };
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
        let mut current = self.link.lock();
        current.has_failed |= current.generation == self.generation;
        // The command may yet run, and only its own connection can order the undoing after it.
        if let (Some(undo), Ok(runtime)) = (self.undo, Handle::try_current()) {
            let (undo, mut connection) = (undo(), self.connection.clone());
            runtime.spawn(async move { undo.exec_async(&mut connection).await });
        }
    }
}
