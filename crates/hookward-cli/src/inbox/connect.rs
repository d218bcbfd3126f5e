//! Opens the database. Error messages never quote its URL, which may contain a password.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use hookward::inbox::InboxAdmin;
use hookward_sqlx::{PgStore, SqliteStore};
use sqlx::{
    ConnectOptions, Connection, PgPool, postgres::PgConnectOptions, sqlite::SqliteConnectOptions,
};
use tokio::time::timeout;

use crate::{Failed, url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Database {
    /// A postgres:// URL, a sqlite: URL or the path of a SQLite file
    #[arg(
        long,
        global = true,
        value_name = "URL_OR_PATH",
        env = "DATABASE_URL",
        hide_env_values = true
    )]
    database: Option<String>,
}

pub(crate) enum Store {
    Sqlite(SqliteStore),
    Postgres(PgStore, PgPool),
}

impl Database {
    /// Creates nothing unless `migrate` is set.
    pub(crate) async fn open(self, migrate: bool) -> Result<Store> {
        let address =
            self.database.context("no database was given; use --database or set DATABASE_URL")?;
        open(address.trim(), migrate).await
    }
}

impl Store {
    pub(crate) fn admin(&self) -> Arc<dyn InboxAdmin> {
        match self {
            Self::Sqlite(store) => Arc::new(store.clone()),
            Self::Postgres(store, _) => Arc::new(store.clone()),
        }
    }

    pub(crate) async fn close(self) {
        match self {
            Self::Sqlite(store) => store.close().await,
            Self::Postgres(_, pool) => pool.close().await,
        }
    }
}

async fn open(address: &str, migrate: bool) -> Result<Store> {
    let scheme = address.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
    match scheme.as_deref() {
        Some("postgres" | "postgresql") => {
            postgres(address.parse().map_err(bad_url)?, migrate).await
        }
        Some("sqlite") => sqlite(address.parse().map_err(bad_url)?, migrate).await,
        _ if address.is_empty() || address.contains("://") || url::may_hold_password(address) => {
            bail!("the database must be a postgres:// URL, a sqlite: URL or a SQLite file's path")
        }
        _ => sqlite(SqliteConnectOptions::new().filename(address), migrate).await,
    }
}

async fn sqlite(options: SqliteConnectOptions, migrate: bool) -> Result<Store> {
    if migrate {
        return Ok(Store::Sqlite(SqliteStore::open_with(options).await.map_err(message_only)?));
    }
    ensure!(
        options.get_filename().is_file(),
        "there is no SQLite file at the database's path; check it, or run `hookward inbox migrate`"
    );
    Ok(Store::Sqlite(SqliteStore::attach(options).await.map_err(message_only)?))
}

async fn postgres(options: PgConnectOptions, migrate: bool) -> Result<Store> {
    // A pool would retry a refused connection until its timeout, and then report only the timeout.
    let cause =
        match timeout(CONNECT_TIMEOUT, async { options.connect().await?.close().await }).await {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some(format!("no answer in {CONNECT_TIMEOUT:?}")),
        };
    if let Some(cause) = cause {
        bail!(Failed(format!("cannot connect to Postgres: {cause}")));
    }
    let pool = PgPool::connect_lazy_with(options);
    let store = if migrate {
        PgStore::open(pool.clone()).await
    } else {
        PgStore::attach(pool.clone()).await
    };
    Ok(Store::Postgres(store.map_err(message_only)?, pool))
}

fn bad_url(error: sqlx::Error) -> anyhow::Error {
    anyhow!("the database URL is not valid: {error}")
}

/// Keeps only the message. It already includes its source's, which anyhow would print again.
fn message_only(error: hookward_sqlx::OpenError) -> anyhow::Error {
    anyhow!("{error}")
}
