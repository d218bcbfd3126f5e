//! What any server needs, webhooks or not. Replace it with what your service already has.

use std::{
    env,
    io::{IsTerminal, stderr},
};

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{filter::Targets, prelude::*};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub fn listen_address() -> String {
    env::var("LISTEN_ADDR").map_or("127.0.0.1:3000".to_owned(), |address| address.trim().to_owned())
}

/// Logs go to stderr. `RUST_LOG=debug` adds a span and a line for every delivery.
pub fn init_logging() -> Result<(), BoxError> {
    let filter: Targets = env::var("RUST_LOG").as_deref().unwrap_or("warn").parse()?;
    let log =
        tracing_subscriber::fmt::layer().with_writer(stderr).with_ansi(stderr().is_terminal());
    Ok(tracing_subscriber::registry().with(log).with(filter).try_init()?)
}

/// Completes on SIGTERM or Ctrl-C.
pub fn stop_signal() -> Result<impl Future<Output = ()>, BoxError> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
