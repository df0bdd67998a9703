//! The process: starting, running and stopping.

mod connection;
mod listener;
mod logging;
mod machine;
mod signals;
mod stall;
mod start;
mod tls;

use std::io::Write;
use std::process::{self, ExitCode};
use std::sync::mpsc::Receiver;
use std::{env, io, panic};

use crate::{Args, Engine, Job};
use start::{Running, StartError};

/// Opens the store and serves it until SIGTERM or Ctrl-C. It takes over the process: its signals,
/// its log, its panics and its end.
///
/// `committer` runs on the calling thread. It must pass every job in the channel to
/// [`Engine::commit`], in order, and return once the channel has closed.
pub fn serve(args: Args, committer: impl FnOnce(Receiver<Job>, &mut Engine)) -> ExitCode {
    // Half a commit must not be served, so no thread's panic is survived.
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        process::abort();
    }));
    let _flush_log = logging::start();

    let Running { runtime, server, queue, mut engine } = match start::start(args) {
        Ok(running) => running,
        Err(error) => return report(&error),
    };
    committer(queue, &mut engine);
    if let Err(cause) = engine.into_store().close() {
        tracing::error!(%cause, "the log could not be marked as cleanly closed");
    }
    let _ = runtime.block_on(server);
    runtime.shutdown_background();
    tracing::info!("stopped");
    ExitCode::SUCCESS
}

fn report(error: &StartError) -> ExitCode {
    let program = env::current_exe().unwrap_or_default();
    let program = program.file_name().unwrap_or_default().display();
    let _ = writeln!(io::stderr(), "{program}: {error}");
    ExitCode::from(if error.is_usage() { 2 } else { 1 })
}
