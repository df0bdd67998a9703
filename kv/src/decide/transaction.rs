//! One write in progress: its view of the store, and what it has staged.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::overlay::span_after;
use super::{Context, Overlay};
use crate::format::Record;
use crate::state::{Keys, Logs, Span, from_bound};
use crate::{Committed, Entry, Key, OpFailure, Version, Write, WriteError};

const MAX_REMEMBERED_BYTES: u64 = 64 << 10;

/// The effects of one write, until it is accepted or refused.
#[derive(Default)]
pub(crate) struct Staging {
    /// Sorted, with each key once, in its final state.
    keys: Vec<(Key, Entry)>,
    log_records: Vec<Record>,
    spans: BTreeMap<Key, Span>,
}

impl Staging {
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Record> {
        let keys = self.keys.drain(..).map(|(key, entry)| Record::Key(key, entry));
        keys.chain(self.log_records.drain(..))
    }

    fn position(&self, key: &Key) -> Result<usize, usize> {
        self.keys.binary_search_by(|(staged, _)| staged.cmp(key))
    }
}

pub(crate) struct Transaction<'a> {
    pub(super) context: Context<'a>,
    overlay: &'a Overlay,
    staging: &'a mut Staging,
    /// The version that the write takes if it changes something.
    pub(super) version: Version,
    /// What the store will use once the staged effects are applied.
    pub(super) memory_bytes: u64,
    pub(super) spent: super::ops::Spent,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(
        context: Context<'a>,
        overlay: &'a Overlay,
        staging: &'a mut Staging,
    ) -> Self {
        staging.keys.clear();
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

    /// The key's entry, which may be expired or a marker.
    pub(super) fn entry(&self, key: &Key) -> Option<&Entry> {
        match self.staging.position(key) {
            Ok(index) => Some(&self.staging.keys[index].1),
            Err(_) => self.overlay.entry(key, self.context),
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Entry> {
        self.entry(key).filter(|entry| entry.is_live(|| self.context.now))
    }

    /// Every key under `prefix` that any layer knows, live or not, and some of them twice.
    pub(super) fn keys_under<'s>(&'s self, prefix: &'s [u8]) -> impl Iterator<Item = &'s Key> {
        let under = move |key: &&Key| key.as_bytes().starts_with(prefix);
        let layer = move |map: &'s BTreeMap<Key, Entry>| {
            let range = map.range::<[u8], _>(from_bound(Bound::Included(prefix)));
            range.map(|(key, _)| key).take_while(under)
        };
        let staged = self.staged_under(prefix).iter().map(|(key, _)| key);
        layer(self.context.state.keys.map()).chain(layer(&self.overlay.keys)).chain(staged)
    }

    pub(super) fn staged_under(&self, prefix: &[u8]) -> &[(Key, Entry)] {
        let keys = &self.staging.keys;
        let from_prefix = &keys[keys.partition_point(|(key, _)| key.as_bytes() < prefix)..];
        &from_prefix[..from_prefix.partition_point(|(key, _)| key.as_bytes().starts_with(prefix))]
    }

    /// Stages `entry`, and says whether the key existed.
    pub(super) fn set(&mut self, key: &Key, entry: Entry) -> bool {
        let (existed, freed) = self
            .entry(key)
            .map_or((false, 0), |old| (old.is_live(|| self.context.now), Keys::cost(key, old)));
        self.memory_bytes = self.memory_bytes + Keys::cost(key, &entry) - freed;
        match self.staging.position(key) {
            Ok(index) => self.staging.keys[index].1 = entry,
            Err(index) => self.staging.keys.insert(index, (key.clone(), entry)),
        }
        existed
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
        let durable = self.context.state.logs.map().get(log);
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
