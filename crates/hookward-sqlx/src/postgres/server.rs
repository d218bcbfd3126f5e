//! How to reach the database, and the settings of each kind of connection.

use std::time::Duration;

use hookward::inbox::driver::StoreError;
use sqlx::{PgConnection, PgPool};
use tokio::sync::watch;

pub(super) const LOCK_TIMED_OUT: &str = "55P03";

pub(super) struct Server {
    pub(super) pool: PgPool,
    /// Whether a pooler in transaction mode is in use. If so, no setting may outlast its
    /// transaction.
    pub(super) shares_sessions: bool,
    /// Invalidates all open connections, after one has timed out or found the server read-only.
    pub(super) resets: watch::Sender<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Storing deliveries, and dedupe: the calls that a sender waits for.
    Intake,
    /// A worker's steps.
    Work,
    Admin,
    /// A handler's transaction, which keeps the user's settings.
    Handler,
}

/// The timeouts are set on the server, because dropping a future does not cancel a query there.
const SESSION_SETTINGS: &[&str] = &[
    "default_transaction_isolation = 'read committed'",
    "idle_in_transaction_session_timeout = '2s'",
    "lock_timeout = '1s'",
    "jit = off",
];

/// Forces one index plan for each statement, whatever the statistics say. They are often stale,
/// because a queue can grow a thousandfold between two runs of `ANALYZE`.
const FIXED_PLANS: &[&str] = &[
    "statement_timeout = '6s'",
    "plan_cache_mode = force_generic_plan",
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "enable_sort = off",
];

/// An operator's filters differ from call to call and may scan every row, so each call is planned
/// afresh, with a longer timeout.
const AD_HOC_PLANS: &[&str] = &["statement_timeout = '55s'", "plan_cache_mode = force_custom_plan"];

impl Server {
    pub(super) fn new(pool: PgPool) -> Self {
        Self { pool, shares_sessions: false, resets: watch::Sender::new(()) }
    }

    /// Connects through a temporary pool, because only a pool can run the user's `after_connect`.
    pub(super) async fn connect(&self) -> Result<PgConnection, sqlx::Error> {
        if self.pool.is_closed() {
            return Err(sqlx::Error::PoolClosed);
        }
        let options = self.pool.options().clone().min_connections(0).max_connections(1);
        let pool = options.connect_lazy_with((*self.pool.connect_options()).clone());
        Ok(pool.acquire().await?.detach())
    }

    /// The SQL that applies the settings for `purpose`. It runs once for each connection or, behind
    /// a pooler, begins each step's transaction.
    pub(super) fn setup(&self, purpose: Purpose) -> Option<String> {
        let plans = match purpose {
            Purpose::Intake | Purpose::Work => FIXED_PLANS,
            Purpose::Admin => AD_HOC_PLANS,
            Purpose::Handler => return None,
        };
        let (begin, scope) = match self.shares_sessions {
            true => ("BEGIN ISOLATION LEVEL READ COMMITTED;", "LOCAL"),
            false => ("", "SESSION"),
        };
        let mut setup = begin.to_owned();
        setup.extend(
            SESSION_SETTINGS.iter().chain(plans).map(|setting| format!("SET {scope} {setting};")),
        );
        if purpose == Purpose::Intake {
            // A delivery must be on disk before it is acknowledged, even if `synchronous_commit` is
            // off by default.
            setup += &format!(
                "SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), {})",
                self.shares_sessions
            );
        }
        Some(setup)
    }

    /// Maps an error to a [`StoreError`]. After `Unavailable`, the connection must not be reused.
    pub(super) fn classify(&self, error: sqlx::Error) -> StoreError {
        const READ_ONLY: &str = "25006";
        const DEADLOCK: &str = "40P01";
        const TIMED_OUT: &str = "57014";
        // The SQLSTATE classes for connection, transaction state, resource, shutdown and system
        // errors.
        const SERVER_ERRORS: [&str; 5] = ["08", "25", "53", "57", "58"];
        let is_rejection = match code(&error).as_deref() {
            Some(LOCK_TIMED_OUT | DEADLOCK) => return StoreError::Locked(error.into()),
            Some(READ_ONLY) => {
                self.resets.send_replace(());
                false
            }
            Some(code) => {
                code == TIMED_OUT || !SERVER_ERRORS.iter().any(|class| code.starts_with(class))
            }
            None => false,
        };
        if is_rejection {
            StoreError::Rejected(error.into())
        } else {
            StoreError::Unavailable(error.into())
        }
    }
}

impl Purpose {
    /// Longer than the server's statement timeout, so that reaching it means a dead connection.
    pub(super) fn client_timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Intake | Self::Work => 7,
            // Its commit runs the user's deferred triggers, and has no server-side timeout.
            Self::Handler => 25,
            Self::Admin => 60,
        })
    }
}

/// The error's SQLSTATE.
pub(super) fn code(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}
