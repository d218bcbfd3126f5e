//! Hookward's stores on SQLite (feature `sqlite`) and Postgres (feature `postgres`).
//!
//! Each is both an [inbox store](hookward::inbox) and a [dedupe store](hookward::dedupe). They use
//! only tables named `hookward_*`, so they can share a database, and transactions, with your own
//! tables.
//!
//! ```
//! # #[cfg(not(feature = "sqlite"))] fn main() {}
//! # #[cfg(feature = "sqlite")]
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! use hookward::inbox::{Inbox, InboxAdmin, Worker};
//! use hookward::testing::{Sender, doquill};
//! use hookward::{Provider, WebhookEvent};
//! use hookward_sqlx::SqliteStore;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("webhooks.db");
//!
//! let store = SqliteStore::open(&path).await?;
//! let sender = Sender::random(Provider::doquill());
//! sender.request(doquill::ping()).deliver(&Inbox::new(store.clone(), "renders"), None).await;
//! store.close().await;
//!
//! // The delivery is still there after a restart.
//! let store = SqliteStore::open(&path).await?;
//! let worker = Worker::new(Inbox::new(store.clone(), "renders"), async |webhook: WebhookEvent| {
//!     println!("{:?}", webhook.event);
//!     Ok(())
//! });
//! worker.run_until_idle().await?;
//! assert_eq!(store.stats(None).await?.done, 1);
//! # Ok(()) }
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(any(feature = "sqlite", feature = "postgres")), allow(unused))]

mod admin;
mod error;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use error::OpenError;
#[cfg(feature = "postgres")]
pub use postgres::{PgStore, PgTransaction};
#[cfg(feature = "sqlite")]
pub use sqlite::{SqliteStore, SqliteTransaction};
