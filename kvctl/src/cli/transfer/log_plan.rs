//! What an import must do to each log, given what the server already has of it.
//!
//! A log starts at 0 and only grows by one. So one that was exported after a truncation is padded
//! with fillers up to its first entry, and the fillers are truncated away. A log that the server
//! has is accepted if it is the start of the same log, which lets a failed import be run again.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::LogEntry;
use crate::{Client, ScanQuery};

use super::probe;
use super::record::Record;
use crate::cli::FULL_PAGE;
use crate::cli::failure::{Failure, Result};
use crate::cli::spool::Spool;

pub(super) const FILLER: &str = "kvctl import filler";

/// More would take hours, and is more likely a mistake in the file.
const MAX_FILLERS: u64 = 100_000_000;

pub(super) struct PlannedLog {
    /// The numbers in the file.
    pub(super) first: u64,
    pub(super) head: u64,
    /// The number that the server's log takes next.
    pub(super) next: u64,
}

#[derive(Default)]
pub(super) struct LogPlan(pub(super) BTreeMap<String, PlannedLog>);

impl LogPlan {
    /// Notes an entry of the file, which must follow the last of its log.
    pub(super) fn note(&mut self, name: &str, seqno: u64) -> Result {
        match self.0.get_mut(name) {
            Some(log) if seqno == log.head + 1 => log.head = seqno,
            Some(log) => {
                return Err(Failure::usage(format!(
                    "entry {seqno} of log {name:?} follows {}, but a log has no gaps or repeats",
                    log.head
                )));
            }
            None if seqno > MAX_FILLERS => {
                return Err(Failure::usage(format!(
                    "log {name:?} starts at {seqno}, and an import counts up to that only as far \
                     as {MAX_FILLERS}; move this store with `kvctl backup` and `kvctl restore`"
                )));
            }
            None => drop(
                self.0.insert(name.to_owned(), PlannedLog { first: seqno, head: seqno, next: 0 }),
            ),
        }
        Ok(())
    }

    /// Finds how far each log has come on the server, and refuses one that is not the file's.
    pub(super) fn compare(&mut self, client: &Client, spool: &mut Spool<Record>) -> Result {
        for (name, log) in &mut self.0 {
            let Some(head) = client.log_head(name)? else {
                // A log that was deleted has no head either, but takes no entry.
                probe::append(client, name, 0)
                    .map_err(|failure| failure.context(format_args!("log {name:?}")))?;
                continue;
            };
            let filler = head.value.as_bytes() == FILLER.as_bytes();
            if head.seqno > log.head {
                return Err(Failure::no(format!(
                    "the server's log {name:?} is longer than the file's: it ends at {}, and the \
                     file's at {}; rename it in the file, or leave it out",
                    head.seqno, log.head
                )));
            }
            if head.seqno < log.first && !filler {
                return Err(conflict(name));
            }
            log.next = head.seqno + 1;
        }
        if self.0.values().all(|log| log.next <= log.first) {
            return Ok(());
        }
        let mut stored: (String, VecDeque<LogEntry>) = Default::default();
        spool.replay(|record| {
            let Record::Entry { log, seqno, value } = record else { return Ok(()) };
            if seqno >= self.0[&log].next {
                return Ok(());
            }
            if stored.0 != log || stored.1.is_empty() {
                let mut query = ScanQuery::starting_at(seqno);
                query.limit = Some(FULL_PAGE);
                stored = (log.clone(), client.log_scan(&log, &query)?.entries.into());
            }
            // Where the server has truncated an entry, there is nothing to compare.
            if stored.1.front().is_some_and(|entry| entry.seqno == seqno)
                && stored.1.pop_front().is_some_and(|e| e.value.as_bytes() != value.as_bytes())
            {
                return Err(conflict(&log));
            }
            Ok(())
        })
    }
}

fn conflict(name: &str) -> Failure {
    Failure::no(format!(
        "the server has a log {name:?} with other entries, and a log is never overwritten; rename \
         it in the file, or leave it out"
    ))
}
