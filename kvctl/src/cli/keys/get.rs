//! `kvctl get`.

use kvctl::wire::Payload;
use serde::Serialize;

use super::absent;
use crate::failure::Result;
use crate::output;
use crate::settings::Settings;
use crate::when::When;

/// Print a key's value
///
/// To a pipe or a file it goes byte for byte, with no newline added. A terminal gets control
/// characters spelled out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl get greeting
  kvctl get greeting --json | jq .version
  kvctl get greeting --at 41
  kvctl get greeting --at 1h")]
pub(crate) struct Get {
    /// The key
    key: String,
    /// Read the key as it was at this version, at this RFC 3339 time, or this long ago
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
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
        let client = settings.client()?;
        let entry = match self.at {
            Some(when) => client.get_at(&self.key, when.version(&client, &self.key)?),
            None => client.get(&self.key),
        };
        let entry = entry?.ok_or_else(|| absent(&self.key))?;
        if !settings.json {
            return output::value(&entry.value);
        }
        output::json(&Found {
            key: self.key,
            version: entry.version,
            size: entry.value.len(),
            expires_at: entry.expires_at,
            value: Payload::new(&entry.value),
            lease: entry.lease,
            time: entry.written_at,
            by: entry.written_by,
        })
    }
}
