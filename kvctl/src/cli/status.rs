//! `kvctl status`.

use indicatif::HumanBytes;

use crate::failure::Result;
use crate::output;
use crate::settings::Settings;

/// Show the store's size, activity and limits
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl status
  kvctl status --json | jq .keys")]
pub(crate) struct Status {}

impl Status {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let status = client.status()?;
        if settings.json {
            return output::json(&status);
        }
        let (used, budget) = (status.memory_bytes, status.limits.max_memory_bytes);
        let rows = [
            ("server", client.server().to_owned()),
            ("version", format!("{}, history from {}", status.version, status.oldest_version)),
            ("keys", status.keys.to_string()),
            ("logs", status.logs.to_string()),
            ("writes", format!("{} in {} syncs since the start", status.writes, status.syncs)),
            ("memory", format!("{} of {}", HumanBytes(used), HumanBytes(budget))),
            ("disk", HumanBytes(status.disk_bytes).to_string()),
            ("max value", HumanBytes(status.limits.max_value_bytes).to_string()),
        ];
        output::text(rows.map(|(name, value)| format!("{name:<10} {value}\n")).concat())
    }
}
