//! `kvctl restore`. The backup is read once from start to end, so it may come from a pipe, and no
//! store is made until its last frame has been checked.

use std::path::{Path, PathBuf};

use super::{in_json, in_words};
use crate::failure::{Failure, Result};
use crate::input::Source;
use crate::settings::Settings;
use crate::{output, progress};

/// Make a store's directory from a backup
///
/// It refuses a directory that holds data, and a backup that is cut short or damaged. Versions go
/// on from a number above any that the old store can have given out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl restore store.backup --data restored && kvgroup --data restored
  zcat store.backup.gz | kvctl restore - --data restored")]
pub(crate) struct Restore {
    /// The file that `kvctl backup` wrote, a pipe, or - for standard input
    file: PathBuf,
    /// The directory to make
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
}

impl Restore {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let restored = if self.file == Path::new("-") {
            let Source { name, reader } = Source::open(&self.file)?;
            progress::during("restoring", || kv::restore_stream(reader, name, &self.data))
        } else {
            progress::during("restoring", || kv::restore(&self.file, &self.data))
        };
        let summary =
            restored.map_err(|error| Failure::from(error).context("nothing was restored"))?;
        if settings.json {
            return output::json(&in_json(&summary));
        }
        output::line(format_args!("restored {} into {}", in_words(&summary), self.data.display()))
    }
}
