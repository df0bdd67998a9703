//! Counting what records amount to, without keeping them.
//!
//! Verifying a backup should not take the memory of the store that made it. A tally keeps eight
//! bytes for each key and the newest entry of each log, which is enough to check the records that
//! follow and to say how many keys and logs there are. It can also keep the keys of one prefix.

use crate::{Entry, Key};
use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use crate::format::Record;
use crate::state::{Garbage, State};

#[derive(Default)]
pub(super) struct Tally {
    /// Two keys with one hash would count as one. Nothing but the count depends on it.
    key_hashes: HashSet<u64>,
    hasher: RandomState,
    prefix: Option<String>,
    pub(super) kept: BTreeMap<Key, Entry>,
}

impl Tally {
    pub(super) fn new(prefix: Option<String>) -> Self {
        Self { prefix, ..Self::default() }
    }

    pub(super) fn keys(&self) -> u64 {
        self.key_hashes.len() as u64
    }

    /// Stands in for [`State::apply`]. Of `state`, it keeps up only the version and the logs' heads.
    pub(super) fn count(&mut self, record: Record, state: &mut State) {
        state.version = record.version().unwrap_or(state.version);
        self.keep_if_wanted(&record);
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

    fn keep_if_wanted(&mut self, record: &Record) {
        let is_wanted = |key: &Key| {
            self.prefix.as_ref().is_some_and(|it| key.as_bytes().starts_with(it.as_bytes()))
        };
        match record {
            Record::Key(key, entry) if entry.is_tombstone() => drop(self.kept.remove(key)),
            Record::Key(key, entry) if is_wanted(key) => {
                self.kept.insert(key.clone(), entry.clone());
            }
            Record::Amend(key, new) => {
                if let Some(entry) = self.kept.get_mut(key) {
                    *entry = new.with_value(entry.value());
                }
            }
            _ => {}
        }
    }
}
