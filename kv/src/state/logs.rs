//! Compare-and-set logs: named runs of numbered entries, which grow at the head and are truncated
//! from the front. They are users' data, and have nothing to do with the write-ahead log.
//!
//! Entries lie in chunks, so that a long log never moves as it grows, and a truncation hands over
//! whole chunks without visiting their entries. A deleted log leaves its name behind as *closed*,
//! until that is forgotten.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;

use super::{Garbage, from_bound};
use crate::format::Record;
use crate::{Entry, Key, Version};

const CHUNK_ENTRIES: u64 = 1024;
const LOG_BYTES: u64 = 320;
const CLOSED_NAME_BYTES: u64 = 48;
const SLOT_BYTES: u64 = 16;
/// The fields of an append's record besides its name and value.
const RECORD_BYTES: u64 = 23;

/// The numbers that a log holds: one unbroken interval, never empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) first: u64,
    pub(crate) head: u64,
}

/// What a name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogStatus {
    Absent,
    Open(Span),
    Closed,
}

impl LogStatus {
    pub(crate) fn head(self) -> Option<u64> {
        if let Self::Open(span) = self { Some(span.head) } else { None }
    }

    /// What a record of this log makes of it.
    pub(crate) fn after(self, record: &Record) -> Self {
        match (record, self) {
            (&Record::Append { seqno, .. }, Self::Open(span)) => {
                Self::Open(Span { head: seqno.max(span.head), ..span })
            }
            (&Record::Append { seqno, .. }, _) => Self::Open(Span { first: seqno, head: seqno }),
            (&Record::Truncate { below, .. }, Self::Open(span)) => {
                Self::Open(Span { first: below, ..span })
            }
            (Record::DeleteLog { forget: true, .. }, _) => Self::Absent,
            (Record::DeleteLog { forget: false, .. }, _) => Self::Closed,
            _ => self,
        }
    }

    /// The memory that the name takes, besides any entries.
    pub(crate) fn cost(self, name: &Key) -> u64 {
        match self {
            Self::Absent => 0,
            Self::Open(_) => LOG_BYTES + name.heap_bytes(),
            Self::Closed => CLOSED_NAME_BYTES + name.heap_bytes(),
        }
    }
}

/// The entries whose numbers have the same quotient by [`CHUNK_ENTRIES`].
#[derive(Default)]
struct Chunk {
    entries: VecDeque<Entry>,
    bytes: u64,
}

pub(crate) struct Log {
    pub(crate) span: Span,
    /// The version of entry 0. It is zero if a snapshot no longer had that entry.
    pub(crate) started_at: Version,
    /// The version of the last truncation.
    pub(crate) truncated_at: Version,
    chunks: VecDeque<Chunk>,
}

impl Log {
    /// The entries from `from` on, with their numbers.
    pub(crate) fn entries(&self, from: u64) -> impl Iterator<Item = (u64, &Entry)> {
        (from.max(self.span.first)..=self.span.head).map(|seqno| {
            let chunk = seqno / CHUNK_ENTRIES - self.span.first / CHUNK_ENTRIES;
            let index = (seqno % CHUNK_ENTRIES).min(seqno - self.span.first);
            (seqno, &self.chunks[chunk as usize].entries[index as usize])
        })
    }

    /// The memory that the entries numbered `from..below` take.
    pub(crate) fn cost_between(&self, from: u64, below: u64) -> u64 {
        let (mut seqno, below) = (from.max(self.span.first), below.min(self.span.head + 1));
        let mut bytes = 0;
        while seqno < below {
            let end = below.min((seqno + 1).next_multiple_of(CHUNK_ENTRIES));
            bytes += if end - seqno == CHUNK_ENTRIES {
                self.chunks[(seqno / CHUNK_ENTRIES - self.span.first / CHUNK_ENTRIES) as usize]
                    .bytes
            } else {
                let entries = self.entries(seqno).take((end - seqno) as usize);
                entries.map(|(_, entry)| Logs::entry_cost(entry)).sum()
            };
            seqno = end;
        }
        bytes
    }
}

#[derive(Default)]
pub(crate) struct Logs {
    map: BTreeMap<Key, Log>,
    closed: BTreeSet<Key>,
    /// The memory that `closed` takes, which is more than its records do.
    closed_bytes: u64,
    /// The version of the last deletion of any log.
    pub(crate) deleted_at: Version,
    memory_bytes: u64,
    /// How many entries there are, and the length of their logs' names, once for each.
    entries: u64,
    name_bytes: u64,
    /// The part of `memory_bytes` that is not entries.
    overhead_bytes: u64,
}

impl Logs {
    pub(crate) fn entry_cost(entry: &Entry) -> u64 {
        SLOT_BYTES + entry.heap_bytes()
    }

    pub(crate) fn len(&self) -> u64 {
        self.map.len() as u64
    }

    pub(crate) fn get(&self, name: &Key) -> Option<&Log> {
        self.map.get(name)
    }

