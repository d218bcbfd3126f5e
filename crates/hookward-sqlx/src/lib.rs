//! Hookward's stores on SQLite (feature `sqlite`) and Postgres (feature `postgres`).
//!
//! Each is both an [inbox store](hookward::inbox) and a [dedupe store](hookward::dedupe). They keep
//! to tables named `hookward_*`, so they can share a database, and transactions, with your own.
//!
//! ```no_run
//! # #[cfg(feature = "sqlite")]
//! # async fn run() -> Result<(), hookward::BoxError> {
//! use hookward::WebhookEvent;
//! use hookward::inbox::{Inbox, Worker};
//!
//! let inbox = Inbox::new(hookward_sqlx::SqliteStore::open("webhooks.db").await?, "renders");
//! let worker = Worker::new(inbox, |webhook: WebhookEvent| async move {
//!     println!("{:?}", webhook.event);
//!     Ok(())
//! });
//! worker.run_until(std::future::pending()).await?;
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
