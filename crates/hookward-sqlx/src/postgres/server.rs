//! How to reach the database, and the settings of each kind of connection.

use std::time::Duration;

use hookward::inbox::driver::StoreError;
use sqlx::{PgConnection, PgPool};
use tokio::sync::watch;

pub(super) const LOCK_TIMED_OUT: &str = "55P03";

pub(super) struct Server {
    pub(super) pool: PgPool,
    /// Whether a pooler gives each transaction any session, so that settings must not outlast one.
    pub(super) shares_sessions: bool,
    /// Signals that no open connection can be trusted: one went silent, or its server is read-only.
    pub(super) resets: watch::Sender<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Intake,
    Work,
    Admin,
    /// A handler's transaction, which keeps the user's settings.
    Handler,
}

/// The server enforces these, because dropping a future cancels nothing there.
const BOUNDS: &[&str] = &[
    "default_transaction_isolation = 'read committed'",
    "idle_in_transaction_session_timeout = '2s'",
    "lock_timeout = '1s'",
    "jit = off",
];

/// A queue can grow a thousandfold between two runs of `ANALYZE`. With these, each statement has
/// one plan, through its index, whatever the statistics say.
const FIXED_PLANS: &[&str] = &[
    "statement_timeout = '6s'",
    "plan_cache_mode = force_generic_plan",
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "enable_sort = off",
];

/// An operator's filters differ from call to call, and may read every row.
const AD_HOC_PLANS: &[&str] = &["statement_timeout = '55s'", "plan_cache_mode = force_custom_plan"];

impl Server {
    pub(super) fn new(pool: PgPool) -> Self {
        Self { pool, shares_sessions: false, resets: watch::Sender::new(()) }
    }

    /// Goes through a pool of one, because nothing else runs the user's `after_connect`.
    pub(super) async fn connect(&self) -> Result<PgConnection, sqlx::Error> {
        if self.pool.is_closed() {
            return Err(sqlx::Error::PoolClosed);
        }
        let options = self.pool.options().clone().min_connections(0).max_connections(1);
        let pool = options.connect_lazy_with((*self.pool.connect_options()).clone());
        Ok(pool.acquire().await?.detach())
    }

    /// What sets a session up for `purpose` or, where sessions are shared, begins each step.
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
        setup.extend(BOUNDS.iter().chain(plans).map(|setting| format!("SET {scope} {setting};")));
        if purpose == Purpose::Intake {
            // A 200 must not outrun the disk, even where other sessions commit asynchronously.
            setup += &format!(
                "SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), {})",
                self.shares_sessions
            );
        }
        Some(setup)
    }

    /// Sorts an error by whether the connection can be used again.
    pub(super) fn classify(&self, error: sqlx::Error) -> StoreError {
        const READ_ONLY: &str = "25006";
        const DEADLOCK: &str = "40P01";
        const TIMED_OUT: &str = "57014";
        // The classes for connections, resources, shutdowns and the server's own failures.
        const OF_THE_SERVER: [&str; 5] = ["08", "25", "53", "57", "58"];
        let is_refusal = match code(&error).as_deref() {
            Some(LOCK_TIMED_OUT | DEADLOCK) => return StoreError::Locked(error.into()),
            Some(READ_ONLY) => {
                self.resets.send_replace(());
                false
            }
            Some(code) => {
                code == TIMED_OUT || !OF_THE_SERVER.iter().any(|class| code.starts_with(class))
            }
            None => false,
        };
        if is_refusal {
            StoreError::Refused(error.into())
        } else {
            StoreError::Unavailable(error.into())
        }
    }
}

impl Purpose {
    /// Longer than the server's own timeout, so that running out of it means a dead link.
    pub(super) fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Intake | Self::Work => 7,
            // Its commit runs the user's deferred triggers, and has no timeout on the server.
            Self::Handler => 25,
            Self::Admin => 60,
        })
    }
}

/// The error's SQLSTATE.
pub(super) fn code(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}
