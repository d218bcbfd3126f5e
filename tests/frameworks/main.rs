//! One table of cases, through axum and actix-web, over HTTP/1.1 and HTTP/2 on real sockets.

mod bodies;
mod dedupe;
mod events;
mod mounting;
mod providers;
mod replies;
mod rotation;
mod serve;
mod stack;
mod store_timeout;
mod tenants;
