//! The process: flags, sockets, TLS and signals.
//!
//! [`start`] opens the store and puts the other layers together. The [`listener`] then accepts on the
//! network threads while the calling thread commits, until [`signals`] closes the write queue. The
//! committer finishes what is in it, the store is closed, and the last answers go out.

mod allocator;
mod args;
mod callers;
mod common_name;
mod connection;
mod http2;
mod limits;
mod listener;
mod machine;
mod open;
mod output;
mod probes;
mod protocols;
mod signals;
mod slots;
mod socket;
mod standby;
mod start;
mod tls;

use std::io::Write;
use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, io, panic};

use tokio::time::timeout;

use crate::committer;
pub use args::Args;
use start::{Running, StartError};

/// The last answers get this long before the archive is released, after which they are refused.
const ANSWER_BEFORE_RELEASE: Duration = Duration::from_millis(300);

/// Opens the store and serves it until SIGTERM or Ctrl-C. It takes over the process: its signals,
/// its log, its panics and its end.
pub fn serve(args: Args) -> ExitCode {
    // Half a commit must not be served, so no thread's panic is survived.
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        process::abort();
    }));
    let flush_log = output::start_log();
    let max_writes = args.batch.get();
    let served = start::start(args).map(|running| run(running, max_writes));
    flush_log();
    served.unwrap_or_else(|error| report(&error))
}

fn run(running: Running, max_writes: usize) -> ExitCode {
    let Running { runtime, service, mut server, queue, mut engine, owner } = running;
    committer::run(&queue, &mut engine, max_writes);
    owner.as_ref().inspect(|owner| owner.flush(signals::EXIT_AFTER));
    if let Err(cause) = engine.into_store().close()
        && !service.is_replaced()
    {
        tracing::error!(%cause, "the log could not be marked as cleanly closed");
    }
    let answered = runtime.block_on(async { timeout(ANSWER_BEFORE_RELEASE, &mut server).await });
    owner.inspect(|owner| owner.release());
    if answered.is_err() {
        let _ = runtime.block_on(server);
    }
    runtime.shutdown_background();
    tracing::info!("stopped");
    ExitCode::from(signals::exit_code(service))
}

fn report(error: &StartError) -> ExitCode {
    let program = env::current_exe().unwrap_or_default();
    let program = program.file_name().unwrap_or_default().display();
    let _ = writeln!(io::stderr(), "{program}: {error}");
    ExitCode::from(if error.is_usage() { 2 } else { 1 })
}
