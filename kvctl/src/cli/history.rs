//! `kvctl history`. Pages are printed as they come, each from below the last one's oldest version,
//! so writes that arrive meanwhile do not disturb the order.

use kvctl::wire::{ChangeKind, HistoryChange};
use kvctl::{HistoryQuery, Watched};

use crate::failure::Result;
use crate::settings::Settings;
use crate::when::parse_version;
use crate::{FULL_PAGE, hints, output};

/// Print who changed what and when, newest first
///
/// A line is the version, the time, the name of the token, then put, delete or expire, and the key,
/// with tabs between. What is unknown shows as -. It reaches as far back as the server's history.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl history config/rate --values
  kvctl history --prefix config/ --limit 20")]
pub(crate) struct History {
    /// The key; every key if there is neither this nor a prefix
    key: Option<String>,
    /// Every key that starts with this
    #[arg(long, conflicts_with = "key")]
    prefix: Option<String>,
    /// Only versions below this one
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    before: Option<u64>,
    /// Stop after this many changes, and the rest of the last one's version
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print each put's value after its key and a tab, with backslash escapes
    #[arg(long)]
    values: bool,
}

impl History {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::watched_key(self.key.as_deref(), settings);
        hints::prefix(self.prefix.as_deref(), settings);
        let of = self.key.map_or(Watched::Prefix(self.prefix.unwrap_or_default()), Watched::Key);
        let mut left = self.limit.unwrap_or(u64::MAX);
        let mut query = HistoryQuery::default();
        query.before = self.before;
        query.values = self.values;
        while left > 0 {
            query.limit = Some(left.min(FULL_PAGE));
            let page = client.history(&of, &query)?;
            let lines = page.changes.iter().map(|change| line(change, settings));
            output::text(lines.collect::<Result<String>>()?)?;
            left = left.saturating_sub(page.changes.len() as u64);
            query.before = page.next_before;
            if query.before.is_none() {
                if page.oldest_version > 0 && !settings.json {
                    let oldest = page.oldest_version;
                    output::note(format_args!("changes up to version {oldest} are no longer kept"));
                }
                break;
            }
        }
        Ok(())
    }
}

fn line(change: &HistoryChange, settings: &Settings) -> Result<String> {
    if settings.json {
        return Ok(output::to_json(change)? + "\n");
    }
    let [time, by] = [&change.time, &change.by].map(|known| known.as_deref().unwrap_or("-"));
    let kind = word_for(change.kind);
    let mut line = format!("{}\t{time}\t{by}\t{kind}\t{}", change.version, change.name());
    if let Some(value) = &change.value {
        line.extend(["\t", &output::field(value.as_bytes())]);
    }
    Ok(line + "\n")
}

pub(crate) fn word_for(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Put => "put",
        ChangeKind::Expire => "expire",
        ChangeKind::Delete => "delete",
        _ => "other",
    }
}
