//! `kvctl export`.
//!
//! All pages are read at one version, which makes the export a consistent snapshot. The server keeps
//! old versions only for a while, so under heavy writes the export may have to start again. Whatever
//! a format cannot hold is counted on standard error.

use std::path::{Path, PathBuf};

use crate::wire::ProblemKind;
use jiff::Timestamp;
use serde_json::json;

use super::record::Record;
use super::snapshot::Snapshot;
use super::{consul, folder, json_lines};
use crate::cli::failure::{Failure, Result};
use crate::cli::hints;
use crate::cli::output::{self, Buffered};
use crate::cli::settings::Settings;
use crate::cli::view::{View, ViewFlags};

const ATTEMPTS: u32 = 4;

/// Write keys and logs to standard output or a folder, as they were at one version
///
/// Nothing is written until the whole snapshot is in a file in TMPDIR. Leased keys are left out, and
/// jobs lose their claims and delays. What else a format cannot hold is counted on standard error.
/// Only `kvctl backup` keeps everything.
///
/// In a folder, each file is replaced in one step and keeps its permissions. Nothing is deleted, and no
/// link is followed. A key cannot be a file if its path has an empty or a reserved name, or if it is
/// `a` beside `a/b`. Use a file system that tells upper from lower case.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl export > all.jsonl
  kvctl export --prefix config/ | kvctl import - --server http://staging:7001
  kvctl export --prefix config/ --at 1h --format dir ./config
  kvctl export --format consul | consul kv import -")]
pub(crate) struct Export {
    /// The folder to write to, with --format dir
    #[arg(required_if_eq("format", "dir"))]
    dir: Option<PathBuf>,
    /// Only keys and logs that start with this; files are named without it
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    view: ViewFlags,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,
    /// List the keys that a folder or Consul cannot hold, and write the rest
    #[arg(long)]
    skip_invalid: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// JSON Lines for `kvctl import`, with deadlines and logs
    Jsonl,
    /// JSON for `consul kv import`, which has neither
    Consul,
    /// A file for each key, in DIR
    Dir,
}

impl Export {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        if self.dir.is_some() && self.format != Format::Dir {
            return Err(Failure::usage(
                "for a folder add --format dir; the other formats go to standard output",
            ));
        }
        hints::prefix(Some(&self.prefix), settings);
        let snapshot = self.view.read(settings, &self.prefix, |view| self.snapshot(&view))?;
        let (leased, delayed) = (snapshot.leased, snapshot.delayed);
        match &self.dir {
            Some(dir) => self.write_folder(snapshot, dir, settings),
            None if self.format == Format::Consul => write_for_consul(snapshot, self.skip_invalid),
            None => write_lines(snapshot, &self.prefix),
        }?;
        note_left_out("a lease ends with its holder", [("leased keys", leased)]);
        note_left_out(
            "a copy has no claims",
            [("delays, whose jobs will be due at once", delayed)],
        );
        Ok(())
    }

    fn snapshot(&self, view: &View) -> Result<Snapshot> {
        let with_logs = self.format == Format::Jsonl;
        for _ in 0..ATTEMPTS {
            let snapshot = match Snapshot::take(view, &self.prefix, with_logs) {
                Err(it) if it.is(ProblemKind::HistoryGone) && self.view.at.is_none() => continue,
                taken => taken?,
            };
            match view {
                View::Server(client, Some(_))
                    if with_logs && snapshot.may_lack_a_log(client, &self.prefix) =>
                {
                    output::note("a log has been deleted since then, and no export can hold it");
                }
                View::Archive(_) if with_logs => {
                    output::note(
                        "only keys are read from an archive; `kvctl restore` brings back logs too",
                    );
                }
                _ => {}
            }
            return Ok(snapshot);
        }
        Err(Failure::unfinished(format!(
            "{ATTEMPTS} times the server dropped the version that was being read, so nothing was \
             exported; use `kvctl backup`, which works under any load, or a narrower --prefix"
        )))
    }

    fn write_folder(&self, mut snapshot: Snapshot, dir: &Path, settings: &Settings) -> Result {
        hints::bare_prefix(&self.prefix, settings);
        let (files, skipped) =
            folder::write(dir, &mut snapshot.spool, &self.prefix, self.skip_invalid)?;
        let Snapshot { version, logs, deadlines, leased, .. } = snapshot;
        note_left_out("files cannot hold them", [("logs", logs), (DEADLINES, deadlines)]);
        if settings.json {
            return output::json(
                &json!({"files": files, "version": version, "leased": leased, "skipped": skipped}),
            );
        }
        skipped.iter().for_each(|fault| output::note(format_args!("left out: {fault}")));
        output::line(format_args!("{files} files written, as of version {version}"))
    }
}

const DEADLINES: &str = "deadlines, whose keys will never expire there";

fn write_lines(mut snapshot: Snapshot, prefix: &str) -> Result {
    let mut out = Buffered::default();
    out.push(&[&json_lines::header(snapshot.version, prefix), "\n"])?;
    snapshot.spool.replay(|record| out.push(&[&json_lines::line(&record)?, "\n"]))?;
    out.push(&[&json_lines::trailer(snapshot.records), "\n"])?;
    out.flush()
}

fn write_for_consul(mut snapshot: Snapshot, skip_invalid: bool) -> Result {
    let mut faults = Vec::new();
    snapshot.spool.replay(|record| {
        let Record::Key { key, value, .. } = &record else { return Ok(()) };
        faults.extend(consul::fault_of(key, value.as_bytes()).map(|it| format!("{record}: {it}")));
        Ok(())
    })?;
    if !faults.is_empty() && !skip_invalid {
        let message = format!(
            "nothing was exported: keys that Consul cannot hold: {}; pass --skip-invalid for the rest",
            faults.len()
        );
        return Err(Failure { faults, ..Failure::usage(message) });
    }
    faults.iter().for_each(|fault| output::note(format_args!("left out: {fault}")));

    let (mut separator, mut deadlines, mut expired) = ("\n", 0, 0);
    let mut out = Buffered::default();
    out.push(&["["])?;
    snapshot.spool.replay(|record| {
        let Record::Key { key, value, deadline } = record else { return Ok(()) };
        if deadline.is_some_and(|deadline| deadline <= Timestamp::now()) {
            expired += 1;
            return Ok(());
        }
        if consul::fault_of(&key, value.as_bytes()).is_some() {
            return Ok(());
        }
        let item = consul::item(&key, value.as_bytes());
        deadlines += u64::from(deadline.is_some());
        out.push(&[std::mem::replace(&mut separator, ",\n"), &item])
    })?;
    out.push(&["\n]\n"])?;
    out.flush()?;
    note_left_out("Consul cannot hold them", [("logs", snapshot.logs), (DEADLINES, deadlines)]);
    note_left_out("they have expired by now", [("keys", expired)]);
    Ok(())
}

fn note_left_out<const N: usize>(reason: &str, counts: [(&str, u64); N]) {
    for (what, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
        output::note(format_args!("left out, since {reason}: {what}: {count}"));
    }
}
