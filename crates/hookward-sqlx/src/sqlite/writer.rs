//! The single connection that writes, and the lock through which steps and handlers share it.
//!
//! Consecutive handlers share a *group*: one transaction and one commit, with a savepoint for each
//! handler. A store step never joins a group. It commits the open group, and then begins its own
//! transaction.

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

use super::{rejected, unavailable};

/// How long a step waits for the writer's lock, and then again for SQLite's file lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(7);
/// How long a worker's step yields to queued handlers.
const MAX_YIELD: Duration = Duration::from_millis(50);
/// SQLite's file lock is not fair: other processes can only poll for it. So that they do not
/// starve, the writer sleeps for [`PAUSE`] after writing for this long without a break.
const MAX_STREAK: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Writer {
    options: SqliteConnectOptions,
    session: Arc<Mutex<Option<Session>>>,
    /// A FIFO queue with one permit. Handlers take it before the lock, so a step waits behind one
    /// handler at most.
    pub(super) handler_queue: Arc<Semaphore>,
}

pub(super) struct Session {
    connection: SqliteConnection,
    hooks: Arc<HookState>,
    pub(super) group: Option<Group>,
    streak_began: Instant,
    last_commit: Instant,
}

pub(super) struct Group {
    /// When the group began. The task that commits it holds a `Weak` to this, and so can tell
    /// whether it has already been committed.
    pub(super) began: Arc<Instant>,
    /// Tells each handler in the group whether the commit succeeded.
    pub(super) members: Vec<oneshot::Sender<Result<(), String>>>,
}

/// The state that SQLite's commit hook and progress handler read, on the connection's thread.
#[derive(Default)]
struct HookState {
    /// Set only during our own `COMMIT`. A handler's statement can end the transaction, as `INSERT
    /// OR ROLLBACK` does, and its next statement would then autocommit.
    may_commit: AtomicBool,
    interrupt_at: std::sync::Mutex<Option<Instant>>,
}

/// Exclusive use of the connection. If it is dropped without [`release`](Self::release), as after
/// any error, the connection closes, which rolls back any open transaction. The next user opens a
/// new one.
pub(super) struct WriteGuard {
    pub(super) session: Session,
    slot: OwnedMutexGuard<Option<Session>>,
}

impl Writer {
    pub(super) fn new(options: SqliteConnectOptions) -> Self {
        Self { options, session: Arc::default(), handler_queue: Arc::new(Semaphore::new(1)) }
    }

    /// Like [`begin`](Self::begin), but first yields to the queued handlers for up to
    /// [`MAX_YIELD`], so that their group is not committed early. For a worker's claims and
    /// settles.
    pub(super) async fn begin_after_handlers(&self) -> Result<WriteGuard, StoreError> {
        let _queue_permit = timeout(MAX_YIELD, self.handler_queue.acquire()).await;
        self.begin().await
    }

    /// Begins a step's transaction, ahead of any queued handlers.
    pub(super) async fn begin(&self) -> Result<WriteGuard, StoreError> {
        let waiting = timeout(LOCK_TIMEOUT, self.lock()).await;
        let blocked = |_| {
            StoreError::Unavailable("a handler is blocking its thread inside a transaction".into())
        };
        let mut guard = waiting.map_err(blocked)??;
        guard.commit_group().await;
        guard.begin().await?;
        Ok(guard)
    }

    pub(super) async fn lock(&self) -> Result<WriteGuard, StoreError> {
        let mut slot = self.session.clone().lock_owned().await;
        let session = match slot.take() {
            Some(session) => session,
            None if self.handler_queue.is_closed() => {
                return Err(unavailable(sqlx::Error::PoolClosed));
            }
            None => self.connect().await.map_err(unavailable)?,
        };
        Ok(WriteGuard { session, slot })
    }

    pub(super) async fn close(&self) {
        self.handler_queue.close();
        if let Ok(mut guard) = self.lock().await {
            guard.commit_group().await;
            let _ = guard.session.connection.close().await;
        }
    }

