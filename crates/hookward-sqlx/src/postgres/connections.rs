//! The store's own connections. A sqlx pool would not do: it pings each connection that comes back,
//! with no timeout, so a link that has gone silent keeps its place in the pool for ever.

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
const TRUSTED_FOR: Duration = Duration::from_millis(500);
const PING_TIME: Duration = Duration::from_secs(1);

type Query<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

pub(super) struct Connections {
    server: Arc<Server>,
    purpose: Purpose,
    setup: Option<Arc<str>>,
    places: Arc<Semaphore>,
    /// Has a clone for each caller that waits for a place.
    waiting: Arc<()>,
    /// The most recently used is last.
    idle: Mutex<VecDeque<Link>>,
}

/// A connection. Dropping it closes it, so one that is abandoned part way is never used again.
pub(super) struct Link {
    pub(super) connection: PgConnection,
    /// Changes when the store stops trusting the connections that were open.
    pub(super) reset: watch::Receiver<()>,
    /// The lease that a transaction was opened for in advance, and that transaction's name.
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
            places: Arc::new(Semaphore::new(size)),
            waiting: Arc::default(),
            idle: Mutex::default(),
        }
    }

    /// Runs one statement as a transaction of its own.
    pub(super) async fn fetch<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        query: Query<'_>,
    ) -> Result<Vec<T>, StoreError> {
        let _place = self.place().await?;
        let mut link = self.take().await?;
        let begin = self.setup.clone().filter(|_| self.server.shares_sessions);
        let (connection, is_wrapped) = (&mut link.connection, begin.is_some());
        let running = async {
            let Some(begin) = begin else { return query.fetch_all(connection).await };
            connection.execute(AssertSqlSafe(begin)).await?;
            let rows = query.fetch_all(&mut *connection).await?;
            connection.execute("COMMIT").await?;
            Ok(rows)
        };
        let result = self.bounded(&mut link.reset, running).await;
        if result.is_ok() || (!matches!(result, Err(StoreError::Unavailable(_))) && !is_wrapped) {
            self.put_back(link);
        }
        let rows: Result<_, _> = result?.into_iter().map(|row| T::from_row(&row)).collect();
        // The statement took effect, which a refusal would deny.
        rows.map_err(|error| StoreError::Unavailable(error.into()))
    }

    /// The right to have one connection out.
    pub(super) async fn place(&self) -> Result<OwnedSemaphorePermit, StoreError> {
        let _waiting = self.waiting.clone();
        self.places
            .clone()
            .acquire_owned()
            .await
            .map_err(|error| StoreError::Unavailable(error.into()))
    }

    pub(super) fn has_waiters(&self) -> bool {
        Arc::strong_count(&self.waiting) > 1
    }

    pub(super) async fn take(&self) -> Result<Link, StoreError> {
        let idle = self.idle().pop_back().filter(|link| self.is_usable(link));
        let Some(mut link) = idle else { return self.open().await };
        if link.used_at.elapsed() < TRUSTED_FOR {
            return Ok(link);
        }
        // A slow server is slow for both. If a new connection gets through first, the old link is dead.
        let replacement = async {
            sleep(PING_TIME).await;
            self.open().await
        };
        tokio::select! {
            biased;
            pong = link.connection.ping() => if pong.is_ok() { Ok(link) } else { self.open().await },
            fresh = replacement => {
                let fresh = fresh?;
                // A busy pooler lets a client in at once, and then keeps its ping waiting.
                if !self.server.shares_sessions {
                    self.distrust_all();
                }
                Ok(Link { reset: self.server.resets.subscribe(), ..fresh })
            }
        }
    }

    pub(super) fn put_back(&self, mut link: Link) {
        // Or each connection would keep room for the largest body that it ever carried.
        link.connection.shrink_buffers();
        let mut idle = self.idle();
        idle.retain(|link| self.is_usable(link));
        idle.push_back(Link { used_at: Instant::now(), ..link });
    }

    /// Runs a call on a link, and gives up when that or any other link turns out to be dead.
    pub(super) async fn bounded<T>(
        &self,
        reset: &mut watch::Receiver<()>,
        call: impl Future<Output = Result<T, sqlx::Error>>,
    ) -> Result<T, StoreError> {
        let result = tokio::select! {
            biased;
            result = patiently(self.purpose.patience(), call) => result,
            _ = reset.changed() => return Err(StoreError::Unavailable("the link to the database was lost".into())),
        };
        let Some(result) = result else {
            self.distrust_all();
            return Err(StoreError::Unavailable("the database does not answer".into()));
        };
        result.map_err(|error| self.server.classify(error)).inspect_err(|error| {
            // Whatever broke this one has most likely broken the idle ones too.
            if matches!(error, StoreError::Unavailable(_)) {
                self.idle().clear();
            }
        })
    }

    async fn open(&self) -> Result<Link, StoreError> {
        let opening = async {
            let mut connection = self.server.connect().await?;
            if let Some(setup) = self.setup.clone().filter(|_| !self.server.shares_sessions) {
                connection.execute(AssertSqlSafe(setup)).await?;
            }
            Ok::<_, sqlx::Error>(connection)
        };
        let cause = match patiently(Duration::from_secs(4), opening).await {
            Some(Ok(connection)) => {
                let (reset, now) = (self.server.resets.subscribe(), Instant::now());
                return Ok(Link { connection, reset, begun: None, opened_at: now, used_at: now });
            }
            Some(Err(error)) => error.to_string(),
            None => "it is down, full or out of reach".to_owned(),
        };
        Err(StoreError::Unavailable(format!("cannot connect to the database: {cause}").into()))
    }

    /// One slow handler says nothing of the others' links. The worker's own would notice a dead one.
    fn distrust_all(&self) {
        if self.purpose != Purpose::Handler {
            self.server.resets.send_replace(());
        }
    }

    fn is_usable(&self, link: &Link) -> bool {
        let options = self.server.pool.options();
        link.reset.has_changed().is_ok_and(|changed| !changed)
            && (link.begun.is_none() || link.used_at.elapsed() < TRUSTED_FOR)
            && options.get_max_lifetime().is_none_or(|limit| link.opened_at.elapsed() < limit)
            && options.get_idle_timeout().is_none_or(|limit| link.used_at.elapsed() < limit)
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<Link>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A timeout that is counted in half seconds of running time. A process that was frozen, or whose
/// threads were blocked, does not blame the database for that.
pub(super) async fn patiently<T>(limit: Duration, call: impl Future<Output = T>) -> Option<T> {
    let mut call = pin!(call);
    for _ in 0..limit.as_secs() * 2 {
        if let Ok(output) = timeout(Duration::from_millis(500), call.as_mut()).await {
            return Some(output);
        }
    }
    None
}
