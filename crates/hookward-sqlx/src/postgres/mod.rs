mod admin;
mod connections;
mod dedupe;
mod inbox;
mod notify;
mod open;
mod server;
mod transaction;

use std::{fmt, sync::Arc};

use connections::Connections;
use server::{Purpose, Server};
use sqlx::PgPool;
pub use transaction::PgTransaction;

use crate::OpenError;

/// A store in Postgres, for any number of replicas. Its tables go in the pool's default schema.
///
/// It takes no connections from your pool, so neither can starve the other. It opens its own on
/// demand, with the pool's options and its `after_connect` hook:
///
/// | For | At most |
/// |---|---|
/// | Handlers' transactions | The pool's `max_connections` less two, and at least one |
/// | Storing deliveries and dedupe | The same number; an inbox uses one or two |
/// | Workers | 3, and one each for renewing leases and for listening |
/// | [`InboxAdmin`](hookward::inbox::InboxAdmin) | 2 |
///
/// Clones share their connections.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// use hookward::inbox::{Inbox, InboxAdmin, State};
/// use hookward::{Provider, testing::Sender};
///
/// let pool = sqlx::PgPool::connect("postgres://localhost/app").await?;
/// let store = hookward_sqlx::PgStore::open(pool).await?;
///
/// let inbox = Inbox::new(store.clone(), "renders");
/// Sender::random(Provider::doquill()).request("{}").deliver(&inbox, None).await;
/// assert_eq!(store.count(Some("renders"), State::Pending).await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PgStore(Arc<Shared>);

struct Shared {
    server: Arc<Server>,
    intake: Connections,
    work: Connections,
    leases: Connections,
    transactions: Connections,
    admin: Connections,
    notifier: notify::Notifier,
}

impl PgStore {
    /// The migrations as plain SQL, oldest first, for use with your own migration tool.
    pub const MIGRATIONS: &[&str] = &[
        include_str!("../../migrations/postgres/0001.sql"),
        include_str!("../../migrations/postgres/0002.sql"),
    ];

    /// Connects with `pool`'s options, and migrates the database as needed. Replicas may call this
    /// concurrently.
    pub async fn open(pool: PgPool) -> Result<Self, OpenError> {
        open::prepare(pool, true).await.map(Self::new)
    }

    /// Uses a database that is already migrated. It creates and alters nothing.
    pub async fn attach(pool: PgPool) -> Result<Self, OpenError> {
        open::prepare(pool, false).await.map(Self::new)
    }

    fn new(server: Server) -> Self {
        let max_connections =
            server.pool.options().get_max_connections().saturating_sub(2).max(1) as usize;
        let server = Arc::new(server);
        let connections = |purpose, size| Connections::new(server.clone(), purpose, size);
        Self(Arc::new(Shared {
            intake: connections(Purpose::Intake, max_connections),
            work: connections(Purpose::Work, 3),
            leases: connections(Purpose::Work, 1),
            transactions: connections(Purpose::Handler, max_connections),
            admin: connections(Purpose::Admin, 2),
            notifier: notify::Notifier::default(),
            server,
        }))
    }
}

impl fmt::Debug for PgStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PgStore").finish_non_exhaustive()
    }
}
