//! `kvctl compact`.

use indicatif::HumanBytes;

use crate::cli::failure::Result;
use crate::cli::settings::Settings;
use crate::cli::{output, progress};

/// Have the server take a snapshot now, and erase the history on its disk
///
/// This is how to purge deleted values from the server's files. What it erases can no longer be read
/// with --at, or rolled back to. Copies in an archive or a backup stay. The server takes snapshots by
/// itself, so saving space needs no compaction. Writes go on meanwhile.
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
            "compacted up to version {}; the older history is erased, and the store takes {} on disk",
            compacted.version,
            HumanBytes(compacted.disk_bytes)
        ))
    }
}
