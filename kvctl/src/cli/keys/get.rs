//! `kvctl get`.

use crate::ListQuery;
use crate::wire::{KeyInfo, Payload};
use serde::Serialize;

use super::{absent, with_way_round};
use crate::cli::failure::Result;
use crate::cli::output;
use crate::cli::settings::Settings;
use crate::cli::view::{View, ViewFlags};

/// Print a key's value
///
/// To a pipe or a file it goes byte for byte, with no newline added. A terminal gets control
/// characters spelled out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl get greeting
  kvctl get greeting --json | jq .version
  kvctl get greeting --at 41
  kvctl get greeting --at 30d --archive s3://backups/kv")]
pub(crate) struct Get {
    /// The key
    key: String,
    #[command(flatten)]
    view: ViewFlags,
}

#[derive(Serialize)]
struct Found {
    key: String,
    version: u64,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
    #[serde(flatten)]
    value: Payload,
    #[serde(skip_serializing_if = "Option::is_none")]
    lease: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<String>,
}

impl Get {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let found = self.view.read(settings, &self.key, |view| self.find(&view));
        let found = found.map_err(|failure| with_way_round(&self.key, failure))?;
        match found.ok_or_else(|| absent(&self.key))? {
            found if settings.json => output::json(&found),
            found => output::value(found.value.as_bytes()),
        }
    }

    fn find(&self, view: &View) -> Result<Option<Found>> {
        let entry = match view {
            View::Server(client, None) => client.get(&self.key)?,
            View::Server(client, Some(version)) => client.get_at(&self.key, *version)?,
            View::Archive(_) => return self.find_in_list(view),
        };
        Ok(entry.map(|entry| Found {
            key: self.key.clone(),
            version: entry.version,
            size: entry.value.len(),
            expires_at: entry.expires_at,
            value: Payload::new(&entry.value),
            lease: entry.lease,
            time: entry.written_at,
            by: entry.written_by,
        }))
    }

    fn find_in_list(&self, view: &View) -> Result<Option<Found>> {
        let mut query = ListQuery::default();
        (query.prefix, query.values, query.limit) = (self.key.clone(), true, Some(1));
        let info = view.list(&query)?.keys.into_iter().find(|info| info.key == self.key);
        Ok(info.and_then(
            |KeyInfo { key, version, size, expires_at, value, lease, time, by, .. }| {
                Some(Found {
                    key,
                    version,
                    size: size as usize,
                    expires_at,
                    value: value?,
                    lease,
                    time,
                    by,
                })
            },
        ))
    }
}
