//! Standard output, and the log on standard error: text for a terminal, else JSON Lines.
//!
//! Either may be a pipe that nobody reads, and a write to a full pipe blocks for ever. That must
//! not hold up a request, the start or the exit, so only threads that nothing depends on write.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tracing_appender::non_blocking::NonBlockingBuilder;

/// Past this many unwritten lines new ones are dropped.
const MAX_BUFFERED_LINES: usize = 1024;
const SAY_WITHIN: Duration = Duration::from_secs(1);
/// What is left of the five seconds that a stop may take.
const FLUSH_WITHIN: Duration = Duration::from_millis(400);
const ACCESS_LOG_BYTES: usize = 1 << 20;
const WRITE_ACCESS_LOG_EVERY: Duration = Duration::from_millis(20);

pub(super) static ACCESS_LOG: AccessLog =
    AccessLog { unwritten: Mutex::new(Vec::new()), writing: Mutex::new(Vec::new()) };

/// The access log has a buffer of its own, so that it cannot crowd out other messages. It is written
/// many lines at a time, so that a request wakes no thread.
pub(super) struct AccessLog {
    unwritten: Mutex<Vec<u8>>,
    writing: Mutex<Vec<u8>>,
}

impl AccessLog {
    pub(super) fn start(&'static self) {
        thread::spawn(|| {
            loop {
                thread::sleep(WRITE_ACCESS_LOG_EVERY);
                self.flush();
            }
        });
    }

    /// Returns false if the line was dropped, because too many are unwritten.
    pub(super) fn add(&self, line: &impl Serialize) -> bool {
        let mut unwritten = self.unwritten.lock();
        let fits = unwritten.len() < ACCESS_LOG_BYTES;
        if fits {
            serde_json::to_writer(&mut *unwritten, line).expect("a line is plain data");
            unwritten.push(b'\n');
        }
        fits
    }

    fn flush(&self) {
        let mut writing = self.writing.lock();
        std::mem::swap(&mut *writing, &mut *self.unwritten.lock());
        if !writing.is_empty() {
            let _ = io::stderr().write_all(&writing);
            writing.clear();
        }
    }
}

/// Starts the thread that writes the log. Returns a function that flushes and ends it.
pub(super) fn start_log() -> impl FnOnce() {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES);
    let (writer, guard) = builder.finish(io::stderr());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    // A program that has set up its own log keeps it.
    let _ = match io::stderr().is_terminal() {
        true => log.try_init(),
        false => log.json().flatten_event(true).try_init(),
    };
    || {
        wait_at_most(FLUSH_WITHIN, || {
            ACCESS_LOG.flush();
            drop(guard);
        })
    }
}

/// Prints a line. A closed or full standard output is no reason not to serve.
pub(super) fn say(line: String) {
    wait_at_most(SAY_WITHIN, move || drop(writeln!(io::stdout(), "{line}")));
}

/// Runs `write` on a thread of its own, which is left behind if it takes longer than `limit`.
fn wait_at_most(limit: Duration, write: impl FnOnce() + Send + 'static) {
    let (done, finished) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        write();
        let _ = done.send(());
    });
    let _ = finished.recv_timeout(limit);
}
