/// Why a store could not be opened.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The database could not be reached, or refused.
    #[error("cannot open the webhook store: {0}")]
    Database(#[from] sqlx::Error),
    /// `attach` found none of Hookward's tables.
    #[error("the database is not a Hookward inbox; migrate it first")]
    NotAnInbox,
    /// The tables are of a version that this release does not work with.
    #[error(
        "the database has Hookward's schema version {found}, and this program needs {needed}; upgrade the older of the two"
    )]
    Version {
        /// The database's version.
        found: usize,
        /// This release's version.
        needed: usize,
    },
    /// The SQLite database is in memory, or somewhere that cannot have a write-ahead log.
    #[error("the SQLite database would not be durable; give the path of a file on a local disk")]
    NotDurable,
}

// `main` prints the `Debug` form of its error, and the operator should get the sentence.
impl std::fmt::Debug for OpenError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// Adds versioning to a store that has `MIGRATIONS`. `$lock` begins a transaction that only one
/// process can be in, and `$exists` selects a row if the version table is there.
macro_rules! impl_schema {
    ($store:ty, $db:ty, lock: $lock:expr, exists: $exists:expr) => {
        impl $store {
            async fn version(
                connection: &mut <$db as sqlx::Database>::Connection,
            ) -> Result<usize, sqlx::Error> {
                if sqlx::query($exists).fetch_all(&mut *connection).await?.is_empty() {
                    return Ok(0);
                }
                let version: i64 =
                    sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM hookward_schema")
                        .fetch_one(connection)
                        .await?;
                Ok(version.try_into().unwrap_or(usize::MAX))
            }

            async fn check_version(&self) -> Result<(), OpenError> {
                match Self::version(&mut *self.pool.acquire().await?).await? {
                    0 => Err(OpenError::NotAnInbox),
                    found if found == Self::MIGRATIONS.len() => Ok(()),
                    found => Err(OpenError::Version { found, needed: Self::MIGRATIONS.len() }),
                }
            }

            async fn migrate(&self) -> Result<(), OpenError> {
                // An up-to-date database is neither locked nor altered, so it needs no such rights.
                if self.check_version().await.is_ok() {
                    return Ok(());
                }
                let mut transaction = self.pool.begin_with($lock).await?;
                for migration in
                    Self::MIGRATIONS.iter().skip(Self::version(&mut transaction).await?)
                {
                    sqlx::Executor::execute(&mut *transaction, sqlx::raw_sql(*migration)).await?;
                }
                transaction.commit().await?;
                self.check_version().await
            }
        }
    };
}
