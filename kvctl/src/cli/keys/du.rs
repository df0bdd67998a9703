//! `kvctl du`. The server counts, so no key or value is downloaded. Each page is counted at its own
//! moment, so under writes the total is not that of any one version.

use crate::wire::PrefixUsage;
use serde::Serialize;

use crate::cli::failure::Result;
use crate::cli::settings::Settings;
use crate::cli::{hints, output};

/// Count the keys under a prefix, and the bytes of those keys and their values
///
/// A line is the bytes, the number of keys and a prefix, with tabs between. There is one for each
/// folder, and the last is the total.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl du | sort -n
  kvctl du jobs/ --json | jq .keys")]
pub(crate) struct Du {
    /// Only keys that start with this
    #[arg(value_name = "PREFIX")]
    start: Option<String>,
    /// The same, as a flag
    #[arg(long, conflicts_with = "start")]
    prefix: Option<String>,
    /// What ends the name of a folder; with '' there is only the total
    #[arg(long, value_name = "TEXT", default_value = "/")]
    delimiter: String,
}

#[derive(Default, Serialize)]
struct Total {
    keys: u64,
    bytes: u64,
    prefixes: Vec<PrefixUsage>,
}

impl Du {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let prefix = self.start.or(self.prefix).unwrap_or_default();
        hints::prefix(Some(&prefix), settings);
        let delimiter = Some(&*self.delimiter).filter(|delimiter| !delimiter.is_empty());
        let (mut total, mut after) = (Total::default(), None);
        loop {
            let page = client.usage(&prefix, delimiter, after.as_deref())?;
            total.keys += page.keys;
            total.bytes += page.bytes;
            if settings.json {
                total.prefixes.extend(page.prefixes);
            } else {
                let lines = page.prefixes.iter().map(|it| line(it.bytes, it.keys, &it.prefix));
                output::text(lines.collect::<String>())?;
            }
            after = page.next_after;
            if after.is_none() {
                break;
            }
        }
        if settings.json {
            output::json(&total)
        } else {
            output::text(line(total.bytes, total.keys, "total"))
        }
    }
}

fn line(bytes: u64, keys: u64, name: &str) -> String {
    format!("{bytes}\t{keys}\t{name}\n")
}
