//! `kvctl import`.
//!
//! An import is too large for one transaction, so it cannot be atomic. Instead, all that can be
//! known to fail is tried before the first write, and every write is safe to repeat.

use std::path::{Path, PathBuf};

use crate::Client;
use crate::wire::ProblemKind;
use serde::Serialize;

use super::dotenv::Expansion;
use super::folder;
use super::format::{self, Format};
use super::log_plan::LogPlan;
use super::probe::{self, Sizes, TooLarge};
use super::record::{self, Invalid, Record, Sink};
use super::upload::{Tally, Upload};
use crate::cli::failure::{Failure, Result};
use crate::cli::input::{MAX_VALUE_BYTES, Source, USUAL_VALUE_BYTES};
use crate::cli::settings::Settings;
use crate::cli::spool::Spool;
use crate::cli::{hints, output, progress};

const FOLDER_ATTEMPTS: u32 = 4;

/// Store a folder, a .env file, or an export from kvctl, Consul or etcd
///
/// It checks everything before it stores anything, and lists each key that cannot be stored. Keys are
/// overwritten. A log that the server has must match the start of the file's. An import is not atomic,
/// so run it again after a failure.
///
/// From kvctl: deadlines are kept, and keys that have expired are left out. An export that is cut
/// short is refused; a file that you have edited leaves out both its first and its last line. A
/// truncated log keeps its numbers by way of fillers, so start its followers afterwards.
///
/// From Consul or etcd: flags, sessions and revisions are not kept. Leased keys are left out and named.
///
/// From a folder: each file's bytes are stored under its path. Links are followed within the folder.
/// What version control, editors and Kubernetes keep there is passed over with a note.
///
/// From a .env file: a # after a space starts a comment. Double quotes undo backslash escapes, and
/// single quotes and backticks keep the text. A value of several lines needs quotes. Of two lines for
/// one name, the last counts.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl import all.jsonl
  kvctl import ./config --prefix config/
  kvctl import .env --prefix app/
  consul kv export | kvctl import -
  etcdctl get --prefix '' -w json | kvctl import - --skip-invalid")]
pub(crate) struct Import {
    /// The file or the folder, or - for standard input
    path: PathBuf,
    /// Put this before the name of every key and log
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    /// What it holds, if the guess is wrong
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// List what cannot be stored, and import the rest
    #[arg(long)]
    skip_invalid: bool,
    /// In a .env file, replace $NAME and ${NAME} with the values of earlier lines
    #[arg(long)]
    expand: bool,
    /// In a .env file, keep each $ as it is written
    #[arg(long, conflicts_with = "expand")]
    no_expand: bool,
}

/// A source that has been read to its end, and will be accepted.
struct Checked {
    spool: Spool<Record>,
    records: u64,
    logs: LogPlan,
    /// Keys in the spool with a value of this size or more are among the `skipped`.
    refused_size: usize,
    skipped: Vec<String>,
    not_kept: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    tally: Tally,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<Vec<String>>,
}

impl Import {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::bare_prefix(&self.prefix, settings);
        let Checked { mut spool, records, logs, refused_size, skipped, not_kept } = self
            .check_one_state(&client)
            .map_err(|failure| failure.context("nothing was imported"))?;

