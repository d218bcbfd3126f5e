//! The one connection that writes, and the turns that steps and handlers take on it.
//!
//! Handlers that follow each other share a *group*: one transaction, with a savepoint for each, and
//! one commit. A step never joins a group. It commits the open one, and then begins its own.

use std::{
    ops::{Deref, DerefMut},
    sync::{
        Arc, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use hookward::inbox::driver::StoreError;
use sqlx::{
    ConnectOptions, Connection, Executor, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteRow},
};
use tokio::{
    sync::{Mutex, OwnedMutexGuard, Semaphore, oneshot},
    time::{sleep, timeout},
};

use super::{refused, unavailable};

/// How long a step waits for its turn, and again for another process to let go of the file.
const PATIENCE: Duration = Duration::from_secs(7);
const LONGEST_IN_LINE: Duration = Duration::from_millis(50);
/// SQLite's lock has no queue: whoever else wants it keeps trying. So after writing for this long
/// without a break, the writer pauses for [`PAUSE`].
const LONGEST_STREAK: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Writer {
    options: SqliteConnectOptions,
    session: Arc<Mutex<Option<Session>>>,
    /// One permit. Handlers queue here first, so that a step waits behind one of them at most.
    pub(super) line: Arc<Semaphore>,
}

pub(super) struct Session {
    connection: SqliteConnection,
    limits: Arc<Limits>,
    pub(super) group: Option<Group>,
    streak_began: Instant,
    last_commit: Instant,
}

pub(super) struct Group {
    /// When it began. The task that will commit it has a weak reference, and so sees it end.
    pub(super) began: Arc<Instant>,
    /// Each hears whether the commit succeeded.
    pub(super) members: Vec<oneshot::Sender<Result<(), String>>>,
}

/// What SQLite checks from its own thread.
#[derive(Default)]
struct Limits {
    /// A handler's statement can end the transaction (`INSERT OR ROLLBACK`). Without this check,
    /// its next statement would then commit by itself.
    may_commit: AtomicBool,
    interrupt_at: std::sync::Mutex<Option<Instant>>,
}

/// Sole use of the connection. Dropped without [`end`](Self::end), as after any error, it closes the
/// connection, which rolls back whatever is open. The next turn opens another.
pub(super) struct Turn {
    pub(super) session: Session,
    place: OwnedMutexGuard<Option<Session>>,
}

impl Writer {
    pub(super) fn new(options: SqliteConnectOptions) -> Self {
        Self { options, session: Arc::default(), line: Arc::new(Semaphore::new(1)) }
    }

    /// Like [`begin`](Self::begin), for a worker's steps. They let the handlers that are waiting go
    /// first, if those are quick, so that their group is not cut short.
    pub(super) async fn begin_in_line(&self) -> Result<Turn, StoreError> {
        let _place_in_line = timeout(LONGEST_IN_LINE, self.line.acquire()).await;
        self.begin().await
    }

    /// Begins a step's transaction, ahead of the handlers that are waiting.
    pub(super) async fn begin(&self) -> Result<Turn, StoreError> {
        let waiting = timeout(PATIENCE, self.turn()).await;
        let blocked = |_| {
            StoreError::Unavailable("a handler is blocking its thread inside a transaction".into())
        };
        let mut turn = waiting.map_err(blocked)??;
        turn.commit_group().await;
        turn.begin().await?;
        Ok(turn)
    }

    pub(super) async fn turn(&self) -> Result<Turn, StoreError> {
        let mut place = self.session.clone().lock_owned().await;
        let session = match place.take() {
            Some(session) => session,
            None if self.line.is_closed() => return Err(unavailable(sqlx::Error::PoolClosed)),
            None => self.connect().await.map_err(unavailable)?,
        };
        Ok(Turn { session, place })
    }

    pub(super) async fn close(&self) {
        self.line.close();
        if let Ok(mut turn) = self.turn().await {
            turn.commit_group().await;
            let _ = turn.session.connection.close().await;
        }
    }

    async fn connect(&self) -> Result<Session, sqlx::Error> {
        let (mut connection, limits) = (self.options.connect().await?, Arc::<Limits>::default());
        // A wait inside SQLite could not be cancelled, and would take effect after its caller left.
        connection.execute("PRAGMA busy_timeout = 0").await?;
        let mut handle = connection.lock_handle().await?;
        let (on_commit, on_progress) = (limits.clone(), limits.clone());
        handle.set_commit_hook(move || on_commit.may_commit.load(SeqCst));
        handle.set_progress_handler(100_000, move || {
            let deadline = on_progress.interrupt_at.lock().unwrap_or_else(PoisonError::into_inner);
            deadline.is_none_or(|deadline| Instant::now() < deadline)
        });
        drop(handle);
        // sqlx must count the connection as being in a transaction, or a handler's own `begin` and
        // `commit` would end ours. It is told once: this connection serves nothing but transactions.
        std::mem::forget(connection.begin().await?);
        connection.execute("ROLLBACK").await?;
        let now = Instant::now();
        Ok(Session { connection, limits, group: None, streak_began: now, last_commit: now })
    }
}

impl Turn {
    pub(super) async fn begin(&mut self) -> Result<(), StoreError> {
        let session = &mut self.session;
        if session.last_commit.elapsed() >= PAUSE {
            session.streak_began = Instant::now();
        } else if session.streak_began.elapsed() >= LONGEST_STREAK {
            sleep(PAUSE).await;
            session.streak_began = Instant::now();
        }
        until_free(&mut session.connection, "BEGIN IMMEDIATE", PATIENCE)
            .await
            .map(drop)
            .map_err(unavailable)
    }

    /// Commits a step's transaction, and ends the turn.
    pub(super) async fn commit(mut self) -> Result<(), StoreError> {
        self.write_out().await.map_err(refused)?;
        self.end();
        Ok(())
    }

    /// Commits the open group, if any, and tells its members. Their failure is not the caller's.
    pub(super) async fn commit_group(&mut self) {
        let Some(group) = self.session.group.take() else { return };
        let result = self.write_out().await.map_err(|error| error.to_string());
        for member in group.members {
            let _ = member.send(result.clone());
        }
        if result.is_err() {
            // After some errors the transaction is still open, and after others this fails.
            let _ = self.session.connection.execute("ROLLBACK").await;
        }
    }

    /// Stops any statement that is still running at `deadline`.
    pub(super) fn interrupt_at(&self, deadline: Option<Instant>) {
        *self.session.limits.interrupt_at.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    pub(super) fn end(mut self) {
        self.interrupt_at(None);
        *self.place = Some(self.session);
    }

    async fn write_out(&mut self) -> Result<(), sqlx::Error> {
        let session = &mut self.session;
        session.limits.may_commit.store(true, SeqCst);
        let result = sqlx::query("COMMIT").execute(&mut session.connection).await;
        session.limits.may_commit.store(false, SeqCst);
        session.last_commit = Instant::now();
        result.map(drop)
    }
}

impl Deref for Turn {
    type Target = SqliteConnection;

    fn deref(&self) -> &SqliteConnection {
        &self.session.connection
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut SqliteConnection {
        &mut self.session.connection
    }
}

/// Tries a statement every millisecond while another connection has the file locked.
pub(super) async fn until_free(
    connection: &mut SqliteConnection,
    statement: &'static str,
    patience: Duration,
) -> Result<Vec<SqliteRow>, sqlx::Error> {
    const SQLITE_BUSY: u32 = 5;
    let is_busy = |error: &sqlx::Error| {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        code.is_some_and(|code| code & 0xff == SQLITE_BUSY)
    };
    let start = Instant::now();
    loop {
        match sqlx::query(statement).fetch_all(&mut *connection).await {
            Err(error) if is_busy(&error) && start.elapsed() < patience => {
                sleep(Duration::from_millis(1)).await
            }
            result => return result,
        }
    }
}
