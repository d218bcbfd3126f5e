//! A handler's transaction: a savepoint in a group that it shares with the handlers around it.
//! Between handlers, an open group always has a fresh savepoint on top.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use hookward::inbox::driver::{BeginParams, Commit, Revocation, StoreError};
use sqlx::{SqliteConnection, error::ErrorKind, query};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::{sleep, sleep_until},
};

use super::{
    json_list, refused, unavailable,
    writer::{Group, Turn, Writer},
};

/// No delivery can be stored while a handler has its turn, in this process or another, and the
/// least patient senders wait 3 s.
const LONGEST_TURN: Duration = Duration::from_secs(2);
/// Lets the worker cancel the handler, and say why, before SQLite interrupts its statement.
const INTERRUPT_DELAY: Duration = Duration::from_millis(100);
/// After a turn this long, the next handler waits for [`REST`]. Deliveries have queued up meanwhile,
/// in more than one batch, and none of them should wait out a second slow handler.
const SLOW_TURN: Duration = Duration::from_millis(250);
const REST: Duration = Duration::from_millis(50);
/// A group this old is committed before another handler joins it.
const LONGEST_GROUP: Duration = Duration::from_millis(20);

/// If a delivery was not marked, the insert fails for its null, and so the savepoint is not
/// released. Checking the count from here would take one more round trip for every handler.
const MARK_AND_RELEASE: &str = "
    UPDATE hookward_inbox SET handled = TRUE
    WHERE number IN (SELECT value FROM json_each($1)) AND token = $2 AND NOT handled;
    INSERT INTO hookward_leases SELECT $2, NULL WHERE changes() <> $3;
    RELEASE hookward_handler;
    SAVEPOINT hookward_handler";

/// A handler's open transaction on SQLite. It dereferences to the sqlx connection.
pub struct SqliteTransaction {
    turn: Turn,
    params: BeginParams,
    began: Instant,
    place_in_line: OwnedSemaphorePermit,
}

impl SqliteTransaction {
    pub(super) async fn begin(
        writer: &Arc<Writer>,
        params: &BeginParams,
    ) -> Result<Self, StoreError> {
        let place_in_line = writer
            .line
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| unavailable(sqlx::Error::PoolClosed))?;
        let mut turn = writer.turn().await?;
        if turn
            .session
            .group
            .as_ref()
            .is_some_and(|group| params.alone || group.began.elapsed() >= LONGEST_GROUP)
        {
            turn.commit_group().await;
        }
        if turn.session.group.is_none() {
            turn.begin().await?;
            query("SAVEPOINT hookward_handler").execute(&mut *turn).await.map_err(unavailable)?;
            let began = Arc::new(Instant::now());
            tokio::spawn(commit_in_turn(writer.clone(), Arc::downgrade(&began)));
            turn.session.group = Some(Group { began, members: Vec::new() });
        }
        let began = Instant::now();
        turn.interrupt_at(Some(began + LONGEST_TURN + INTERRUPT_DELAY));
        Ok(Self { turn, params: params.clone(), began, place_in_line })
    }

    pub(super) fn revoked(&self) -> Revocation {
        let deadline = (self.began + LONGEST_TURN).into();
        Box::pin(async move {
            sleep_until(deadline).await;
            "it kept its transaction open for over 2 s, and SQLite cannot store deliveries meanwhile; \
             do slow work before the first call to connection()"
                .into()
        })
    }

    pub(super) async fn commit(mut self) -> Result<Commit, StoreError> {
        let BeginParams { numbers, token, alone, .. } = self.params.clone();
        self.turn.interrupt_at(Some(Instant::now() + LONGEST_TURN));
        let mark = query(MARK_AND_RELEASE)
            .bind(json_list(numbers.iter().copied()))
            .bind(token.0)
            .bind(numbers.len() as i64);
        if let Err(error) = mark.execute(&mut *self.turn).await {
            self.rollback().await;
            return match error.as_database_error().map(|error| error.kind()) {
                Some(ErrorKind::NotNullViolation) => Ok(Commit::LeaseLost),
                _ => Err(refused(error)),
            };
        }

        let (member, committed) = oneshot::channel();
        if let Some(group) = &mut self.turn.session.group {
            group.members.push(member);
        }
        if alone {
            self.turn.commit_group().await;
        }
        self.leave(true).await;
        match committed.await {
            Ok(Ok(())) => Ok(Commit::Committed),
            Ok(Err(error)) if alone => Err(StoreError::Refused(error.into())),
            // Any member may be the cause, as with a deferred constraint. Each runs again, alone.
            _ => Ok(Commit::Conflict),
        }
    }

    /// If the savepoint is gone, the handler has ended the whole group, whose members then run again.
    pub(super) async fn rollback(mut self) {
        let is_intact =
            query("ROLLBACK TO hookward_handler").execute(&mut *self.turn).await.is_ok();
        self.leave(is_intact).await;
    }

    async fn leave(self, is_intact: bool) {
        let Self { mut turn, began, place_in_line: _place_in_line, .. } = self;
        let was_slow = began.elapsed() >= SLOW_TURN;
        if is_intact {
            if was_slow {
                turn.commit_group().await;
            }
            turn.end();
        } else {
            drop(turn);
        }
        if was_slow {
            sleep(REST).await;
        }
    }
}

/// Commits a group as soon as no handler is waiting to join it, so a lone one waits for nothing.
async fn commit_in_turn(writer: Arc<Writer>, began: Weak<Instant>) {
    let is_young = || began.upgrade().is_some_and(|began| began.elapsed() < LONGEST_GROUP);
    let mut place_in_line = writer.line.acquire().await.ok();
    while is_young() {
        // A permit that is given back goes to the next in line, if there is one.
        drop(place_in_line);
        place_in_line = writer.line.try_acquire().ok();
        if place_in_line.is_some() || writer.line.is_closed() {
            break;
        }
        place_in_line = writer.line.acquire().await.ok();
    }
    if began.strong_count() > 0
        && let Ok(mut turn) = writer.turn().await
    {
        turn.commit_group().await;
        turn.end();
    }
}

impl Deref for SqliteTransaction {
    type Target = SqliteConnection;

    fn deref(&self) -> &SqliteConnection {
        &self.turn
    }
}

impl DerefMut for SqliteTransaction {
    fn deref_mut(&mut self) -> &mut SqliteConnection {
        &mut self.turn
    }
}

impl fmt::Debug for SqliteTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteTransaction").finish_non_exhaustive()
    }
}
