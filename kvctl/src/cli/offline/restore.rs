//! `kvctl restore`.

use std::path::PathBuf;

use super::{in_json, in_words};
use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::{output, progress};

/// Make a store's directory from a backup
///
/// It refuses a directory that holds data, and a backup that is cut short or damaged. Versions go
/// on from a number above any that the old store can have given out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl restore store.backup --data restored && kvgroup --data restored")]
pub(crate) struct Restore {
    /// The file that `kvctl backup` wrote
    file: PathBuf,
    /// The directory to make
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
}

impl Restore {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let summary = progress::during("restoring", || kv::restore(&self.file, &self.data))
            .map_err(|error| Failure::from(error).context("nothing was restored"))?;
        if settings.json {
            return output::json(&in_json(&summary));
        }
        output::line(format_args!("restored {} into {}", in_words(&summary), self.data.display()))
    }
}
