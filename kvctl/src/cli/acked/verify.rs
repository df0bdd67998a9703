//! `kvctl verify`. A key's value is a function of the key, so the list need not hold values. Keys are
//! read on several threads, since one round trip at a time would take most of the run.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use crate::wire::text_reader;
use crate::{Client, acked};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use crate::cli::failure::{Failure, Result};
use crate::cli::input::Source;
use crate::cli::lines::for_each_line;
use crate::cli::settings::Settings;
use crate::cli::{output, progress};

const READERS: usize = 16;
const NAMED: usize = 10;
const MAX_LINE_BYTES: u64 = 4 << 10;

/// Check that every acknowledged write is in the store
///
/// A key that is absent, holds another value or has an older version is missing. Exits with 1 if
/// any is. A line of the list is a key, and optionally a tab and its version.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvbench --clients 64 --writes 400 --acked acked.txt
  kvctl verify --acked acked.txt")]
pub(crate) struct Verify {
    /// The list that kvbench or `kvctl load` wrote: on each line a key, or a key, a tab and a version
    #[arg(long, value_name = "FILE")]
    acked: PathBuf,
}

struct Acked {
    key: String,
    version: Option<u64>,
}

#[derive(Serialize)]
struct Missing<'a> {
    key: &'a str,
    reason: String,
}

impl Verify {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let list = read_list(&self.acked)?;
        let missing = find_missing(&settings.client()?, &list)?;
        let (acknowledged, lost) = (list.len(), missing.len());
        let found = acknowledged - lost;
        let named = &missing[..lost.min(NAMED)];
        let printed = if settings.json {
            output::json(&json!({
                "acknowledged": acknowledged, "found": found, "missing": lost, "first_missing": named,
            }))
        } else {
            output::line(format_args!("{acknowledged} acknowledged, {found} found, {lost} missing"))
        };
        if lost == 0 {
            return printed;
        }
        for Missing { key, reason } in named.iter().filter(|_| !settings.json) {
            output::note(format_args!("missing {key:?}: {reason}"));
        }
        Err(Failure::no(format!("{lost} of the acknowledged writes are not in the store")))
    }
}

fn read_list(path: &Path) -> Result<Vec<Acked>> {
    let Source { name, reader } = Source::open(path)?;
    let mut list = Vec::new();
    for_each_line(text_reader(reader), MAX_LINE_BYTES, |_, line| {
        list.push(parse_line(line)?);
        Ok(())
    })
    .map_err(|failure| failure.context(&name))?;
    if list.is_empty() {
        return Err(Failure::usage(format!(
            "{name} lists no write, so there is nothing to verify"
        )));
    }
    Ok(list)
}

fn parse_line(line: &str) -> Result<Acked> {
    let (key, version) =
        line.split_once('\t').map_or((line, None), |(k, v)| (k.trim_end(), Some(v)));
    kv::Key::new(key).map_err(|error| Failure::usage(format!("{key:?} is not a key: {error}")))?;
    let version = version.map(|version| {
        version.trim().parse().map_err(|_| {
            Failure::usage(format!(
                "{version:?} is not a version; a line is KEY, or KEY<TAB>VERSION"
            ))
        })
    });
    Ok(Acked { key: key.to_owned(), version: version.transpose()? })
}

/// Whether this may be a line whose tab an editor or a spreadsheet has replaced.
fn ends_like_a_version(key: &str) -> bool {
    key.rsplit_once([' ', ',', ';']).is_some_and(|(_, last)| last.parse::<u64>().is_ok())
}

/// The missing writes, in the order of the list.
fn find_missing<'a>(client: &Client, list: &'a [Acked]) -> Result<Vec<Missing<'a>>> {
    let bar = &progress::counting("keys", Some(list.len() as u64));
    thread::scope(|scope| {
        let readers: Vec<_> = (list.chunks(list.len().div_ceil(READERS)))
            .map(|share| scope.spawn(move || missing_from(client, share, bar)))
            .collect();
        let mut missing = Vec::new();
        for reader in readers {
            missing.extend(reader.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(missing)
    })
}

fn missing_from<'a>(
    client: &Client,
    share: &'a [Acked],
    bar: &ProgressBar,
) -> Result<Vec<Missing<'a>>> {
    let mut missing = Vec::new();
    for Acked { key, version } in share {
        bar.inc(1);
        let entry = client.get(key).map_err(|e| Failure::from(e).context(format!("{key:?}")))?;
        let reason = match (entry, *version) {
            (None, None) if ends_like_a_version(key) => {
                "it is absent; if the number is its version, only a tab may set it off".to_owned()
            }
            (None, _) => "it is absent".to_owned(),
            (Some(entry), _) if entry.value != acked::value_of(key).as_bytes() => {
                "it holds another value".to_owned()
            }
            (Some(entry), Some(version)) if entry.version < version => {
                format!("it has version {}, but {version} was acknowledged", entry.version)
            }
            _ => continue,
        };
        missing.push(Missing { key, reason });
    }
    Ok(missing)
}
