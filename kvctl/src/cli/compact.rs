//! `kvctl compact`.

use indicatif::HumanBytes;

use crate::failure::Result;
use crate::settings::Settings;
use crate::{output, progress};

/// Have the server take a snapshot now, and drop the log before it
///
/// The server does this by itself as its log grows. Writes go on meanwhile.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl compact")]
pub(crate) struct Compact {}

impl Compact {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let compacted = progress::during("compacting", || client.compact())?;
        if settings.json {
            return output::json(&compacted);
        }
        output::line(format_args!(
            "compacted up to version {}; the store takes {} on disk",
            compacted.version,
            HumanBytes(compacted.disk_bytes)
        ))
    }
}
