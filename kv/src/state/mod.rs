//! What is in memory. It holds only durable writes, and changes only by [`State::apply`].

mod history;
mod keys;
mod logs;
mod receipts;

use std::sync::Arc;

pub(crate) use history::History;
pub(crate) use keys::{Keys, from_bound};
pub(crate) use logs::{Chunk, Logs, Span};
pub(crate) use receipts::{Receipt, Receipts};

use crate::format::Record;
use crate::{Entry, Options, Version};

pub(crate) struct State {
    pub(crate) version: Version,
    pub(crate) keys: Keys,
    pub(crate) history: History,
    pub(crate) logs: Logs,
    pub(crate) receipts: Receipts,
}

/// What applying has displaced, to be freed once the lock on the state is released.
#[derive(Default)]
pub(crate) struct Garbage {
    entries: Vec<Entry>,
    receipts: Vec<Arc<Receipt>>,
    pub(crate) chunks: Vec<Chunk>,
}

impl Garbage {
    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.receipts.clear();
        self.chunks.clear();
    }
}

impl State {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            version: Version::default(),
            keys: Keys::default(),
            history: History::new(options.history_bytes),
            logs: Logs::default(),
            receipts: Receipts::new(options.idempotency_bytes),
        }
    }

    /// Applies the records of one frame. Records whose effects a snapshot already holds may be
    /// applied again: once the last of them has been, the state is exact.
    pub(crate) fn apply(&mut self, records: impl Iterator<Item = Record>, garbage: &mut Garbage) {
        let before = self.version;
        for record in records {
            self.version = record.version().unwrap_or(self.version);
            match record {
                Record::Key(key, entry) if self.version <= self.history.oldest() => {
                    garbage.entries.extend(self.keys.set(key, entry));
                }
                Record::Key(key, entry) => {
                    let old = self.keys.set(key.clone(), entry.clone());
                    self.history.push(key, old, entry);
                }
                Record::Append { log, seqno, entry } => self.logs.append(log, seqno, entry),
                Record::Truncate { log, below, version } => {
                    self.logs.truncate(&log, below, version, garbage);
                }
                Record::Receipt(receipt) => self.receipts.push(receipt, garbage),
            }
        }
        if self.version > before {
            self.history.evict_up_to(before, garbage);
        }
    }

    /// What counts against the memory budget.
    pub(crate) fn memory_bytes(&self) -> u64 {
        self.keys.memory_bytes() + self.logs.memory_bytes()
    }

    /// About how large a snapshot would be.
    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.keys.snapshot_bytes() + self.logs.snapshot_bytes() + self.receipts.snapshot_bytes()
    }
}
