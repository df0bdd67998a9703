//! Counting what records amount to, without keeping them.
//!
//! Verifying a backup should not take the memory of the store that made it. A tally keeps eight
//! bytes for each key and the newest entry of each log, which is enough to check the records that
//! follow and to say how many keys and logs there are.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::format::Record;
use crate::state::{Garbage, State};

#[derive(Default)]
pub(super) struct Tally {
    /// Two keys with one hash would count as one. Nothing but the count depends on it.
    key_hashes: HashSet<u64>,
    hasher: RandomState,
}

impl Tally {
    pub(super) fn keys(&self) -> u64 {
        self.key_hashes.len() as u64
    }

    /// Stands in for [`State::apply`]. Of `state`, it keeps up only the version and the logs' heads.
    pub(super) fn count(&mut self, record: Record, state: &mut State) {
        state.version = record.version().unwrap_or(state.version);
        match record {
            Record::Key(key, entry) if entry.is_tombstone() => {
                self.key_hashes.remove(&self.hasher.hash_one(key));
            }
            Record::Key(key, _) => {
                self.key_hashes.insert(self.hasher.hash_one(key));
            }
            Record::Append { log, seqno, entry } => {
                state.logs.append(log.clone(), seqno, entry);
                state.logs.truncate(&log, seqno, state.version, &mut Garbage::default());
            }
            Record::DeleteLog { log, forget, version } => {
                state.logs.delete(log, forget, version, &mut Garbage::default());
            }
            _ => {}
        }
    }
}
