//! A small connection pool. sqlx's own pool is not used because it pings each returned connection
//! with no timeout, so a connection that stops answering would occupy its slot forever.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use hookward::{dedupe::Token, inbox::driver::StoreError};
use sqlx::{
    AssertSqlSafe, Connection, Executor, FromRow, PgConnection, Postgres,
    postgres::{PgArguments, PgRow},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, sleep, timeout},
};

use super::server::{Purpose, Server};

/// A connection that has been idle for this long is pinged before it is used.
const PING_AFTER: Duration = Duration::from_millis(500);
/// How long a ping may take before a new connection is raced against it.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

type Query<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

pub(super) struct Connections {
    server: Arc<Server>,
    purpose: Purpose,
    /// See [`Server::setup`].
    setup: Option<Arc<str>>,
    permits: Arc<Semaphore>,
    /// Cloned by each caller that is waiting for a permit, so that its strong count tells whether
    /// there are any. `Semaphore` does not expose that.
    waiting: Arc<()>,
    /// The most recently used is last.
    idle: Mutex<VecDeque<PooledConnection>>,
}

/// Dropping this closes the connection, so one that was abandoned in the middle of a call is never
/// reused.
pub(super) struct PooledConnection {
    pub(super) connection: PgConnection,
    /// Changes when the store invalidates all open connections.
    pub(super) reset: watch::Receiver<()>,
    /// The lease token and name of a transaction that the previous commit began in advance.
    pub(super) begun: Option<(Token, String)>,
    opened_at: Instant,
    used_at: Instant,
}

impl Connections {
    pub(super) fn new(server: Arc<Server>, purpose: Purpose, size: usize) -> Self {
        let setup = server.setup(purpose).map(Arc::from);
        Self {
            server,
            purpose,
            setup,
            permits: Arc::new(Semaphore::new(size)),
            waiting: Arc::default(),
            idle: Mutex::default(),
        }
    }

