//! A dashboard for an [inbox](hookward::inbox), in axum (feature `axum`) or actix-web (feature `actix`).
//!
//! It shows customers' data, so it takes a guard of yours, which is asked before every request.
//! Changes are POSTs, and are refused unless the browser says that they come from the same origin.
//! Pages have no script, and load nothing from elsewhere.
//!
//! The whole dashboard is one path, and its links differ only in their query. So it works wherever
//! it is mounted, and behind a proxy that rewrites paths.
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
    /// See everything, bodies included, and change nothing.
    ReadOnly,
    /// Also retry, erase, delete, pause and resume.
    ReadWrite,
}
