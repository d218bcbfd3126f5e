//! A handler's transaction, which is a savepoint inside a group commit that it shares with other
//! handlers.
//!
//! Invariant: between handlers, an open group has an empty `hookward_handler` savepoint on top.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use hookward::inbox::driver::{BeginParams, CommitOutcome, Revocation, StoreError};
use sqlx::{SqliteConnection, error::ErrorKind, query};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::{sleep, sleep_until},
};

use super::{
    json_list, rejected, unavailable,
    writer::{Group, WriteGuard, Writer},
};

/// How long a handler may hold the writer. No process can store a delivery meanwhile, and the
/// shortest sender timeout is 3 s.
const MAX_HOLD_TIME: Duration = Duration::from_secs(2);
/// Gives the worker time to cancel the handler with a clear error, before SQLite interrupts its
/// statement.
const INTERRUPT_DELAY: Duration = Duration::from_millis(100);
/// After a handler has held the writer for this long, the next one waits for [`COOLDOWN`]. That
/// lets the deliveries that queued up, which may take several commits, be stored before a second
/// slow handler starts.
const SLOW_HOLD_TIME: Duration = Duration::from_millis(250);
const COOLDOWN: Duration = Duration::from_millis(50);
/// A group that is this old is committed, and the next handler starts a new one.
const MAX_GROUP_AGE: Duration = Duration::from_millis(20);

/// Marks the deliveries as handled, and releases the savepoint. If any of them has lost its lease,
/// the `INSERT` deliberately violates `NOT NULL`, which stops the script before the release.
/// Checking the row count in Rust would cost every handler another round trip.
const MARK_AND_RELEASE: &str = "
    UPDATE hookward_inbox SET handled = TRUE
    WHERE number IN (SELECT value FROM json_each($1)) AND token = $2 AND NOT handled;
    INSERT INTO hookward_leases SELECT $2, NULL WHERE changes() <> $3;
    RELEASE hookward_handler;
    SAVEPOINT hookward_handler";

/// A handler's open transaction on SQLite. It dereferences to the sqlx connection.
pub struct SqliteTransaction {
    guard: WriteGuard,
    params: BeginParams,
    began: Instant,
    queue_permit: OwnedSemaphorePermit,
}

impl SqliteTransaction {
    pub(super) async fn begin(
        writer: &Arc<Writer>,
        params: &BeginParams,
    ) -> Result<Self, StoreError> {
        let queue_permit = writer
            .handler_queue
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| unavailable(sqlx::Error::PoolClosed))?;
        let mut guard = writer.lock().await?;
        if guard
            .session
            .group
            .as_ref()
            .is_some_and(|group| params.commit_alone || group.began.elapsed() >= MAX_GROUP_AGE)
        {
            guard.commit_group().await;
        }
        if guard.session.group.is_none() {
            guard.begin().await?;
            query("SAVEPOINT hookward_handler").execute(&mut *guard).await.map_err(unavailable)?;
            let began = Arc::new(Instant::now());
            tokio::spawn(commit_when_idle(writer.clone(), Arc::downgrade(&began)));
            guard.session.group = Some(Group { began, members: Vec::new() });
        }
        let began = Instant::now();
        guard.interrupt_at(Some(began + MAX_HOLD_TIME + INTERRUPT_DELAY));
        Ok(Self { guard, params: params.clone(), began, queue_permit })
    }

    pub(super) fn revoked(&self) -> Revocation {
        let deadline = (self.began + MAX_HOLD_TIME).into();
        Box::pin(async move {
            sleep_until(deadline).await;
            "the handler kept its transaction open for over 2 s, and SQLite cannot store deliveries meanwhile; \
             do slow work before the first call to connection()"
                .into()
        })
    }

    pub(super) async fn commit(mut self) -> Result<CommitOutcome, StoreError> {
        let BeginParams { numbers, token, commit_alone, .. } = self.params.clone();
        self.guard.interrupt_at(Some(Instant::now() + MAX_HOLD_TIME));
        let mark = query(MARK_AND_RELEASE)
            .bind(json_list(numbers.iter().copied()))
            .bind(token.0)
            .bind(numbers.len() as i64);
        if let Err(error) = mark.execute(&mut *self.guard).await {
            self.rollback().await;
            return match error.as_database_error().map(|error| error.kind()) {
                Some(ErrorKind::NotNullViolation) => Ok(CommitOutcome::LeaseLost),
                _ => Err(rejected(error)),
            };
        }

        let (member, committed) = oneshot::channel();
        if let Some(group) = &mut self.guard.session.group {
            group.members.push(member);
        }
        if commit_alone {
            self.guard.commit_group().await;
        }
        self.release(true).await;
        match committed.await {
            Ok(Ok(())) => Ok(CommitOutcome::Committed),
            Ok(Err(error)) if commit_alone => Err(StoreError::Rejected(error.into())),
            // Any member may have failed the group's commit, as with a deferred constraint. Each is
            // rerun with a commit of its own.
            _ => Ok(CommitOutcome::Conflict),
        }
    }

    /// If the savepoint is gone, the handler has rolled back the whole group. The connection is
    /// then closed, and the other members are rerun.
    pub(super) async fn rollback(mut self) {
        let is_intact =
            query("ROLLBACK TO hookward_handler").execute(&mut *self.guard).await.is_ok();
        self.release(is_intact).await;
    }

    /// Releases the writer. After a slow handler, it keeps the queue's permit through the cooldown.
    async fn release(self, is_intact: bool) {
        let Self { mut guard, began, queue_permit: _queue_permit, .. } = self;
        let was_slow = began.elapsed() >= SLOW_HOLD_TIME;
        if is_intact {
            if was_slow {
                guard.commit_group().await;
            }
            guard.release();
        } else {
            drop(guard);
        }
        if was_slow {
            sleep(COOLDOWN).await;
        }
    }
}

/// Commits a group as soon as no handler is waiting to join it, or when it reaches
/// [`MAX_GROUP_AGE`]. So a lone handler's commit is not delayed.
async fn commit_when_idle(writer: Arc<Writer>, began: Weak<Instant>) {
    let is_young = || began.upgrade().is_some_and(|began| began.elapsed() < MAX_GROUP_AGE);
    let mut queue_permit = writer.handler_queue.acquire().await.ok();
    while is_young() {
        // A released permit goes straight to the next waiter, so `try_acquire` succeeds only if
        // there is none.
        drop(queue_permit);
        queue_permit = writer.handler_queue.try_acquire().ok();
        if queue_permit.is_some() || writer.handler_queue.is_closed() {
            break;
        }
        queue_permit = writer.handler_queue.acquire().await.ok();
    }
    if began.strong_count() > 0
        && let Ok(mut guard) = writer.lock().await
    {
        guard.commit_group().await;
        guard.release();
    }
}

impl Deref for SqliteTransaction {
    type Target = SqliteConnection;

    fn deref(&self) -> &SqliteConnection {
        &self.guard
    }
}

impl DerefMut for SqliteTransaction {
    fn deref_mut(&mut self) -> &mut SqliteConnection {
        &mut self.guard
    }
}

impl fmt::Debug for SqliteTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteTransaction").finish_non_exhaustive()
    }
}
