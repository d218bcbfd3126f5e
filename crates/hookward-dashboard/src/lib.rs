//! A dashboard for an [inbox](hookward::inbox), in axum (feature `axum`) or actix-web (feature `actix`).
//!
//! It shows customers' data, so it requires a guard, which is called for every request. Changes are
//! POST requests, and are rejected unless the browser marks them as same-origin, which prevents
//! CSRF. Pages have no JavaScript, and load nothing from other hosts.
//!
//! The whole dashboard is served from one path, and its links differ only in their query string. So
//! it works wherever it is mounted, and behind a proxy that rewrites paths.
//!
//! ```
//! # #[cfg(not(feature = "axum"))] fn main() {}
//! # #[cfg(feature = "axum")]
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! use axum::http::{Request, StatusCode};
//! use axum::{Router, body::Body};
//! use hookward_dashboard::{Access, axum::dashboard};
//! use tower_service::Service;
//!
//! let store = hookward::testing::MemoryInboxStore::new();
//! // A real guard checks who is signed in.
//! let guard = async |_| Ok::<_, StatusCode>(Access::ReadOnly);
//! let mut app = Router::new().nest_service("/admin/webhooks", dashboard(store, guard));
//!
//! let view = Request::get("/admin/webhooks").body(Body::empty())?;
//! assert_eq!(app.call(view).await?.status(), 200);
//!
//! let pause = Request::post("/admin/webhooks?do=pause&endpoint=renders");
//! let pause = pause.header("sec-fetch-site", "same-origin").body(Body::empty())?;
//! assert_eq!(app.call(pause).await?.status(), 403);
//! # Ok(()) }
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(any(feature = "actix", feature = "axum")), allow(unused))]

#[cfg(feature = "actix")]
pub mod actix;
#[cfg(feature = "axum")]
pub mod axum;
mod body;
mod chart;
mod jobs;
mod pages;
mod query;
mod reply;
mod site;
mod words;

/// What a guard lets a request do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// View everything, including bodies, but change nothing.
    ReadOnly,
    /// Also retry, erase, delete, pause and resume.
    ReadWrite,
}
