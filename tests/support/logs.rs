//! Collects what each thread logs, at debug level and above.

use std::{cell::RefCell, io};

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::format::FmtSpan,
    prelude::*,
};

thread_local!(static LINES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What this thread has logged since the last call. The first call starts the capture.
pub fn take() -> String {
    static START: std::sync::Once = std::sync::Once::new();
    START.call_once(|| {
        let log = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .with_span_events(FmtSpan::CLOSE)
            .with_writer(|| ThisThread);
        tracing_subscriber::registry()
            .with(log)
            .with(Targets::new().with_target("hookward", LevelFilter::DEBUG))
            .init();
    });
    String::from_utf8(LINES.take()).unwrap()
}
