//! The baseline server: one sync for each write.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;

/// A durable key-value server that syncs once for each write.
///
/// It is the baseline that kvgroup is measured against: the same API and the same data, without
/// group commit, so --batch has no effect.
#[derive(Parser)]
#[command(name = "kvd", version)]
struct Cli {
    #[command(flatten)]
    server: kvgroup::Args,
}

fn main() -> ExitCode {
    let mut args = Cli::parse().server;
    args.batch = NonZeroUsize::MIN;
    kvgroup::serve(args)
}
