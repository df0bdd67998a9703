//! `kvctl status`.

use std::time::Duration;

use crate::wire::StandbyStatus;
use indicatif::{HumanBytes, HumanDuration};

use crate::cli::failure::Result;
use crate::cli::output;
use crate::cli::settings::Settings;

/// Show the store's health, size, activity and limits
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
        let health = match status.detail {
            Some(detail) => format!("{}: {}", status.health, output::field(detail.as_bytes())),
            None => status.health,
        };
        let since =
            status.oldest_time.as_ref().map(|time| format!(" ({time})")).unwrap_or_default();
        let retries = status.oldest_answer_age_ms.map(|age| {
            let age = HumanDuration(Duration::from_millis(age));
            format!("the oldest remembered answer is {age} old")
        });
        let standbys = status.archive.as_ref().and_then(|archive| archive.standbys.as_ref());
        let standbys = standbys.map(|standbys| {
            let describe = |it: &StandbyStatus| {
                let state =
                    it.problem.clone().unwrap_or_else(|| format!("{} ms behind", it.lag_ms));
                output::field(format!("{}: {state}", it.name).as_bytes())
            };
            let each = Vec::from_iter(standbys.iter().map(describe));
            if each.is_empty() { "none".to_owned() } else { each.join("; ") }
        });
        let archive = status.archive.map(|archive| {
            let version = archive.version.map_or("unknown".to_owned(), |it| it.to_string());
            let error = archive.error.map(|it| format!(": {}", output::field(it.as_bytes())));
            format!("version {version}, {} ms behind{}", archive.lag_ms, error.unwrap_or_default())
        });
        let rows = [
            ("server", client.server().to_owned()),
            (
                "version",
                format!("{}, history from {}{since}", status.version, status.oldest_version),
            ),
            ("keys", status.keys.to_string()),
            ("logs", status.logs.to_string()),
            ("writes", format!("{} in {} syncs since the start", status.writes, status.syncs)),
            ("memory", format!("{} of {}", HumanBytes(used), HumanBytes(budget))),
            ("disk", HumanBytes(status.disk_bytes).to_string()),
            ("max value", HumanBytes(status.limits.max_value_bytes).to_string()),
            ("leases", status.leases.to_string()),
            ("health", health),
        ];
        let rows = (rows.into_iter())
            .chain(status.store.map(|store| ("store", store)))
            .chain(archive.map(|archive| ("archive", archive)))
            .chain(standbys.map(|standbys| ("standbys", standbys)))
            .chain(retries.map(|retries| ("retries", retries)));
        output::text(rows.map(|(name, value)| format!("{name:<10} {value}\n")).collect::<String>())
    }
}