    async fn connect(&self) -> Result<Session, sqlx::Error> {
        let (mut connection, hooks) = (self.options.connect().await?, Arc::<HookState>::default());
        // SQLite's own busy wait cannot be cancelled, so a statement could run after its caller had
        // given up.
        connection.execute("PRAGMA busy_timeout = 0").await?;
        let mut handle = connection.lock_handle().await?;
        let (on_commit, on_progress) = (hooks.clone(), hooks.clone());
        handle.set_commit_hook(move || on_commit.may_commit.load(SeqCst));
        handle.set_progress_handler(100_000, move || {
            let deadline = on_progress.interrupt_at.lock().unwrap_or_else(PoisonError::into_inner);
            deadline.is_none_or(|deadline| Instant::now() < deadline)
        });
        drop(handle);
        // sqlx must believe that a transaction is open, so that a handler's own `begin` and
        // `commit` use a savepoint instead of ending ours. Forgetting sqlx's guard does that
        // permanently, which is fine: this connection is used only for transactions.
        std::mem::forget(connection.begin().await?);
        connection.execute("ROLLBACK").await?;
        let now = Instant::now();
        Ok(Session { connection, hooks, group: None, streak_began: now, last_commit: now })
    }
}

impl WriteGuard {
    pub(super) async fn begin(&mut self) -> Result<(), StoreError> {
        let session = &mut self.session;
        if session.last_commit.elapsed() >= PAUSE {
            session.streak_began = Instant::now();
        } else if session.streak_began.elapsed() >= MAX_STREAK {
            sleep(PAUSE).await;
            session.streak_began = Instant::now();
        }
        retry_while_busy(&mut session.connection, "BEGIN IMMEDIATE", LOCK_TIMEOUT)
            .await
            .map(drop)
            .map_err(unavailable)
    }

    /// Commits a step's transaction, and releases the lock.
    pub(super) async fn commit(mut self) -> Result<(), StoreError> {
        self.send_commit().await.map_err(rejected)?;
        self.release();
        Ok(())
    }

    /// Commits the open group, if any. The result goes to the group's members, not to the caller.
    pub(super) async fn commit_group(&mut self) {
        let Some(group) = self.session.group.take() else { return };
        let result = self.send_commit().await.map_err(|error| error.to_string());
        for member in group.members {
            let _ = member.send(result.clone());
        }
        if result.is_err() {
            // Some errors leave the transaction open. After the others this fails, harmlessly.
            let _ = self.session.connection.execute("ROLLBACK").await;
        }
    }

    /// Interrupts any statement that is still running at `deadline`.
    pub(super) fn interrupt_at(&self, deadline: Option<Instant>) {
        *self.session.hooks.interrupt_at.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    pub(super) fn release(mut self) {
        self.interrupt_at(None);
        *self.slot = Some(self.session);
    }

    async fn send_commit(&mut self) -> Result<(), sqlx::Error> {
        let session = &mut self.session;
        session.hooks.may_commit.store(true, SeqCst);
        let result = sqlx::query("COMMIT").execute(&mut session.connection).await;
        session.hooks.may_commit.store(false, SeqCst);
        session.last_commit = Instant::now();
        result.map(drop)
    }
}

impl Deref for WriteGuard {
    type Target = SqliteConnection;

    fn deref(&self) -> &SqliteConnection {
        &self.session.connection
    }
}

impl DerefMut for WriteGuard {
    fn deref_mut(&mut self) -> &mut SqliteConnection {
        &mut self.session.connection
    }
}

/// Retries a statement every millisecond while it fails with `SQLITE_BUSY`.
pub(super) async fn retry_while_busy(
    connection: &mut SqliteConnection,
    statement: &'static str,
    limit: Duration,
) -> Result<Vec<SqliteRow>, sqlx::Error> {
    const SQLITE_BUSY: u32 = 5;
    let is_busy = |error: &sqlx::Error| {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        code.is_some_and(|code| code & 0xff == SQLITE_BUSY)
    };
    let start = Instant::now();
    loop {
        match sqlx::query(statement).fetch_all(&mut *connection).await {
            Err(error) if is_busy(&error) && start.elapsed() < limit => {
                sleep(Duration::from_millis(1)).await
            }
            result => return result,
        }
    }
}
