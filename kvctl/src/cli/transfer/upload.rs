//! Storing records, many in each transaction so that they share a sync.
//!
//! The largest request that will pass is not known, since a proxy may allow less than the server.
//! A batch that gets 413 from either is split in half, and later batches start at the smaller size.

use std::mem;

use crate::wire::{MAX_TXN_ITEMS, Op, Payload, ProblemKind, Txn};
use crate::{Client, Error, PutOptions};
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::Serialize;

use super::log_plan::{FILLER, LogPlan};
use super::record::Record;
use crate::cli::failure::Result;
use crate::cli::when::ttl_until;

const BATCH_BYTES: usize = 1 << 20;

/// What has become of the records so far. They are dealt with in the order of the file.
#[derive(Default, Serialize)]
pub(super) struct Tally {
    pub(super) keys: u64,
    pub(super) log_entries: u64,
    /// Keys whose deadline had passed.
    pub(super) expired: u64,
}

pub(super) struct Upload<'a> {
    client: &'a Client,
    logs: LogPlan,
    bar: &'a ProgressBar,
    batch: Vec<Record>,
    batch_bytes: usize,
    /// Shrinks if the server takes less than that in one request.
    max_records: usize,
    pending: Tally,
    pub(super) done: Tally,
}

impl<'a> Upload<'a> {
    pub(super) fn new(client: &'a Client, logs: LogPlan, bar: &'a ProgressBar) -> Self {
        let (pending, done) = Default::default();
        let max_records = MAX_TXN_ITEMS;
        Self { client, logs, bar, batch: Vec::new(), batch_bytes: 0, max_records, pending, done }
    }

    pub(super) fn push(&mut self, record: Record) -> Result {
        match &record {
            Record::Key { deadline, .. } if deadline.is_some_and(|at| at <= Timestamp::now()) => {
                self.pending.expired += 1;
                return Ok(());
            }
            Record::Key { .. } => self.pending.keys += 1,
            Record::Entry { log, seqno, .. } => {
                let (first, next) = (self.logs.0[log].first, self.logs.0[log].next);
                if *seqno == first && next < first {
                    self.pad(log, next, first)?;
                }
                self.pending.log_entries += 1;
                if *seqno < next {
                    return Ok(());
                }
            }
        }
        self.batch_bytes += record.value().len();
        self.batch.push(record);
        if self.batch.len() >= self.max_records || self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result {
        self.flush()?;
        for (name, log) in self.logs.0.iter().filter(|(_, log)| log.first > 0) {
            self.client.log_truncate(name, log.first)?;
        }
        Ok(())
    }

    /// Appends fillers up to `first`, and truncates as it goes so that they never pile up.
    fn pad(&mut self, log: &str, mut next: u64, first: u64) -> Result {
        self.bar.inc_length(first - next);
        while next < first {
            let end = first.min(next + self.max_records as u64);
            let filler = |seqno| Record::Entry {
                log: log.to_owned(),
                seqno,
                value: Payload::new(FILLER.as_bytes()),
            };
            self.store(&(next..end).map(filler).collect::<Vec<_>>())?;
            if end < first {
                self.client.log_truncate(log, end - 1)?;
            }
            self.bar.inc(end - next);
            next = end;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result {
        let batch = mem::take(&mut self.batch);
        self.store(&batch)?;
        self.batch_bytes = 0;
        let stored = mem::take(&mut self.pending);
        self.bar.inc(stored.total());
        self.done.keys += stored.keys;
        self.done.log_entries += stored.log_entries;
        self.done.expired += stored.expired;
        Ok(())
    }

    fn store(&mut self, records: &[Record]) -> Result<(), Error> {
        // One alone goes as it is, since JSON could make it too large.
        let ops: Vec<_> = match records {
            [] => return Ok(()),
            [Record::Key { key, value, deadline }] if key.as_plain().is_some() => {
                let options = PutOptions::default().ttl(deadline.map(ttl_until));
                return self.client.put_with(&key.to_string(), value.as_bytes(), options).map(drop);
            }
            [Record::Entry { log, seqno, value }] => {
                return self.client.log_append(log, *seqno, value.as_bytes());
            }
            _ => records.iter().map(op).collect(),
        };
        match self.client.txn(&Txn::new([], ops)) {
            Err(error) if error.is(ProblemKind::TooLarge) && records.len() > 1 => {
                let (front, back) = records.split_at(records.len() / 2);
                if records.iter().all(|record| record.value().len() < BATCH_BYTES) {
                    self.max_records = self.max_records.min(back.len());
                }
                self.store(front).and_then(|()| self.store(back))
            }
            answer => answer.map(drop),
        }
    }
}

impl Tally {
    pub(super) fn total(&self) -> u64 {
        self.keys + self.log_entries + self.expired
    }
}

fn op(record: &Record) -> Op {
    match record {
        Record::Key { key, value, deadline: None } => Op::put(key.clone(), value.as_bytes()),
        Record::Key { key, value, deadline: Some(deadline) } => {
            Op::put(key.clone(), value.as_bytes()).with_ttl(ttl_until(*deadline))
        }
        Record::Entry { log, seqno, value } => Op::append(log, *seqno, value.as_bytes()),
    }
}
