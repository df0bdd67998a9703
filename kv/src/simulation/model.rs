//! What the store must do, with no batches, no disk and no regard for speed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::picture::{Picture, Surroundings};
use crate::write::Idempotency;
use crate::{
    Committed, Condition, Entry, Lease, List, Op, OpResult, Options, Reader, Scan, Version, Write,
    WriteError,
};

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone)]
pub(crate) struct Model {
    pub(super) now: u64,
    /// One for each version, oldest first.
    pub(crate) pictures: Vec<Arc<Picture>>,
    /// The milliseconds that each lease has left.
    pub(super) remaining: BTreeMap<Version, i64>,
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
        Self { now, pictures, remaining: BTreeMap::new(), receipts: BTreeMap::new(), options }
    }

    /// Starts from what a store holds that has only keys, logs, and `receipts` that do not expire.
    pub(crate) fn copy(&mut self, reader: &Reader, receipts: &[(Idempotency, Committed)]) {
        let at = Some(reader.version());
        let keys =
            reader.list(&List { at, ..List::new("") }).unwrap().entries.into_iter().collect();
        let entries = |name| reader.scan_log(name, &Scan::new(0)).unwrap().entries.into_iter();
        let logs = reader.list_logs("", "", 1000).0;
        let logs =
            logs.iter().map(|log| (log.name.clone(), entries(&log.name).collect())).collect();
        let picture = Picture { version: reader.version(), keys, logs, ..Picture::default() };
        self.pictures = vec![Arc::new(picture)];
        for (Idempotency { id, request }, answer) in receipts.iter().cloned() {
            self.receipts.insert(id, Receipt { request, answer, stored_at: 1 << 60, skipped: 0 });
        }
    }

    pub(super) fn restart_at(&mut self, now: u64) {
        self.now = now;
        self.receipts.values_mut().for_each(|receipt| receipt.skipped = 0);
        self.remaining.clear();
        self.start_new_leases();
    }

    pub(super) fn pass_time(&mut self, millis: u64) {
        self.now += millis;
        self.remaining.values_mut().for_each(|remaining| *remaining -= millis as i64);
    }

    /// The store's clock follows a step forwards, and ignores one back. Leases ignore both.
    pub(super) fn step_to(&mut self, wall: u64) {
        let skipped = wall.saturating_sub(self.now);
        self.now += skipped;
        self.receipts.values_mut().for_each(|receipt| receipt.skipped += skipped);
    }

    pub(super) fn has_small_history(&self) -> bool {
        self.options.history_bytes < 1 << 20
    }

    pub(crate) fn present(&self) -> &Picture {
        self.pictures.last().unwrap()
    }

    /// As after a restore or a repair: the same data at `version`, with no past.
    pub(crate) fn continue_from(&mut self, version: Version) {
        self.pictures = vec![Arc::new(self.present().successor(version))];
    }

    pub(super) fn lease(&self, id: Version) -> Option<Lease> {
        let (ttl, owner) = self.present().leases.get(&id)?.clone();
        let remaining = Duration::from_millis(self.remaining[&id].max(0) as u64);
        let keys = self.present().attached(id).len() as u64;
        (!remaining.is_zero()).then_some(Lease { id, ttl, remaining, keys, owner })
    }

    pub(super) fn renew(&mut self, id: Version) -> Option<Lease> {
        self.remaining.insert(id, self.lease(id)?.ttl.as_millis() as i64);
        self.lease(id)
    }

    pub(crate) fn apply(&mut self, write: &Write) -> Result<Committed, WriteError> {
        if let Some(replayed) = self.replay(write) {
            return replayed;
        }
        let before = self.present();
        for (check, (key, condition)) in write.checks.iter().enumerate() {
            let entry = before.get(key, self.now);
            if !holds(condition, entry) {
                let current = entry.map(Entry::version);
                return Err(WriteError::ConditionFailed { check, current });
            }
        }
        let mut dead = Vec::from_iter(self.remaining.keys().copied());
        dead.retain(|id| self.remaining[id] <= 0);
        dead.sort_by_key(|id| self.remaining[id]);
        let around = Surroundings { now: self.now, dead: &dead, sizes: self.options.sizes };
        let mut after = before.successor(before.version.next());
        (after.time, after.by) = (before.time.max(Some(self.now)), write.author.clone());
        let mut results = Vec::new();
        for (index, op) in write.ops.iter().enumerate() {
            let failed = |failure| WriteError::OpFailed { op: index, failure };
            results.push(after.run(index, op, around).map_err(failed)?);
        }
        if write.sweeps {
            results.push(after.sweep(around));
        }
        let is_claim = |op: &Op| matches!(op, Op::Claim { .. } | Op::ExtendClaim { .. });
        let only_claims = !write.ops.is_empty() && write.ops.iter().all(is_claim);
        let max_bytes = before.memory_bytes().max(self.options.max_memory_bytes);
        if after.memory_bytes() > max_bytes && !only_claims {
            return Err(WriteError::MemoryFull);
        }
        let is_change = after.is_change;
        if is_change {
            self.pictures.push(Arc::new(after));
            self.start_new_leases();
        }
        let answer = Committed { version: self.present().version, results, replayed: false };
        if let Some(asked) = write.idempotency.filter(|_| is_change || !only_claims) {
            let (request, answer) = (asked.request, answer.clone());
            self.receipts
                .insert(asked.id, Receipt { request, answer, stored_at: self.now, skipped: 0 });
        }
        Ok(answer)
    }

    fn replay(&self, write: &Write) -> Option<Result<Committed, WriteError>> {
        let asked = write.idempotency?;
        let receipt = self.receipts.get(&asked.id);
        let receipt = receipt.filter(|it| self.now < it.stored_at + it.skipped + DAY_MILLIS)?;
        if receipt.request != asked.request {
            return Some(Err(WriteError::IdempotencyMismatch));
        }
        let mut answer = Committed { replayed: true, ..receipt.answer.clone() };
        for result in &mut answer.results {
            if let OpResult::Claimed { jobs, .. } = result {
                let unchanged = jobs.iter().filter_map(|(key, claimed)| {
                    let present = self.present().get(key, self.now)?;
                    (present.version() == claimed.version()).then(|| (key.clone(), present.clone()))
                });
                *jobs = unchanged.collect();
            }
        }
        Some(Ok(answer))
    }

    fn start_new_leases(&mut self) {
        let leases = &self.pictures.last().unwrap().leases;
        self.remaining.retain(|id, _| leases.contains_key(id));
        for (id, (ttl, _)) in leases {
            self.remaining.entry(*id).or_insert(ttl.as_millis() as i64);
        }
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
