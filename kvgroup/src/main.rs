//! The server that users run: every write that is waiting shares one sync.

use std::process::ExitCode;

use clap::Parser;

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
    #[command(flatten)]
    server: kvgroup::Args,
}

fn main() -> ExitCode {
    kvgroup::serve(Cli::parse().server)
}
