//! `kvctl watch`.
//!
//! The library resumes a broken stream after its last event. A gap that cannot be filled ends the
//! command, since a script that mirrors keys would otherwise be wrong without knowing it.

use crate::wire::{ChangeEvent, ProblemKind};
use crate::{WatchEvent, Watched};

use crate::cli::failure::{Failure, Result};
use crate::cli::outage::Outage;
use crate::cli::settings::Settings;
use crate::cli::when::parse_version;
use crate::cli::{hints, history, output};

/// Print changes as they happen, and resume by itself after a lost connection
///
/// A line is the version, then put, delete or expire, the key, and a put's value, with tabs
/// between. With --json, a line is all the changes of one version. If it cannot go on without
/// missing a change, it says so and exits with 3.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl watch leader
  kvctl watch --prefix config/ --after 41 --json
  kvctl watch leader | head -n 1")]
pub(crate) struct Watch {
    /// The key; every key if there is neither this nor a prefix
    key: Option<String>,
    /// Watch every key that starts with this
    #[arg(long, conflicts_with = "key")]
    prefix: Option<String>,
    /// Start after this version, instead of now
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    after: Option<u64>,
}

impl Watch {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        hints::watched_key(self.key.as_deref(), settings);
        hints::prefix(self.prefix.as_deref(), settings);
        let watched =
            self.key.map_or(Watched::Prefix(self.prefix.unwrap_or_default()), Watched::Key);
        let mut watch = settings.client()?.watch(watched, self.after);
        output::exit_when_unread();
        let mut outage = Outage::default();
        loop {
            match outage.ride_out(|| watch.next_event()) {
                Ok(WatchEvent::Change(event)) if settings.json => output::json(&event)?,
                Ok(WatchEvent::Change(event)) => output::text(lines(&event))?,
                Ok(_) => {}
                Err(error) if error.is(ProblemKind::HistoryGone) => {
                    return Err(Failure::from(error).context(
                        "CHANGES WERE MISSED. Read the keys afresh with `kvctl list --values \
                         --json`, and pass its version to --after. The server says",
                    ));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn lines(event: &ChangeEvent) -> String {
    let mut lines = String::new();
    for change in &event.changes {
        let kind = history::word_for(change.kind);
        lines += &format!("{}\t{kind}\t{}", event.version, change.name());
        if let Some(value) = &change.value {
            lines.extend(["\t", &output::field(value.as_bytes())]);
        }
        lines.push('\n');
    }
    lines
}