    /// The logs whose names start with `prefix`, in order from `start`.
    pub(crate) fn range<'a>(
        &'a self,
        prefix: &'a [u8],
        start: Bound<&[u8]>,
    ) -> impl Iterator<Item = (&'a Key, &'a Log)> + use<'a> {
        let range = self.map.range::<[u8], _>(from_bound(start));
        range.take_while(|(name, _)| name.as_bytes().starts_with(prefix))
    }

    pub(crate) fn last(&self) -> Option<&Key> {
        self.map.keys().next_back()
    }

    pub(crate) fn status(&self, name: &Key) -> LogStatus {
        match self.map.get(name) {
            Some(log) => LogStatus::Open(log.span),
            None if self.closed.contains(name) => LogStatus::Closed,
            None => LogStatus::Absent,
        }
    }

    /// The closed names, in order from `start`.
    pub(crate) fn closed<'a>(
        &'a self,
        start: Bound<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = &'a Key> + use<'a> {
        self.closed.range::<[u8], _>(from_bound(start))
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        self.memory_bytes + self.closed_bytes
    }

    /// Each entry's record has its value, its log's name, and fields in place of the overhead.
    pub(super) fn snapshot_bytes(&self) -> u64 {
        let per_entry = SLOT_BYTES + Entry::OVERHEAD_BYTES - RECORD_BYTES;
        self.memory_bytes() - self.overhead_bytes - self.entries * per_entry + self.name_bytes
    }

    /// A number at or below the head is one that a snapshot had already copied. A number past
    /// the next is from a snapshot whose copy a truncation overtook, so all before it are gone.
    pub(crate) fn append(&mut self, name: Key, seqno: u64, entry: Entry) {
        let span = Span { first: seqno, head: seqno };
        let name_bytes = name.as_bytes().len() as u64;
        let log = self.map.entry(name).or_insert_with_key(|name| {
            self.memory_bytes += LogStatus::Open(span).cost(name);
            self.overhead_bytes += LogStatus::Open(span).cost(name);
            let started_at = if seqno == 0 { entry.version() } else { Version::default() };
            Log {
                span,
                started_at,
                truncated_at: Version::default(),
                chunks: VecDeque::with_capacity(1),
            }
        });
        if seqno <= log.span.head && !log.chunks.is_empty() {
            return;
        }
        if seqno > log.span.head + 1 {
            self.memory_bytes -= log.chunks.drain(..).map(|chunk| chunk.bytes).sum::<u64>();
            self.entries -= log.span.head + 1 - log.span.first;
            self.name_bytes -= (log.span.head + 1 - log.span.first) * name_bytes;
            log.span = span;
        }
        if seqno.is_multiple_of(CHUNK_ENTRIES) || log.chunks.is_empty() {
            log.chunks.push_back(Chunk::default());
        }
        let (cost, last) = (Self::entry_cost(&entry), log.chunks.len() - 1);
        log.chunks[last].entries.push_back(entry);
        log.chunks[last].bytes += cost;
        log.span.head = seqno;
        self.memory_bytes += cost;
        self.entries += 1;
        self.name_bytes += name_bytes;
    }

    pub(crate) fn truncate(&mut self, name: &Key, below: u64, at: Version, garbage: &mut Garbage) {
        let Some(log) = self.map.get_mut(name) else { return };
        let below = below.clamp(log.span.first, log.span.head);
        let whole_chunks = below / CHUNK_ENTRIES - log.span.first / CHUNK_ENTRIES;
        for chunk in log.chunks.drain(..whole_chunks as usize) {
            self.memory_bytes -= chunk.bytes;
            garbage.bulk.push(chunk.entries.into());
        }
        let chunk = &mut log.chunks[0];
        let from_this_chunk = (below % CHUNK_ENTRIES).min(below - log.span.first);
        for entry in chunk.entries.drain(..from_this_chunk as usize) {
            chunk.bytes -= Self::entry_cost(&entry);
            self.memory_bytes -= Self::entry_cost(&entry);
            garbage.entries.push(entry);
        }
        self.entries -= below - log.span.first;
        self.name_bytes -= (below - log.span.first) * name.as_bytes().len() as u64;
        log.span.first = below;
        log.truncated_at = at;
    }

    pub(crate) fn delete(&mut self, name: Key, forget: bool, at: Version, garbage: &mut Garbage) {
        self.deleted_at = self.deleted_at.max(at);
        if let Some(Log { span, chunks, .. }) = self.map.remove(&name) {
            for chunk in chunks {
                self.memory_bytes -= chunk.bytes;
                garbage.bulk.push(chunk.entries.into());
            }
            self.memory_bytes -= LogStatus::Open(span).cost(&name);
            self.overhead_bytes -= LogStatus::Open(span).cost(&name);
            self.entries -= span.head + 1 - span.first;
            self.name_bytes -= (span.head + 1 - span.first) * name.as_bytes().len() as u64;
        }
        self.set_closed(name, !forget);
    }

    pub(crate) fn set_closed(&mut self, name: Key, is_closed: bool) {
        let cost = LogStatus::Closed.cost(&name);
        if is_closed && self.closed.insert(name.clone()) {
            self.closed_bytes += cost;
        } else if !is_closed && self.closed.remove(&name) {
            self.closed_bytes -= cost;
        }
    }
}
