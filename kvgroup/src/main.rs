//! The server that users run: every write that is waiting shares one sync.

#[path = "../../kvd/src/allocator.rs"]
mod allocator;
mod committer;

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
    /// Has no effect: the server always gathers the writes of clients that it has just answered
    #[arg(long, env = "KV_GATHER", value_parser = BoolishValueParser::new())]
    gather: bool,

    #[command(flatten)]
    server: kvd::Args,
}

fn main() -> ExitCode {
    let Cli { gather: _, server } = Cli::parse();
    let max_writes = server.batch.get();
    kvd::serve(server, |queue, engine| committer::run(&queue, engine, max_writes))
}
