//! What the store must do, with no batches, no disk and no regard for speed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::clock::Timestamp;
use crate::state::{Keys, Logs};
use crate::{
    Change, Committed, Condition, Entry, Key, Op, OpFailure, OpResult, Options, Version, Write,
    WriteError,
};

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;

/// All of the store at one version.
#[derive(Debug, Clone, Default)]
pub(crate) struct Picture {
    pub(crate) version: Version,
    /// With those that have expired but were not swept.
    pub(crate) keys: BTreeMap<Key, Entry>,
    pub(crate) logs: BTreeMap<Key, BTreeMap<u64, Entry>>,
    /// What this version did.
    pub(super) changes: BTreeMap<Key, Change>,
    pub(super) truncated: BTreeSet<Key>,
    appended: bool,
}

#[derive(Clone)]
pub(crate) struct Model {
    pub(super) now: u64,
    /// One for each version, oldest first.
    pub(crate) pictures: Vec<Arc<Picture>>,
    receipts: BTreeMap<[u8; 16], Receipt>,
    options: Options,
}

#[derive(Clone)]
struct Receipt {
    request: [u8; 16],
    answer: Committed,
    stored_at: u64,
    /// How far the clock has been stepped forwards since then, while the store was open.
    skipped: u64,
}

impl Model {
    pub(super) fn new(options: &Options, now: u64) -> Self {
        let (pictures, options) = (vec![Arc::default()], options.clone());
        Self { now, pictures, receipts: BTreeMap::new(), options }
    }

    pub(super) fn restart_at(&mut self, now: u64) {
        self.now = now;
        self.receipts.values_mut().for_each(|receipt| receipt.skipped = 0);
    }

    /// The store's clock follows a step forwards, and ignores one back.
    pub(super) fn step_to(&mut self, wall: u64) {
        let skipped = wall.saturating_sub(self.now);
        self.now += skipped;
        self.receipts.values_mut().for_each(|receipt| receipt.skipped += skipped);
    }

    pub(crate) fn present(&self) -> &Picture {
        self.pictures.last().unwrap()
    }

    /// As after a restore or a repair: the same data at `version`, with no past.
    pub(crate) fn continue_from(&mut self, version: Version) {
        self.pictures = vec![Arc::new(self.present().successor(version))];
    }

    pub(crate) fn apply(&mut self, write: &Write) -> Result<Committed, WriteError> {
        if let Some(asked) = write.idempotency
            && let Some(Receipt { request, answer, stored_at, skipped }) =
                self.receipts.get(&asked.id)
            && self.now < stored_at + skipped + DAY_MILLIS
        {
            let answer = Committed { replayed: true, ..answer.clone() };
            return (*request == asked.request)
                .then_some(answer)
                .ok_or(WriteError::IdempotencyMismatch);
        }
        let before = self.present();
        for (check, (key, condition)) in write.checks.iter().enumerate() {
            let entry = before.get(key, self.now);
            if !holds(condition, entry) {
                let current = entry.map(Entry::version);
                return Err(WriteError::ConditionFailed { check, current });
            }
        }
        let mut after = before.successor(before.version.next());
        let mut results = Vec::new();
        for (index, op) in write.ops.iter().enumerate() {
            let failed = |failure| WriteError::OpFailed { op: index, failure };
            results.push(after.run(op, self.now).map_err(failed)?);
        }
        if write.sweeps {
            results.push(after.sweep(self.now, self.options.sizes.sweep_keys));
        }
        if after.memory_bytes() > before.memory_bytes().max(self.options.max_memory_bytes) {
            return Err(WriteError::MemoryFull);
        }
        if after.appended || !after.changes.is_empty() || !after.truncated.is_empty() {
            self.pictures.push(Arc::new(after));
        }
        let answer = Committed { version: self.present().version, results, replayed: false };
        if let Some(asked) = write.idempotency {
            let (request, answer) = (asked.request, answer.clone());
            self.receipts
                .insert(asked.id, Receipt { request, answer, stored_at: self.now, skipped: 0 });
        }
        Ok(answer)
    }
}

fn holds(condition: &Condition, entry: Option<&Entry>) -> bool {
    match (condition, entry) {
        (Condition::Absent | Condition::VersionNotIn(_), None) | (Condition::Exists, Some(_)) => {
            true
        }
        (Condition::Absent, Some(_)) | (_, None) => false,
        (Condition::Version(version), Some(entry)) => entry.version() == *version,
        (Condition::VersionIn(list), Some(entry)) => list.contains(&entry.version()),
        (Condition::VersionNotIn(list), Some(entry)) => !list.contains(&entry.version()),
        (Condition::Value(value), Some(entry)) => entry.value() == value,
    }
}

