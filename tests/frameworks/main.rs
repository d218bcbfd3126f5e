//! One table of cases, through axum and actix-web, over HTTP/1.1 and HTTP/2 on real sockets.

mod batches;
mod bodies;
mod dedupe;
mod events;
mod handshakes;
mod mounting;
mod providers;
mod replies;
mod rotation;
mod serve;
mod stack;
mod store_timeout;
mod tenants;
mod wanted;