        let bar = progress::counting("records", Some(records));
        let mut upload = Upload::new(&client, logs, &bar);
        let uploaded = spool.replay(|record| {
            if record.value().len() < refused_size { upload.push(record) } else { Ok(()) }
        });
        let uploaded = uploaded.and_then(|()| upload.finish());
        bar.finish_and_clear();
        uploaded.map_err(|failure| {
            failure.midway(format_args!(
                "the first {} of {records} records are in; run the import again to finish",
                upload.done.total()
            ))
        })?;
        not_kept.into_iter().for_each(output::note);
        if settings.json {
            let skipped = self.skip_invalid.then_some(skipped);
            return output::json(&Report { tally: upload.done, skipped });
        }
        skipped.iter().for_each(|fault| output::note(format_args!("left out: {fault}")));
        let Tally { keys, log_entries, expired } = upload.done;
        let invalid = self.skip_invalid.then(|| format!(", {} invalid left out", skipped.len()));
        output::line(format_args!(
            "{keys} keys and {log_entries} log entries imported, {expired} expired keys skipped{}",
            invalid.unwrap_or_default()
        ))
    }

    /// Reads a folder again if it was switched to other contents meanwhile.
    fn check_one_state(&self, client: &Client) -> Result<Checked> {
        if !self.is_folder() {
            return self.check(client);
        }
        for _ in 0..FOLDER_ATTEMPTS {
            let (links, checked) = (folder::links(&self.path), self.check(client));
            if links == folder::links(&self.path) {
                return checked;
            }
        }
        Err(Failure::unfinished("the folder changed each time that it was read; try again"))
    }

    fn is_folder(&self) -> bool {
        let is_folder = self.path != Path::new("-") && self.path.is_dir();
        is_folder && matches!(self.format, None | Some(Format::Dir))
    }

    fn check(&self, client: &Client) -> Result<Checked> {
        record::check_name(&format!("{}x", self.prefix))
            .map_err(|Invalid(cause)| Failure::usage(format!("with this --prefix, {cause}")))?;
        let bar = progress::counting("records checked", None);
        let (mut spool, mut logs, mut sizes) =
            (Spool::new()?, LogPlan::default(), Sizes::default());
        let (mut faults, mut last_log) = (Vec::new(), None);
        let read = self.read(client, &mut |place, record| {
            let log = match &record {
                Ok(Record::Entry { log, .. }) => Some(log.clone()),
                _ => None,
            };
            let same_log = log.is_some() && log == last_log;
            last_log = log;
            match record.and_then(|record| record.under(&self.prefix)) {
                Ok(record) => {
                    if let Record::Entry { log, seqno, .. } = &record {
                        logs.note(log, *seqno)?;
                    }
                    spool.push(&record)?;
                    sizes.note(record);
                    bar.inc(1);
                }
                // Its name has been listed.
                Err(_) if same_log => {}
                Err(Invalid(cause)) => faults.push(format!("{place}: {cause}")),
            }
            Ok(())
        });
        let not_kept = match read {
            Ok(not_kept) if faults.is_empty() || self.skip_invalid => not_kept,
            Ok(_) => {
                let message = format!(
                    "what cannot be stored: {}; mend it, or pass --skip-invalid",
                    faults.len()
                );
                return Err(Failure { faults, ..Failure::usage(message) });
            }
            Err(failure) => return Err(Failure { faults, ..failure }),
        };

        let (mut records, mut refused_size) = (bar.position(), usize::MAX);
        if let Some(TooLarge { size, refusal }) = sizes.too_large(client)? {
            // A log has no gaps, so none of its entries can be skipped.
            let mut skippable = self.skip_invalid;
            spool.replay(|record| {
                if record.value().len() >= size {
                    let Invalid(cause) = too_large(record.value().len() as u64);
                    faults.push(format!("{record}: {cause}"));
                    skippable &= matches!(record, Record::Key { .. });
                    records -= 1;
                }
                Ok(())
            })?;
            if !skippable {
                return Err(Failure { faults, ..refusal });
            }
            refused_size = size;
        }
        logs.compare(client, &mut spool)?;
        Ok(Checked { spool, records, logs, refused_size, skipped: faults, not_kept })
    }

    /// Reads the records, and says what of the source they cannot carry.
    fn read(&self, client: &Client, sink: Sink) -> Result<Vec<String>> {
        if self.is_folder() {
            return folder::read(&self.path, &|name, size| self.admit(client, name, size), sink);
        }
        let Source { name, reader } = Source::open(&self.path)?;
        let expansion = match (self.expand, self.no_expand) {
            (true, _) => Expansion::On,
            (_, true) => Expansion::Off,
            _ => Expansion::Undecided,
        };
        format::read(reader, &self.path, self.format, expansion, sink)
            .map_err(|failure| failure.context(name))
    }

    /// Judges a file by its size, so that a huge one is never read.
    fn admit(&self, client: &Client, name: &str, size: u64) -> Result<Result<(), Invalid>> {
        let key = format!("{}{name}", self.prefix);
        Ok(match record::check_name(&key) {
            Ok(()) if size > MAX_VALUE_BYTES => Err(too_large(size)),
            Ok(()) if size > USUAL_VALUE_BYTES => {
                match probe::put(client, &key.into(), size as usize) {
                    Err(failure) if failure.is(ProblemKind::TooLarge) => Err(too_large(size)),
                    probed => Ok(probed?),
                }
            }
            checked => checked,
        })
    }
}

fn too_large(size: u64) -> Invalid {
    Invalid(format!("it has {size} bytes, which is over the limit on values"))
}
