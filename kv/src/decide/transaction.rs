//! One write in progress.
//!
//! Its ops stage their effects here, where its later ops see them. If one fails, the staged effects are
//! dropped, which is all that a rollback takes. If none does, they become the write's records.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::overlay::span_after;
use super::{Context, Overlay};
use crate::format::Record;
use crate::state::{Keys, Logs, PREFETCH_KEYS, Span, from_bound};
use crate::{Committed, Entry, Key, Op, OpFailure, Version, Write, WriteError};

const MAX_REMEMBERED_BYTES: u64 = 64 << 10;

/// The effects of one write, until it is accepted or refused.
#[derive(Default)]
pub(crate) struct Staging {
    /// Each key in its final state.
    keys: BTreeMap<Key, Entry>,
    log_records: Vec<Record>,
    spans: BTreeMap<Key, Span>,
}

impl Staging {
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Record> {
        let keys = std::iter::from_fn(|| self.keys.pop_first())
            .map(|(key, entry)| Record::Key(key, entry));
        keys.chain(self.log_records.drain(..))
    }
}

/// How much of each of the ops' limits a write has used.
#[derive(Default)]
pub(super) struct Spent {
    pub(super) prefix_keys: usize,
    pub(super) passed_keys: usize,
    pub(super) got_bytes: usize,
    pub(super) touched_bytes: usize,
    pub(super) stored_bytes: usize,
}

pub(crate) struct Transaction<'a> {
    pub(super) context: Context<'a>,
    overlay: &'a Overlay,
    staging: &'a mut Staging,
    /// The version that the write takes if it changes something.
    pub(super) version: Version,
    /// What the store will use once the staged effects are applied.
    pub(super) memory_bytes: u64,
    pub(super) spent: Spent,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(
        context: Context<'a>,
        overlay: &'a Overlay,
        staging: &'a mut Staging,
    ) -> Self {
        if !staging.keys.is_empty() {
            staging.keys.clear();
        }
        staging.log_records.clear();
        staging.spans.clear();
        let (version, memory_bytes) =
            (overlay.version(context).next(), overlay.memory_bytes(context));
        Self { context, overlay, staging, version, memory_bytes, spent: Default::default() }
    }

    /// Judges the checks, then runs the ops in order.
    pub(crate) fn run(&mut self, write: &Write) -> Result<Committed, WriteError> {
        for (check, (key, condition)) in write.checks.iter().enumerate() {
            let entry = self.get(key);
            if !condition.holds(entry) {
                let current = entry.map(Entry::version);
                return Err(WriteError::ConditionFailed { check, current });
            }
        }
        let results = Vec::with_capacity(write.ops.len());
        let mut answer = Committed { version: self.version, results, replayed: false };
        for (index, op) in write.ops.iter().enumerate() {
            if index % PREFETCH_KEYS == 0 && write.ops.len() > 1 {
                let next = write.ops[index..].iter().take(PREFETCH_KEYS);
                self.context.state.keys.prefetch(next.filter_map(Op::key));
            }
            let failed = |failure| WriteError::OpFailed { op: index, failure };
            answer.results.push(self.run_op(op).map_err(failed)?);
        }
        if write.sweeps {
            answer.results.push(self.sweep());
        }
        if write.idempotency.is_some() && answer.size_bytes() > MAX_REMEMBERED_BYTES {
            let (op, failure) = (write.ops.len() - 1, OpFailure::AnswerTooLargeToRemember);
            return Err(WriteError::OpFailed { op, failure });
        }
        if self.staging.keys.is_empty() && self.staging.log_records.is_empty() {
            answer.version = self.version.previous();
        }
        Ok(answer)
    }

    /// The key's entry, which may be expired or a tombstone.
    pub(super) fn entry(&self, key: &Key) -> Option<&Entry> {
        self.staging.keys.get(key).or_else(|| self.overlay.entry(key, self.context))
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Entry> {
        self.entry(key).filter(|entry| entry.is_live(|| self.context.now.time))
    }

    /// Every key under `prefix` that any layer knows, once, with its newest entry, live or not.
    pub(super) fn entries_under<'s>(
        &'s self,
        prefix: &'s [u8],
    ) -> impl Iterator<Item = (&'s Key, &'s Entry)> {
        let start = Bound::Included(prefix);
        let staged = self.staging.keys.range::<[u8], _>(from_bound(start));
        let staged = staged.take_while(|(key, _)| key.as_bytes().starts_with(prefix));
        let batch = self.overlay.entries_under(prefix);
        let batch = batch.filter(|(key, _)| !self.staging.keys.contains_key(*key));
        let durable = self.context.state.keys.range(prefix, start);
        let durable = durable
            .filter(|(key, _)| !self.staging.keys.contains_key(*key) && !self.overlay.has(key));
        staged.chain(batch).chain(durable)
    }

    /// Stages `entry`, and says whether the key existed.
    pub(super) fn set(&mut self, key: &Key, entry: Entry) -> bool {
        self.memory_bytes += Keys::cost(key, &entry);
        let staged = self.staging.keys.insert(key.clone(), entry);
        let old = staged.as_ref().or_else(|| self.overlay.entry(key, self.context));
        self.memory_bytes -= old.map_or(0, |old| Keys::cost(key, old));
        old.is_some_and(|old| old.is_live(|| self.context.now.time))
    }

    pub(super) fn span(&self, log: &Key) -> Option<Span> {
        self.staging.spans.get(log).copied().or_else(|| self.overlay.span(log, self.context))
    }

    /// Stages an append or a truncation of `log`, whose span is `span`.
    pub(super) fn change_log(&mut self, log: &Key, span: Option<Span>, record: Record) {
        self.staging.spans.extend(span_after(span, &record).map(|span| (log.clone(), span)));
        self.staging.log_records.push(record);
    }

    /// The memory that the entries of `log` numbered `from..below` take, in whichever layer.
    pub(super) fn log_cost_between(&self, log: &Key, from: u64, below: u64) -> u64 {
        let durable = self.context.state.logs.get(log);
        let bytes = durable.map_or(0, |durable| durable.cost_between(from, below));
        if durable.is_some_and(|durable| below <= durable.span.head + 1) {
            return bytes;
        }
        let cost = |record: &Record| match record {
            Record::Append { log: name, seqno, entry }
                if name == log && (from..below).contains(seqno) =>
            {
                Logs::entry_cost(entry)
            }
            _ => 0,
        };
        bytes + self.overlay.records.iter().chain(&self.staging.log_records).map(cost).sum::<u64>()
    }
}
