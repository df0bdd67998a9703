//! Reading compare-and-set logs.
//!
//! Entries are only ever added at the head, each with its version, so the past of a log is the entries
//! up to that version. A truncation or a deletion keeps no undo, and makes the versions before it
//! unreadable.
//!
//! A name that was forgotten can hold a new log with the same numbers, but never with the same
//! versions. So a follower proves which log it has been reading by the version of its last entry.

use std::ops::Bound;

use super::past::require_in_history;
use super::{ReadError, Reader};
use crate::state::Log;
use crate::{Entry, Key, Version};

/// The most items in one page, which is read under one lock.
const MAX_PAGE_ITEMS: usize = 1000;

/// Which entries of a log to read. Start from [`Scan::new`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scan {
    /// The lowest number wanted.
    pub from: u64,
    /// The most entries in the page; from 1 to 1,000.
    pub limit: usize,
    /// The page also ends once its values add up to this.
    pub max_value_bytes: usize,
    /// The version to show in place of the present. It is gone if the log was truncated since, or
    /// may have been deleted.
    pub at: Option<Version>,
    /// The [`LogPage::seen`] of the page that ended at `from`. The scan fails if that log is gone.
    pub seen: Option<Version>,
}

impl Scan {
    /// The first 100 entries from number `from` on.
    pub fn new(from: u64) -> Self {
        Self { from, limit: 100, max_value_bytes: usize::MAX, at: None, seen: None }
    }
}

/// Some entries of a log.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogPage {
    /// The entries with their numbers, in order.
    pub entries: Vec<(u64, Entry)>,
    /// Where the next page starts, unless this one reaches the head.
    pub next_from: Option<u64>,
    /// The lowest number that the log keeps; 0 if it has never had an entry.
    pub first: u64,
    /// The version of the page's last entry; if it has none, of the entry before `from`, if any.
    pub seen: Option<Version>,
}

/// A log's name and extent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogInfo {
    /// Its name.
    pub name: Key,
    /// The lowest number that it keeps.
    pub first: u64,
    /// Its highest number.
    pub head: u64,
}

impl Reader {
    /// The log's newest entry and its number, unless there is no such log.
    pub fn log_head(&self, log: &Key) -> Option<(u64, Entry)> {
        let state = self.shared.state.read();
        let log = state.logs.get(log)?;
        log.entries(log.span.head).next().map(|(seqno, entry)| (seqno, entry.clone()))
    }

    /// One page of a log. An unknown log is empty. Only [`Scan::at`] and [`Scan::seen`] can
    /// make it fail.
    pub fn scan_log(&self, log: &Key, scan: &Scan) -> Result<LogPage, ReadError> {
        let state = self.shared.state.read();
        let version = scan.at.unwrap_or(state.version);
        require_in_history(&state, version)?;
        let log = state.logs.get(log);
        // A deleted log leaves no trace, so one with no entry from back then may have been another.
        let first = log.and_then(|log| log.entries(0).next());
        if state.logs.deleted_at > version && first.is_none_or(|(_, it)| it.version() > version) {
            return Err(ReadError::Gone(state.logs.deleted_at));
        }
        if scan.seen.is_some_and(|seen| !log.is_some_and(|log| continues(log, scan.from, seen))) {
            return Err(ReadError::LogDeleted);
        }
        let Some(log) = log else { return Ok(LogPage::default()) };
        if log.truncated_at > version {
            return Err(ReadError::Gone(log.truncated_at));
        }
        let mut page = LogPage { first: log.span.first, ..LogPage::default() };
        let mut value_bytes = 0;
        for (seqno, entry) in log.entries(scan.from).take_while(|(_, it)| it.version() <= version) {
            let count = page.entries.len();
            let full =
                count >= scan.limit.min(MAX_PAGE_ITEMS) || value_bytes >= scan.max_value_bytes;
            if full && count > 0 {
                page.next_from = Some(seqno);
                break;
            }
            value_bytes += entry.value().len();
            page.entries.push((seqno, entry.clone()));
        }
        let last = page.entries.last().map(|(_, entry)| entry.version());
        page.seen = last.or_else(|| version_before(log, scan.from));
        Ok(page)
    }

    /// Up to `limit` logs, from 1 to 1,000, whose names start with `prefix` and sort after
    /// `after`; and whether there are more.
    pub fn list_logs(&self, prefix: &str, after: &str, limit: usize) -> (Vec<LogInfo>, bool) {
        let state = self.shared.state.read();
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let logs = state.logs.range(prefix.as_bytes(), start.map(str::as_bytes));
        let mut logs = logs.map(|(name, log)| LogInfo {
            name: name.clone(),
            first: log.span.first,
            head: log.span.head,
        });
        let page = logs.by_ref().take(limit.clamp(1, MAX_PAGE_ITEMS)).collect();
        (page, logs.next().is_some())
    }
}

/// Whether this is the log whose entry before `from` had the version `seen`.
fn continues(log: &Log, from: u64, seen: Version) -> bool {
    match from <= log.span.first {
        true => log.started_at <= seen,
        false => version_before(log, from) == Some(seen),
    }
}

fn version_before(log: &Log, from: u64) -> Option<Version> {
    let (seqno, entry) = log.entries(from.checked_sub(1)?).next()?;
    (seqno < from).then(|| entry.version())
}
