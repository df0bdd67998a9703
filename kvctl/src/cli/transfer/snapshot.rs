//! Reading keys and logs at one version, into a spool.
//!
//! Leases and claims belong to running clients, which a copy will not have. So a leased key is only
//! counted, and a claimed job is read as a plain key, which anyone may claim again.

use crate::wire::{KeyInfo, LogEntry, ProblemKind};
use crate::{Client, ListQuery, ScanQuery};
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::record::{self, Record};
use crate::cli::failure::{Failure, Result};
use crate::cli::logs::for_each_log;
use crate::cli::spool::Spool;
use crate::cli::view::View;
use crate::cli::{FULL_PAGE, progress};

pub(super) struct Snapshot {
    pub(super) version: u64,
    /// The logs' entries, and then the keys in byte order.
    pub(super) spool: Spool<Record>,
    pub(super) records: u64,
    pub(super) logs: u64,
    pub(super) deadlines: u64,
    pub(super) leased: u64,
    pub(super) delayed: u64,
}

impl Snapshot {
    /// Reads the keys under `prefix`, and a server's logs. Unless `with_logs`, it only counts those.
    pub(super) fn take(view: &View, prefix: &str, with_logs: bool) -> Result<Self> {
        let bar = progress::counting("records", None);
        let mut query = ListQuery {
            prefix: prefix.to_owned(),
            limit: Some(FULL_PAGE),
            values: true,
            ..ListQuery::default()
        };
        let mut page = view.list(&query)?;
        let (version, spool) = (page.version, Spool::new()?);
        let mut snapshot =
            Self { version, spool, records: 0, logs: 0, deadlines: 0, leased: 0, delayed: 0 };
        // Logs come first, since one truncation ends their past, however long the history is.
        if let View::Server(client, _) = view {
            for_each_log(client, prefix, |log| {
                snapshot.logs += 1;
                if !with_logs {
                    return Ok(());
                }
                (snapshot.add_log(client, &log.name, &bar))
                    .map_err(|failure| failure.context(format_args!("log {:?}", log.name)))
            })?;
        }
        loop {
            let more = query.advance(&page);
            page.keys.into_iter().try_for_each(|key| snapshot.add_key(key, &bar))?;
            if !more {
                return Ok(snapshot);
            }
            page = view.list(&query)?;
        }
    }

    /// Whether some log has been deleted since the snapshot's version. It is no longer listed, but
    /// the server then refuses to say that a name which has no log had none at that version.
    pub(super) fn may_lack_a_log(&self, client: &Client, prefix: &str) -> bool {
        let query = ScanQuery { at: Some(self.version), ..ScanQuery::default() };
        let scan = client.log_scan(&format!("{prefix}kvctl export probe"), &query);
        scan.is_err_and(|error| error.is(ProblemKind::HistoryGone))
    }

    fn add_key(&mut self, info: KeyInfo, bar: &ProgressBar) -> Result {
        let key = info.name();
        let KeyInfo { value, expires_at, lease, attempts, claimed_until, .. } = info;
        if lease.is_some() {
            self.leased += 1;
            return Ok(());
        }
        let value = value.ok_or_else(|| Failure::unfinished("the server sent no value"))?;
        let deadline = expires_at.as_deref().map(record::deadline).transpose();
        let deadline = deadline.map_err(Failure::unfinished)?;
        let due = claimed_until.filter(|_| attempts.is_none()).and_then(|it| it.parse().ok());
        self.delayed += u64::from(due > Some(Timestamp::now()));
        self.deadlines += u64::from(deadline.is_some());
        self.add(&Record::Key { key, value, deadline }, bar)
    }

    fn add_log(&mut self, client: &Client, log: &str, bar: &ProgressBar) -> Result {
        let mut query =
            ScanQuery { limit: Some(FULL_PAGE), at: Some(self.version), ..ScanQuery::default() };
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
}