    /// Runs one statement in a transaction of its own.
    pub(super) async fn fetch<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        query: Query<'_>,
    ) -> Result<Vec<T>, StoreError> {
        let _permit = self.permit().await?;
        let mut pooled = self.check_out().await?;
        let begin = self.setup.clone().filter(|_| self.server.shares_sessions);
        let (connection, is_wrapped) = (&mut pooled.connection, begin.is_some());
        let running = async {
            let Some(begin) = begin else { return query.fetch_all(connection).await };
            connection.execute(AssertSqlSafe(begin)).await?;
            let rows = query.fetch_all(&mut *connection).await?;
            connection.execute("COMMIT").await?;
            Ok(rows)
        };
        let result = self.with_timeout(&mut pooled.reset, running).await;
        if result.is_ok() || (!matches!(result, Err(StoreError::Unavailable(_))) && !is_wrapped) {
            self.check_in(pooled);
        }
        let rows: Result<_, _> = result?.into_iter().map(|row| T::from_row(&row)).collect();
        // Not `Rejected`, which would tell the caller that the statement had no effect.
        rows.map_err(|error| StoreError::Unavailable(error.into()))
    }

    /// Waits for a permit to check out one connection.
    pub(super) async fn permit(&self) -> Result<OwnedSemaphorePermit, StoreError> {
        let _waiting = self.waiting.clone();
        self.permits
            .clone()
            .acquire_owned()
            .await
            .map_err(|error| StoreError::Unavailable(error.into()))
    }

    pub(super) fn has_waiters(&self) -> bool {
        Arc::strong_count(&self.waiting) > 1
    }

    pub(super) async fn check_out(&self) -> Result<PooledConnection, StoreError> {
        let idle = self.idle().pop_back().filter(|pooled| self.is_usable(pooled));
        let Some(mut pooled) = idle else { return self.open().await };
        if pooled.used_at.elapsed() < PING_AFTER {
            return Ok(pooled);
        }
        // Races the ping against a new connection. A slow server delays both, so if the new
        // connection wins, the old one is dead.
        let replacement = async {
            sleep(PING_TIMEOUT).await;
            self.open().await
        };
        tokio::select! {
            biased;
            pong = pooled.connection.ping() => if pong.is_ok() { Ok(pooled) } else { self.open().await },
            fresh = replacement => {
                let fresh = fresh?;
                // That does not hold behind a busy pooler, which accepts a connection at once but
                // queues a ping.
                if !self.server.shares_sessions {
                    self.invalidate_all();
                }
                Ok(PooledConnection { reset: self.server.resets.subscribe(), ..fresh })
            }
        }
    }

    pub(super) fn check_in(&self, mut pooled: PooledConnection) {
        // Otherwise each connection would keep buffers for the largest body that it ever carried.
        pooled.connection.shrink_buffers();
        let mut idle = self.idle();
        idle.retain(|pooled| self.is_usable(pooled));
        idle.push_back(PooledConnection { used_at: Instant::now(), ..pooled });
    }

    /// Runs a call on a connection. Fails if the call times out, or if connections are invalidated
    /// meanwhile.
    pub(super) async fn with_timeout<T>(
        &self,
        reset: &mut watch::Receiver<()>,
        call: impl Future<Output = Result<T, sqlx::Error>>,
    ) -> Result<T, StoreError> {
        let result = tokio::select! {
            biased;
            result = stall_tolerant_timeout(self.purpose.client_timeout(), call) => result,
            _ = reset.changed() => return Err(StoreError::Unavailable("the database connection was lost".into())),
        };
        let Some(result) = result else {
            self.invalidate_all();
            return Err(StoreError::Unavailable("timed out waiting for the database".into()));
        };
        result.map_err(|error| self.server.classify(error)).inspect_err(|error| {
            // Whatever broke this connection has probably broken the idle ones too.
            if matches!(error, StoreError::Unavailable(_)) {
                self.idle().clear();
            }
        })
    }

    async fn open(&self) -> Result<PooledConnection, StoreError> {
        let opening = async {
            let mut connection = self.server.connect().await?;
            if let Some(setup) = self.setup.clone().filter(|_| !self.server.shares_sessions) {
                connection.execute(AssertSqlSafe(setup)).await?;
            }
            Ok::<_, sqlx::Error>(connection)
        };
        let cause = match stall_tolerant_timeout(Duration::from_secs(4), opening).await {
            Some(Ok(connection)) => {
                let (reset, now) = (self.server.resets.subscribe(), Instant::now());
                return Ok(PooledConnection {
                    connection,
                    reset,
                    begun: None,
                    opened_at: now,
                    used_at: now,
                });
            }
            Some(Err(error)) => error.to_string(),
            None => "timed out; it may be down, unreachable or at its connection limit".to_owned(),
        };
        Err(StoreError::Unavailable(format!("cannot connect to the database: {cause}").into()))
    }

    /// Invalidates every connection of the store. A handler's connection never does this: its
    /// timeout may just be a slow query, and the worker's own connections would detect an outage.
    fn invalidate_all(&self) {
        if self.purpose != Purpose::Handler {
            self.server.resets.send_replace(());
        }
    }

    fn is_usable(&self, pooled: &PooledConnection) -> bool {
        let options = self.server.pool.options();
        pooled.reset.has_changed().is_ok_and(|changed| !changed)
            && (pooled.begun.is_none() || pooled.used_at.elapsed() < PING_AFTER)
            && options.get_max_lifetime().is_none_or(|limit| pooled.opened_at.elapsed() < limit)
            && options.get_idle_timeout().is_none_or(|limit| pooled.used_at.elapsed() < limit)
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<PooledConnection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A timeout that counts half-second ticks instead of wall-clock time. If the process is suspended
/// or its threads are blocked, that costs one tick, so the stall is not blamed on the database.
pub(super) async fn stall_tolerant_timeout<T>(
    limit: Duration,
    call: impl Future<Output = T>,
) -> Option<T> {
    let mut call = pin!(call);
    for _ in 0..limit.as_secs() * 2 {
        if let Ok(output) = timeout(Duration::from_millis(500), call.as_mut()).await {
            return Some(output);
        }
    }
    None
}
