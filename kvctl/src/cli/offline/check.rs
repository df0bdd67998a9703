//! `kvctl check`.

use std::path::PathBuf;

use serde_json::json;

use super::{damage_in_json, in_json, in_words};
use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::{output, progress};

/// Read all of a stopped store and change nothing; exit with 1 if it is damaged
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl check --data data")]
pub(crate) struct Check {
    /// The store's directory
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
}

impl Check {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        match progress::during("checking", || kv::check(&self.data)) {
            Ok(summary) if settings.json => {
                let mut report = in_json(&summary);
                report["torn_bytes"] = summary.torn_bytes.into();
                report["damage"] = json!(null);
                output::json(&report)
            }
            Ok(summary) => {
                if summary.torn_bytes > 0 {
                    output::note(format_args!(
                        "the log ends in {} bytes that are no whole write, such as a crash can \
                         leave; the server cuts them when it starts",
                        summary.torn_bytes
                    ));
                }
                output::line(format_args!("no damage: {}", in_words(&summary)))
            }
            Err(kv::Error::Damaged(damage)) => {
                // The exit code tells of the damage even if nobody reads this.
                let _ = match settings.json {
                    true => output::json(&json!({"damage": damage_in_json(&damage)})),
                    false => output::line(&damage),
                };
                Err(Failure::no(format!(
                    "restore a backup, or see what a repair would lose: kvctl repair --data {:?}",
                    self.data
                )))
            }
            Err(error) => Err(error.into()),
        }
    }
}
