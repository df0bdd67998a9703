//! The server that users run: every write that is waiting shares one sync.

#[path = "../../kvd/src/allocator.rs"]
mod allocator;
mod batch;
mod committer;
mod gather;

use std::process::ExitCode;

use clap::Parser;
use clap::builder::BoolishValueParser;

const EXAMPLES: &str = "\
Examples:
  kvgroup --data /var/lib/kvgroup
  curl -X PUT -d hello localhost:7001/v1/keys/greeting
  curl localhost:7001/v1/keys/greeting";

/// A durable key-value server that you drive with curl.
///
/// It answers a write only once that is on disk, and all writes that are waiting share one sync.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    /// On a slow disk, wait a moment before each sync for the clients that were just answered
    #[arg(long, env = "KV_GATHER", value_parser = BoolishValueParser::new())]
    gather: bool,

    #[command(flatten)]
    server: kvd::Args,
}

fn main() -> ExitCode {
    let Cli { gather, server } = Cli::parse();
    let max_writes = server.batch.get();
    kvd::serve(server, |queue, engine| committer::run(&queue, engine, max_writes, gather))
}
