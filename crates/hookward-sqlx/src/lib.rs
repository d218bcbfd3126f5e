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

// What both databases share is in macros. As generic code it would need a page of sqlx bounds.
#[macro_use]
mod admin;
#[macro_use]
mod dedupe;
#[macro_use]
mod inbox;
#[macro_use]
mod schema;
#[macro_use]
mod writer;

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use inbox::StoreTransaction;
#[cfg(feature = "postgres")]
pub use postgres::PgStore;
pub use schema::OpenError;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

/// Capped so that adding the current time cannot overflow.
fn millis(time: std::time::Duration) -> i64 {
    i64::try_from(time.as_millis()).unwrap_or(i64::MAX).min(i64::MAX / 2)
}
