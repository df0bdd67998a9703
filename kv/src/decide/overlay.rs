//! The state as it will be once the batch is durable.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Context;
use crate::format::Record;
use crate::state::{Receipt, Span};
use crate::{Entry, Key, Version};

/// The batch's records, indexed. Each lookup falls through to the durable state.
#[derive(Default)]
pub(crate) struct Overlay {
    pub(crate) records: Vec<Record>,
    /// Markers stand for removed keys.
    pub(super) keys: BTreeMap<Key, Entry>,
    spans: BTreeMap<Key, Span>,
    receipts: BTreeMap<[u8; 16], Arc<Receipt>>,
    version: Option<Version>,
    last_serial: Option<u64>,
    memory_bytes: Option<u64>,
}

impl Overlay {
    pub(super) fn clear(&mut self) {
        self.records.clear();
        *self = Self { records: std::mem::take(&mut self.records), ..Self::default() };
    }

    /// The key's entry, which may be expired or a marker.
    pub(super) fn entry<'a>(&'a self, key: &Key, context: Context<'a>) -> Option<&'a Entry> {
        self.keys.get(key).or_else(|| context.state.keys.map().get(key))
    }

    pub(super) fn span(&self, log: &Key, context: Context) -> Option<Span> {
        self.spans.get(log).copied().or_else(|| context.state.logs.span(log))
    }

    pub(super) fn receipt<'a>(
        &'a self,
        id: &[u8; 16],
        context: Context<'a>,
    ) -> Option<&'a Receipt> {
        self.receipts
            .get(id)
            .or_else(|| context.state.receipts.get(id, context.now))
            .map(Arc::as_ref)
    }

    pub(super) fn version(&self, context: Context) -> Version {
        self.version.unwrap_or(context.state.version)
    }

    pub(super) fn last_serial(&self, context: Context) -> u64 {
        self.last_serial.unwrap_or(context.state.receipts.last_serial())
    }

    pub(super) fn memory_bytes(&self, context: Context) -> u64 {
        self.memory_bytes.unwrap_or(context.state.memory_bytes())
    }

    /// Takes in the records of one write, after which the store will use `memory_bytes`.
    pub(super) fn accept(
        &mut self,
        records: impl Iterator<Item = Record>,
        memory_bytes: u64,
        context: Context,
    ) {
        self.memory_bytes = Some(memory_bytes);
        for record in records {
            self.version = record.version().or(self.version);
            match &record {
                Record::Key(key, entry) => drop(self.keys.insert(key.clone(), entry.clone())),
                Record::Append { log, .. } | Record::Truncate { log, .. } => {
                    let span = span_after(self.span(log, context), &record);
                    self.spans.extend(span.map(|span| (log.clone(), span)));
                }
                Record::Receipt(receipt) => {
                    self.last_serial = Some(receipt.serial);
                    self.receipts.insert(receipt.idempotency.id, receipt.clone());
                }
            }
            self.records.push(record);
        }
    }
}

/// What a record of a log makes of that log's span.
pub(super) fn span_after(span: Option<Span>, record: &Record) -> Option<Span> {
    match *record {
        Record::Append { seqno, .. } => {
            Some(Span { first: span.map_or(seqno, |span| span.first), head: seqno })
        }
        Record::Truncate { below, .. } => span.map(|span| Span { first: below, ..span }),
        Record::Key(..) | Record::Receipt(_) => span,
    }
}
