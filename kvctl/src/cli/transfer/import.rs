//! `kvctl import`.
//!
//! An import is too large for one transaction, so it cannot be atomic. Instead, all that can be
//! known to fail is tried before the first write, and every write is safe to repeat.

use std::io::{BufRead, Read};
use std::path::PathBuf;

use kvctl::wire::{ProblemKind, text_reader};
use kvctl::{Client, Condition, Error, PutOptions};

use super::json_lines::{self, MAX_SEQNO};
use super::log_plan::LogPlan;
use super::record::{InvalidName, Record, Sink};
use super::upload::{Tally, Upload};
use super::{consul, etcd};
use crate::failure::{Failure, Result};
use crate::input::Source;
use crate::settings::Settings;
use crate::spool::Spool;
use crate::{output, progress};

/// How much of a file is looked at to tell its format.
const SNIFFED_BYTES: u64 = 64 << 10;

/// Store what a file from kvctl, Consul or etcd holds
///
/// It recognises `kvctl export`, `consul kv export`, Consul's HTTP answer and `etcdctl get --prefix
/// -w json`, and checks the whole file before it stores anything. Keys are overwritten; logs never
/// are. An import that failed can be run again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl import all.jsonl
  consul kv export | kvctl import -
  etcdctl get --prefix '' -w json | kvctl import -")]
pub(crate) struct Import {
    /// The file, or - for standard input
    file: PathBuf,
}

/// A file that has been read to its end without a fault.
struct Checked {
    spool: Spool<Record>,
    records: u64,
    logs: LogPlan,
    largest: Option<Record>,
    not_kept: Vec<String>,
}

impl Import {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        let Source { name, reader } = Source::open(&self.file)?;
        let checked =
            check(reader).map_err(|failure| failure.context(name)).and_then(|mut file| {
                file.largest.iter().try_for_each(|record| would_fit(&client, record))?;
                file.logs.compare(&client, &mut file.spool)?;
                Ok(file)
            });
        let Checked { mut spool, records, logs, not_kept, .. } =
            checked.map_err(|failure| failure.context("nothing was imported"))?;

        let bar = progress::counting("records", Some(records));
        let mut upload = Upload::new(&client, logs, &bar);
        let uploaded = spool.replay(|record| upload.push(record)).and_then(|()| upload.finish());
        bar.finish_and_clear();
        uploaded.map_err(|failure| {
            failure.midway(format_args!(
                "the first {} of {records} records are in; run the import again to finish",
                upload.done.total()
            ))
        })?;
        not_kept.into_iter().for_each(output::note);
        let Tally { keys, log_entries, expired } = upload.done;
        if settings.json {
            return output::json(&upload.done);
        }
        output::line(format_args!(
            "{keys} keys and {log_entries} log entries imported, {expired} expired keys skipped"
        ))
    }
}

fn check(file: impl Read) -> Result<Checked> {
    let bar = progress::counting("records checked", None);
    let (mut spool, mut logs, mut largest) = (Spool::new()?, LogPlan::default(), None::<Record>);
    let (mut faults, mut last_invalid) = (Vec::new(), None::<InvalidName>);
    let not_kept = read(text_reader(file), &mut |place, record| {
        let record = match record {
            Ok(record) => record,
            Err(invalid) => {
                // Every entry of a log has the same name.
                if last_invalid.as_ref() != Some(&invalid) {
                    faults.push(format!("{place}: {}", invalid.0));
                }
                last_invalid = Some(invalid);
                return Ok(());
            }
        };
        if let Record::Entry { log, seqno, .. } = &record {
            logs.note(log, *seqno)?;
        }
        spool.push(&record)?;
        bar.inc(1);
        if largest.as_ref().is_none_or(|largest| largest.value().len() < record.value().len()) {
            largest = Some(record);
        }
        Ok(())
    });
    let failure = match not_kept {
        Ok(not_kept) if faults.is_empty() => {
            return Ok(Checked { spool, records: bar.position(), logs, largest, not_kept });
        }
        Ok(_) => Failure::usage(format!(
            "names that cannot be stored: {}; rename or remove them",
            faults.len()
        )),
        Err(failure) => failure,
    };
    Err(Failure { faults, ..failure })
}

/// Reads any of the formats, and says what of the file the records cannot carry.
fn read(mut text: impl BufRead, sink: Sink) -> Result<Vec<String>> {
    let mut start = Vec::new();
    text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(Failure::usage)?;
    let tokens: Vec<u8> = start.iter().copied().filter(|b| !b.is_ascii_whitespace()).collect();
    let opens_with = |member: &&str| tokens.starts_with(format!("{{\"{member}\":").as_bytes());
    let text = start.as_slice().chain(text);
    match tokens.as_slice() {
        [] => Err(Failure::usage("it is empty; did the export fail?")),
        [0, b'{' | b'[', ..] | [b'{' | b'[', 0, ..] => {
            Err(Failure::usage("it is not UTF-8 text; save it as UTF-8"))
        }
        [b'[', ..] => consul::read(text, sink),
        _ if etcd::MEMBERS.iter().any(opens_with) => etcd::read(text, sink),
        [b'{', ..] => json_lines::read(text, sink).map(|()| Vec::new()),
        _ => Err(Failure::usage(format!(
            "it starts with \"{}\", which is not the output of `kvctl export`, `consul kv export` \
             or `etcdctl get -w json`; for a backup, use `kvctl restore`",
            tokens[..tokens.len().min(16)].escape_ascii()
        ))),
    }
}

/// Tries a write under a condition that cannot hold. Any token that may write can learn the limit
/// on values this way, while the server tells it only to an admin.
fn would_fit(client: &Client, record: &Record) -> Result {
    let refusal = match record {
        Record::Key { key, .. } => {
            let never = PutOptions::default().condition(Condition::Version(MAX_SEQNO));
            client.put_with(key, record.value(), never).err()
        }
        Record::Entry { log, .. } => client.log_append(log, MAX_SEQNO, record.value()).err(),
    };
    match refusal {
        Some(error) if error.is(ProblemKind::ConditionFailed) => Ok(()),
        Some(error) if error.is(ProblemKind::ExpectationMismatch) => Ok(()),
        Some(error) if error.problem().is_some() => Err(Failure::from(error).context(record)),
        Some(Error::Unknown(cause)) => Err(Error::NoAnswer(cause).into()),
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
