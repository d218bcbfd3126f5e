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
/// It takes nothing from your pool, so neither can starve the other. It opens connections of its
/// own as it needs them, with the pool's options and its `after_connect`:
///
/// | For | At most |
/// |---|---|
/// | Handlers' transactions | The pool's `max_connections` less two, and at least one |
/// | Storing deliveries and dedupe | As many; an inbox uses one or two |
/// | Workers | 3, and one each for renewing leases and for listening |
/// | [`InboxAdmin`](hookward::inbox::InboxAdmin) | 2 |
///
/// Clones share their connections.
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
    /// The migrations as plain SQL, oldest first, for those who apply their own.
    pub const MIGRATIONS: &[&str] = &[
        include_str!("../../migrations/postgres/0001.sql"),
        include_str!("../../migrations/postgres/0002.sql"),
    ];

    /// Connects as `pool` does, and migrates the database as needed. Replicas may start together.
    pub async fn open(pool: PgPool) -> Result<Self, OpenError> {
        open::prepare(pool, true).await.map(Self::on)
    }

    /// Uses a database that is already migrated. It creates and alters nothing.
    pub async fn attach(pool: PgPool) -> Result<Self, OpenError> {
        open::prepare(pool, false).await.map(Self::on)
    }

    fn on(server: Server) -> Self {
        let most = server.pool.options().get_max_connections().saturating_sub(2).max(1) as usize;
        let server = Arc::new(server);
        let connections = |purpose, size| Connections::new(server.clone(), purpose, size);
        Self(Arc::new(Shared {
            intake: connections(Purpose::Intake, most),
            work: connections(Purpose::Work, 3),
            leases: connections(Purpose::Work, 1),
            transactions: connections(Purpose::Handler, most),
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