impl Picture {
    pub(super) fn get(&self, key: &Key, now: u64) -> Option<&Entry> {
        self.keys.get(key).filter(|entry| entry.deadline().is_none_or(|deadline| now < deadline.0))
    }

    pub(super) fn head(&self, log: &Key) -> Option<u64> {
        self.logs.get(log)?.keys().next_back().copied()
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        let keys = self.keys.iter().map(|(key, entry)| Keys::cost(key, entry));
        let entries = self.logs.values().flat_map(BTreeMap::values).map(Logs::entry_cost);
        keys.chain(entries).chain(self.logs.keys().map(Logs::log_cost)).sum()
    }

    fn successor(&self, version: Version) -> Self {
        Self { version, keys: self.keys.clone(), logs: self.logs.clone(), ..Self::default() }
    }

    fn run(&mut self, op: &Op, now: u64) -> Result<OpResult, OpFailure> {
        let deadline = |ttl: &Option<Duration>| Some(Timestamp(now + (*ttl)?.as_millis() as u64));
        Ok(match op {
            Op::Put { key, value, ttl } => {
                let existed = self.get(key, now).is_some();
                self.put(key, deadline(ttl), value);
                if existed { OpResult::Replaced } else { OpResult::Created }
            }
            Op::Delete(key) => self.delete(now, |it| it == key),
            Op::DeletePrefix(prefix) => self.delete(now, |it| it.as_str().starts_with(prefix)),
            Op::Get(key) => match self.get(key, now) {
                Some(entry) => OpResult::Found(key.clone(), entry.clone()),
                None => OpResult::NotFound,
            },
            Op::Add { key, by, min, max, ttl } => {
                let old = self.get(key, now);
                let text = old.map_or("0".into(), |old| String::from_utf8_lossy(old.value()));
                let number: i64 = text.trim().parse().map_err(|_| OpFailure::NotANumber)?;
                let sum = number.checked_add(*by).ok_or(OpFailure::Overflow)?;
                if sum < *min || sum > *max {
                    return Err(OpFailure::OutOfBounds(sum));
                }
                let deadline = old.map_or(deadline(ttl), Entry::deadline);
                self.put(key, deadline, sum.to_string().as_bytes());
                OpResult::Added(sum)
            }
            Op::Touch { key, ttl } => {
                let old = self.get(key, now).ok_or(OpFailure::KeyNotFound)?.clone();
                self.put(key, deadline(ttl), old.value());
                OpResult::Touched(deadline(ttl).map(Timestamp::system_time))
            }
            Op::Append { log, seqno, value } => {
                let head = self.head(log);
                if seqno.checked_sub(1) != head {
                    return Err(OpFailure::NotNext(head));
                }
                let entry = Entry::new(self.version, None, value);
                self.logs.entry(log.clone()).or_default().insert(*seqno, entry);
                self.appended = true;
                OpResult::Appended
            }
            Op::Truncate { log, below } => {
                let head = self.head(log).ok_or(OpFailure::LogNotFound)?;
                if *below > head {
                    return Err(OpFailure::PastHead(head));
                }
                let entries = self.logs.get_mut(log).unwrap();
                let count = entries.range(..below).count();
                entries.retain(|seqno, _| seqno >= below);
                self.truncated.extend((count > 0).then(|| log.clone()));
                OpResult::Deleted(count as u64)
            }
        })
    }

    fn put(&mut self, key: &Key, deadline: Option<Timestamp>, value: &[u8]) {
        let entry = Entry::new(self.version, deadline, value);
        self.changes.insert(key.clone(), Change::Put(entry.clone()));
        self.keys.insert(key.clone(), entry);
    }

    fn delete(&mut self, now: u64, chosen: impl Fn(&Key) -> bool) -> OpResult {
        let keys = self.keys.keys().filter(|key| chosen(key) && self.get(key, now).is_some());
        self.remove(keys.cloned().collect(), Change::Delete)
    }

    fn sweep(&mut self, now: u64, limit: usize) -> OpResult {
        let mut keys: Vec<_> = self.keys.keys().cloned().collect();
        keys.retain(|key| self.get(key, now).is_none());
        keys.sort_by_key(|key| self.keys[key].deadline());
        keys.truncate(limit);
        self.remove(keys, Change::Expire)
    }

    fn remove(&mut self, keys: Vec<Key>, change: Change) -> OpResult {
        for key in &keys {
            self.keys.remove(key);
            self.changes.insert(key.clone(), change.clone());
        }
        OpResult::Deleted(keys.len() as u64)
    }
}
