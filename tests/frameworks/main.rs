//! One table of cases, through axum and actix-web, over HTTP/1.1 and HTTP/2 on real sockets.

mod bodies;
mod dedupe;
mod mounting;
mod providers;
mod replies;
mod serve;
mod stack;
mod tenants;
