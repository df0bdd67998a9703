//! `kvctl load`. A line is flushed after each acknowledgement and never before it, so the list is a
//! lower bound on what must survive a crash.

use std::path::PathBuf;
use std::time::Instant;

use crate::acked;
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::{output, progress};

/// Write test keys one at a time, and record those that were acknowledged
///
/// The keys are key-000000, key-000001 and so on. It never retries, so it stops as soon as the
/// server does. The list is replaced only at the first acknowledgement.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl load --count 10000 --acked acked.txt
  kvctl verify --acked acked.txt")]
pub(crate) struct Load {
    /// How many keys to write
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Write a line here for each acknowledged key, for `kvctl verify`; the first replaces what
    /// the file held
    #[arg(long, value_name = "FILE")]
    acked: Option<PathBuf>,
}

impl Load {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.plain_client()?;
        let path = self.acked.unwrap_or("/dev/null".into());
        let unwritable = |error| format!("cannot write {}: {error}", path.display());
        let mut list = acked::List::open(&path).map_err(unwritable).map_err(Failure::usage)?;
        let bar = progress::counting("writes", Some(self.count));
        let started = Instant::now();
        let loaded = (0..self.count).try_for_each(|number| {
            let key = format!("key-{number:06}");
            let version = client.put(&key, acked::value_of(&key))?;
            bar.inc(1);
            list.add(&key, version)
                .and_then(|()| list.flush())
                .map_err(unwritable)
                .map_err(Failure::unfinished)
        });
        let (writes, seconds) = (bar.position(), started.elapsed().as_secs_f64());
        bar.finish_and_clear();
        let printed = if settings.json {
            output::json(&json!({"acknowledged": writes, "seconds": seconds}))
        } else {
            let rate = writes as f64 / seconds;
            output::line(format_args!(
                "{writes} writes acknowledged in {seconds:.2} s, {rate:.0} writes per second"
            ))
        };
        loaded.and(printed)
    }
}
