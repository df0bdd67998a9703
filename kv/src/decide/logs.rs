//! The ops on compare-and-set logs.

use super::Transaction;
use crate::format::Record;
use crate::state::{LogStatus, Logs, Span};
use crate::{Entry, Key, OpFailure, OpResult};

impl Transaction<'_> {
    /// Appends at the next number and returns it. Fails if `expected` is another.
    pub(super) fn append(
        &mut self,
        log: &Key,
        expected: Option<u64>,
        value: &[u8],
    ) -> Result<u64, OpFailure> {
        let status = self.log_status(log);
        let seqno = status.head().map_or(0, |head| head + 1);
        if status == LogStatus::Closed {
            return Err(OpFailure::LogClosed);
        }
        if expected.is_some_and(|expected| expected != seqno) {
            return Err(OpFailure::NotNext(status.head()));
        }
        self.spend_on_storing(log, value)?;
        let entry = Entry::plain(self.version, value);
        self.memory_bytes += Logs::entry_cost(&entry);
        self.change_log(log, status, Record::Append { log: log.clone(), seqno, entry });
        Ok(seqno)
    }

    pub(super) fn truncate(&mut self, log: &Key, below: u64) -> Result<OpResult, OpFailure> {
        let status @ LogStatus::Open(Span { first, head }) = self.log_status(log) else {
            return Err(OpFailure::LogNotFound);
        };
        if below > head {
            return Err(OpFailure::PastHead(head));
        }
        if below > first {
            self.memory_bytes -= self.log_cost_between(log, first, below);
            let record = Record::Truncate { log: log.clone(), below, version: self.version };
            self.change_log(log, status, record);
        }
        Ok(OpResult::Deleted(below.saturating_sub(first)))
    }

    pub(super) fn delete_log(&mut self, log: &Key, forget: bool) -> Result<OpResult, OpFailure> {
        let status = self.log_status(log);
        let entries = match status {
            LogStatus::Absent => return Err(OpFailure::LogNotFound),
            LogStatus::Closed if !forget => return Ok(OpResult::Deleted(0)),
            LogStatus::Closed => 0,
            LogStatus::Open(Span { first, head }) => {
                self.memory_bytes -= self.log_cost_between(log, first, head + 1);
                head + 1 - first
            }
        };
        let record = Record::DeleteLog { log: log.clone(), forget, version: self.version };
        self.change_log(log, status, record);
        Ok(OpResult::Deleted(entries))
    }

    fn log_status(&self, log: &Key) -> LogStatus {
        self.undurable_status(log).unwrap_or_else(|| self.context.state.logs.status(log))
    }

    fn undurable_status(&self, log: &Key) -> Option<LogStatus> {
        self.staging.layer.logs.get(log).or(self.overlay.layer.logs.get(log)).copied()
    }

    fn change_log(&mut self, log: &Key, before: LogStatus, record: Record) {
        let after = before.after(&record);
        self.memory_bytes = self.memory_bytes + after.cost(log) - before.cost(log);
        self.staging.layer.logs.insert(log.clone(), after);
        self.staging.records.push(record);
    }

    /// The memory that the entries of `log` numbered `from..below` take, in whichever layer.
    fn log_cost_between(&self, log: &Key, from: u64, below: u64) -> u64 {
        let mut bytes = 0;
        if self.undurable_status(log).is_some() {
            let newest_first = self.overlay.records.iter().chain(&self.staging.records).rev();
            for record in newest_first.filter(|record| record.log() == Some(log)) {
                match record {
                    Record::Append { seqno, entry, .. } if (from..below).contains(seqno) => {
                        bytes += Logs::entry_cost(entry);
                    }
                    // What lies before was another log of the same name.
                    Record::DeleteLog { .. } => return bytes,
                    _ => {}
                }
            }
        }
        bytes + self.context.state.logs.get(log).map_or(0, |it| it.cost_between(from, below))
    }
}
