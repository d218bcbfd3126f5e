/// Why a store could not be opened.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The database could not be reached, or returned an error.
    #[error("cannot open the webhook store: {0}")]
    Database(#[from] sqlx::Error),
    /// `attach` found none of Hookward's tables.
    #[error("the database is not a Hookward inbox; migrate it first")]
    NotAnInbox,
    /// The schema version is not the one that this release needs.
    #[error(
        "the database has Hookward's schema version {found}, and this program needs {needed}; upgrade the older of the two"
    )]
    Version {
        /// The database's version.
        found: usize,
        /// This release's version.
        needed: usize,
    },
    /// The SQLite database is in memory, or on a file system that does not support a write-ahead
    /// log.
    #[error("the SQLite database would not be durable; give the path of a file on a local disk")]
    NotDurable,
    /// A connection pooler shares server sessions among clients without tracking their prepared
    /// statements, so one client's values could be bound to another's statement.
    #[error(
        "a connection pooler in transaction mode would mix up prepared statements; connect directly, use session mode, \
         or use PgBouncer 1.21 or later with max_prepared_statements above 0 and sqlx's statement cache on"
    )]
    UnsafePooler,
}

// An error returned from `main` is printed with `Debug`, and the operator should see the message.
impl std::fmt::Debug for OpenError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl OpenError {
    /// Fails unless every migration is applied. `found` is the database's schema version, or zero
    /// if it has none.
    pub(crate) fn check_version(found: usize, migrations: &[&str]) -> Result<(), Self> {
        match migrations.len() {
            _ if found == 0 => Err(Self::NotAnInbox),
            needed if found == needed => Ok(()),
            needed => Err(Self::Version { found, needed }),
        }
    }
}
