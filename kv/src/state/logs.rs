//! Compare-and-set logs.

use std::collections::{BTreeMap, VecDeque};

use super::Garbage;
use crate::{Entry, Key, Version};

/// Entries lie in chunks, so that a long log never moves as it grows, and a truncation hands
/// over whole chunks without visiting their entries.
const CHUNK_ENTRIES: u64 = 1024;
const LOG_BYTES: u64 = 320;
const SLOT_BYTES: u64 = 16;

/// The numbers that a log holds: one unbroken interval, never empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) first: u64,
    pub(crate) head: u64,
}

/// The entries whose numbers have the same quotient by [`CHUNK_ENTRIES`].
#[derive(Default)]
pub(crate) struct Chunk {
    entries: VecDeque<Entry>,
    bytes: u64,
}

pub(crate) struct Log {
    pub(crate) span: Span,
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
    memory_bytes: u64,
    /// The length of a log's name, once for each entry, since each record repeats it.
    name_bytes: u64,
}

impl Logs {
    /// The memory that a log takes besides its entries.
    pub(crate) fn log_cost(name: &Key) -> u64 {
        LOG_BYTES + name.heap_bytes()
    }

    pub(crate) fn entry_cost(entry: &Entry) -> u64 {
        SLOT_BYTES + entry.heap_bytes()
    }

    pub(crate) fn map(&self) -> &BTreeMap<Key, Log> {
        &self.map
    }

    pub(crate) fn span(&self, name: &Key) -> Option<Span> {
        self.map.get(name).map(|log| log.span)
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    /// A record's fields take less than an entry's overhead, so this is a little too high.
    pub(super) fn snapshot_bytes(&self) -> u64 {
        self.memory_bytes - self.map.len() as u64 * LOG_BYTES + self.name_bytes
    }

    /// A number at or below the head is one that a snapshot had already copied. A number past
    /// the next is from a snapshot whose copy a truncation overtook, so all before it are gone.
    pub(crate) fn append(&mut self, name: Key, seqno: u64, entry: Entry) {
        let span = Span { first: seqno, head: seqno };
        let name_bytes = name.as_bytes().len() as u64;
        let log = self.map.entry(name).or_insert_with_key(|name| {
            self.memory_bytes += Self::log_cost(name);
            Log { span, truncated_at: Version::default(), chunks: VecDeque::with_capacity(1) }
        });
        if seqno <= log.span.head && !log.chunks.is_empty() {
            return;
        }
        if seqno > log.span.head + 1 {
            self.memory_bytes -= log.chunks.drain(..).map(|chunk| chunk.bytes).sum::<u64>();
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
        self.name_bytes += name_bytes;
    }

    pub(crate) fn truncate(&mut self, name: &Key, below: u64, at: Version, garbage: &mut Garbage) {
        let Some(log) = self.map.get_mut(name) else { return };
        let below = below.clamp(log.span.first, log.span.head);
        let whole_chunks = below / CHUNK_ENTRIES - log.span.first / CHUNK_ENTRIES;
        for chunk in log.chunks.drain(..whole_chunks as usize) {
            self.memory_bytes -= chunk.bytes;
            garbage.chunks.push(chunk);
        }
        let chunk = &mut log.chunks[0];
        let from_this_chunk = (below % CHUNK_ENTRIES).min(below - log.span.first);
        for entry in chunk.entries.drain(..from_this_chunk as usize) {
            chunk.bytes -= Self::entry_cost(&entry);
            self.memory_bytes -= Self::entry_cost(&entry);
            garbage.entries.push(entry);
        }
        self.name_bytes -= (below - log.span.first) * name.as_bytes().len() as u64;
        log.span.first = below;
        log.truncated_at = at;
    }
}
