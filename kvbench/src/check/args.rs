//! The flags of a check.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ValueEnum, value_parser};

use crate::load;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Fault {
    /// `kill -9`, and a restart on the same directory
    Kill,
    /// `kill -9`, and a restore from the archive into an empty directory
    LoseDisk,
    /// SIGSTOP, a takeover by a second server, and SIGCONT while clients still send to the first
    Pause,
    /// `kill -9` of the owner in a pair with --standby, and no help with the takeover
    Failover,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server to start: a path, or a name to find beside kvbench or on the PATH
    #[arg(long, default_value = "kvgroup")]
    pub(super) program: String,
    /// How many operations to record, at least
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(1..=100_000_000))]
    pub(super) operations: u64,
    /// How many times to kill the server under load
    #[arg(long, default_value_t = 10, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(..=1_000_000))]
    pub(super) kills: u32,
    /// What each kill is. `lose-disk` and `pause` pass only with `-- --archive-wait`
    #[arg(long, value_enum, default_value_t = Fault::Kill)]
    pub(super) fault: Fault,
    /// A directory or s3://bucket/prefix, below which the server gets a new archive [default: none
    /// with `--fault kill`, else a directory beside the store]
    #[arg(long, value_name = "URL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) archive: Option<String>,
    /// Concurrent clients
    #[arg(long, default_value_t = 16, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=256))]
    pub(super) clients: u32,
    /// Decides the requests and when the kills come, but not how they interleave [default: random]
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    /// How long the checker may search each group of about 1,000 operations
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = load::duration)]
    pub(super) timeout: Duration,
    /// Where to make a directory for the store, which is kept only if the check does not pass
    #[arg(long, default_value = ".", value_name = "DIR")]
    pub(super) scratch: PathBuf,
    /// Flags for the server, such as `-- --batch 4`
    #[arg(last = true, value_name = "SERVER FLAGS")]
    pub(super) server_flags: Vec<String>,
}
