//! The server's log, on standard error: text for a terminal, and JSON Lines for anything else.

use std::io::{self, IsTerminal};

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// Past this many unwritten lines new ones are dropped, so a stuck log holds up no request.
const MAX_BUFFERED_LINES: usize = 1024;

/// Starts the thread that writes the log. Dropping the guard flushes it.
pub(super) fn start() -> WorkerGuard {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES);
    let (writer, guard) = builder.finish(io::stderr());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    // A program that has set up its own log keeps it.
    let _ = match io::stderr().is_terminal() {
        true => log.try_init(),
        false => log.json().flatten_event(true).try_init(),
    };
    guard
}
