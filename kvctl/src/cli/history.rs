//! `kvctl history`. Pages are printed as they come, each from below the last one's oldest version,
//! so writes that arrive meanwhile do not disturb the order. A page may be empty without being the last.

use crate::wire::{ChangeKind, HistoryChange};
use crate::{HistoryQuery, Watched};
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::output::{self, Buffered};
use crate::cli::settings::Settings;
use crate::cli::view::Archived;
use crate::cli::when::parse_version;
use crate::cli::{FULL_PAGE, hints};

/// Print who changed what and when, newest first
///
/// A line is the version, the time, the name of the token, then put, delete or expire, and the key,
/// with tabs between. What is unknown shows as -. At the end it says on standard error how far
/// back it could see.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl history config/rate --values
  kvctl history --prefix config/ --limit 20
  kvctl history config/rate --archive s3://backups/kv")]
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
    /// Read from this archive, which reaches further back than the server's history
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
}

impl History {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        hints::watched_key(self.key.as_deref(), settings);
        hints::prefix(self.prefix.as_deref(), settings);
        let (oldest_version, reach) = match &self.archive {
            Some(url) => self.print_archived(&Archived::open(url)?, settings)?,
            None => self.print_served(settings)?,
        };
        match settings.json {
            true => output::to_stderr(json!({"oldest_version": oldest_version, "detail": reach})),
            false => output::note(reach),
        }
        Ok(())
    }

    /// Gives the version that the history starts after, and its reach in words.
    fn print_served(&self, settings: &Settings) -> Result<(u64, String)> {
        let (client, prefix) = (settings.client()?, self.prefix.clone().unwrap_or_default());
        let of = self.key.clone().map_or(Watched::Prefix(prefix), Watched::Key);
        let mut left = self.limit.unwrap_or(u64::MAX);
        let mut query =
            HistoryQuery { before: self.before, values: self.values, ..HistoryQuery::default() };
        let last_page = loop {
            query.limit = Some(left.min(FULL_PAGE));
            let page = client.history(&of, &query)?;
            let lines = page.changes.iter().map(|change| line(change, settings));
            output::text(lines.collect::<Result<String>>()?)?;
            left = left.saturating_sub(page.changes.len() as u64);
            query.before = page.next_before;
            if query.before.is_none() || left == 0 {
                break page;
            }
        };
        let reach = match last_page.oldest_version {
            0 => "the history goes back to the store's first write".to_owned(),
            oldest => {
                format!("changes up to version {oldest} are no longer kept, unless in an --archive")
            }
        };
        let rest = query.before.map(|before| format!("--before {before} goes on from here; "));
        Ok((last_page.oldest_version, rest.unwrap_or_default() + &reach))
    }

    fn print_archived(&self, archive: &Archived, settings: &Settings) -> Result<(u64, String)> {
        let key = self.key.as_ref().map(kv::Key::new).transpose();
        let key = key.map_err(|error| Failure::usage(format!("the key is not valid: {error}")))?;
        let prefix = kv::Topic::Prefix(self.prefix.clone().unwrap_or_default());
        let mut query = kv::History::new(key.map_or(prefix, kv::Topic::Key));
        query.before = self.before.and_then(kv::Version::new);
        query.limit = self.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let mut out = Buffered::default();
        for change in archive.history(&query, self.values)? {
            out.push(&[&line(&change?, settings)?])?;
        }
        out.flush()?;
        let kv::archive::Status { oldest, newest, gaps, .. } = &archive.status;
        let mut reach = format!("the archive has the changes after {oldest}, up to {newest}");
        reach.extend(
            gaps.iter().map(|it| format!("; it lacks those from {} to {}", it.from, it.to)),
        );
        Ok((oldest.version, reach))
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
