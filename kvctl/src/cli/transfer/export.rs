//! `kvctl export`.
//!
//! All pages are read at one version, which makes the export a consistent snapshot. The server keeps
//! old versions only for a while, so under heavy writes the export may have to start again.

use indicatif::ProgressBar;
use jiff::Timestamp;
use kvctl::wire::{KeyInfo, LogEntry, ProblemKind};
use kvctl::{Client, ListQuery, ScanQuery};

use super::record::{self, Record};
use super::{consul, json_lines};
use crate::failure::{Failure, Result};
use crate::hints;
use crate::logs::for_each_log;
use crate::output::{self, Buffered};
use crate::settings::Settings;
use crate::spool::Spool;
use crate::{FULL_PAGE, progress};

const ATTEMPTS: u32 = 4;

/// Write keys and logs to standard output, as they were at one version
///
/// Nothing is written until the whole snapshot is in a temporary file.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl export > all.jsonl
  kvctl export --prefix config/ | kvctl import - --server http://staging:7001
  kvctl export --format consul | consul kv import -")]
pub(crate) struct Export {
    /// Only keys and logs that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Jsonl)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// JSON Lines for `kvctl import`, with deadlines and logs
    Jsonl,
    /// JSON for `consul kv import`, which has neither
    Consul,
}

impl Export {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        hints::prefix(self.prefix.as_deref(), settings);
        let prefix = self.prefix.unwrap_or_default();
        for _ in 0..ATTEMPTS {
            match Snapshot::take(&client, &prefix, self.format) {
                Err(failure) if failure.is(ProblemKind::HistoryGone) => {}
                Err(failure) => return Err(failure),
                Ok(snapshot) if self.format == Format::Consul => {
                    return snapshot.write_for_consul();
                }
                Ok(snapshot) => return snapshot.write_lines(&prefix),
            }
        }
        Err(Failure::unfinished(format!(
            "{ATTEMPTS} times the server dropped the version that was being read, so nothing was \
             exported; use `kvctl backup`, which works under any load, or a narrower --prefix"
        )))
    }
}

struct Snapshot {
    version: u64,
    spool: Spool<Record>,
    records: u64,
    logs: u64,
}

impl Snapshot {
    fn take(client: &Client, prefix: &str, format: Format) -> Result<Self> {
        let bar = progress::counting("records", None);
        let mut query = ListQuery::default();
        query.prefix = prefix.to_owned();
        query.limit = Some(FULL_PAGE);
        query.values = true;
        let mut page = client.list(&query)?;
        let mut snapshot =
            Self { version: page.version, spool: Spool::new()?, records: 0, logs: 0 };
        // Logs come first, since one truncation ends their past, however long the history is.
        for_each_log(client, prefix, |log| {
            snapshot.logs += 1;
            if format == Format::Consul {
                Ok(())
            } else {
                snapshot.add_log(client, &log.name, &bar)
            }
        })?;
        loop {
            let more = query.advance(&page);
            for KeyInfo { key, value, expires_at, .. } in page.keys {
                let value = value.ok_or_else(|| Failure::unfinished("the server sent no value"))?;
                let deadline = expires_at.as_deref().map(record::deadline).transpose();
                let deadline = deadline.map_err(Failure::unfinished)?;
                snapshot.add(&Record::Key { key, value, deadline }, &bar)?;
            }
            if !more {
                return Ok(snapshot);
            }
            page = client.list(&query)?;
        }
    }

    fn add_log(&mut self, client: &Client, log: &str, bar: &ProgressBar) -> Result {
        let mut query = ScanQuery::default();
        query.limit = Some(FULL_PAGE);
        query.at = Some(self.version);
        loop {
            let page = client.log_scan(log, &query)?;
            for LogEntry { seqno, value, .. } in page.entries {
                self.add(&Record::Entry { log: log.to_owned(), seqno, value }, bar)?;
            }
            let Some(next) = page.next_from else { return Ok(()) };
            query.from = next;
        }
    }

    fn add(&mut self, record: &Record, bar: &ProgressBar) -> Result {
        self.records += 1;
        bar.inc(1);
        self.spool.push(record)
    }

    fn write_lines(mut self, prefix: &str) -> Result {
        let mut out = Buffered::default();
        out.push(&[&json_lines::header(self.version, prefix), "\n"])?;
        self.spool.replay(|record| out.push(&[&json_lines::line(&record)?, "\n"]))?;
        out.push(&[&json_lines::trailer(self.records), "\n"])?;
        out.flush()
    }

    fn write_for_consul(mut self) -> Result {
        let (mut separator, mut deadlines, mut unfit) = ("\n", 0, 0);
        let mut out = Buffered::default();
        out.push(&["["])?;
        self.spool.replay(|record| {
            let Record::Key { key, value, deadline } = record else { return Ok(()) };
            if deadline.is_some_and(|deadline| deadline <= Timestamp::now()) {
                return Ok(());
            }
            let Some(item) = consul::item(&key, value.as_bytes()) else {
                unfit += 1;
                return Ok(());
            };
            deadlines += u64::from(deadline.is_some());
            out.push(&[std::mem::replace(&mut separator, ",\n"), &item])
        })?;
        out.push(&["\n]\n"])?;
        out.flush()?;
        for (what, count) in [
            ("logs", self.logs),
            ("deadlines, whose keys will never expire there", deadlines),
            (consul::UNFIT, unfit),
        ] {
            if count > 0 {
                output::note(format_args!(
                    "left out, since Consul cannot hold them: {what}: {count}"
                ));
            }
        }
        Ok(())
    }
}
