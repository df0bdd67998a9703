//! What the store must do, with no batches, no disk and no regard for speed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::picture::{Picture, Surroundings};
use crate::clock::Timestamp;
use crate::write::Idempotency;
use crate::{
    Committed, Condition, Entry, Key, Lease, List, Op, OpResult, Options, Reader, Scan, Store,
    Version, Write, WriteError,
};

const HOUR_MILLIS: u64 = 60 * 60 * 1000;
const DAY_MILLIS: u64 = 24 * HOUR_MILLIS;

#[derive(Clone)]
pub(crate) struct Model {
    pub(super) now: u64,
    /// How far `now` is ahead of the wall clock.
    lead: u64,
    /// When the store was opened, or its clock set back.
    pub(super) right_since: u64,
    pub(super) has_had_a_wrong_clock: bool,
    /// For each entry that a clock's correction has changed: as it was recorded, and as it has been since.
    corrected: BTreeMap<(Key, Version), Vec<Entry>>,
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
    /// By the store's reckoning, in milliseconds.
    age: u64,
    /// The most that the store may reckon: the time that has passed, and an hour for each wrong clock.
    max_age: u64,
}

impl Model {
    pub(super) fn new(options: &Options, now: u64) -> Self {
        let (pictures, options) = (vec![Arc::default()], options.clone());
        let (corrected, remaining, receipts) = Default::default();
        Self {
            now,
            lead: 0,
            right_since: now,
            has_had_a_wrong_clock: false,
            corrected,
            pictures,
            remaining,
            receipts,
            options,
        }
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
            self.receipts.insert(id, Receipt { request, answer, age: 0, max_age: DAY_MILLIS });
        }
    }

    /// Takes over from a `store` that has just opened what only its files decide: whether corrections of
    /// the clock have reached a snapshot, and how old its receipts seem. Says whether those may be so.
    pub(super) fn restart_at(&mut self, now: u64, store: &Store) -> bool {
        self.set_clock(now);
        let (reader, present) = (store.reader(), Arc::make_mut(self.pictures.last_mut().unwrap()));
        for ((key, version), forms) in &mut self.corrected {
            let corrected = forms.iter().filter_map(|it| it.written_no_later_than(Timestamp(now)));
            forms.extend(Vec::from_iter(corrected));
            forms.dedup();
            let found = reader.get_at(key, reader.version()).unwrap();
            let found =
                found.filter(|it| forms.contains(it) && it.write_time() <= Some(Timestamp(now)));
            let entry = present.keys.get_mut(key).filter(|entry| entry.version() == *version);
            entry.zip(found).into_iter().for_each(|(entry, found)| *entry = found);
        }
        let full_bytes = self.options.max_memory_bytes.max(self.present().memory_bytes());
        self.options.max_memory_with_claims = full_bytes.saturating_add(full_bytes / 16);
        self.remaining.clear();
        self.start_new_leases();
        self.receipts.iter_mut().fold(true, |may_be, (id, receipt)| {
            let age = store.receipt_age(id).map(|age| age.as_millis() as u64);
            receipt.age = age.unwrap_or(receipt.max_age);
            may_be && receipt.age <= receipt.max_age
        })
    }

    pub(super) fn pass_time(&mut self, millis: u64) {
        self.now += millis;
        self.remaining.values_mut().for_each(|remaining| *remaining -= millis as i64);
        for receipt in self.receipts.values_mut() {
            (receipt.age, receipt.max_age) = (receipt.age + millis, receipt.max_age + millis);
        }
    }

    /// The store's clock follows a step forwards at once, and one back later. Leases ignore both.
    pub(super) fn step_to(&mut self, wall: u64) {
        let forwards = wall.saturating_sub(self.now).min(HOUR_MILLIS);
        self.receipts.values_mut().for_each(|receipt| receipt.max_age += forwards);
        self.has_had_a_wrong_clock |= wall < self.now;
        self.now = self.now.max(wall);
        self.lead = self.now - wall;
    }

    pub(super) fn is_ahead(&self) -> bool {
        self.lead > 1000
    }

    /// What a commit does first.
    pub(super) fn follow_clock_back(&mut self) {
        let present = self.present();
        if self.is_ahead() && present.keys.keys().all(|key| present.get(key, self.now).is_some()) {
            self.set_clock(self.now - self.lead);
        }
    }

    fn set_clock(&mut self, now: u64) {
        self.step_to(now);
        (self.now, self.lead, self.right_since) = (now, 0, now);
        for (key, entry) in &mut Arc::make_mut(self.pictures.last_mut().unwrap()).keys {
            if let Some(corrected) = entry.written_no_later_than(Timestamp(now)) {
                let forms = self.corrected.entry((key.clone(), entry.version())).or_default();
                forms.extend([std::mem::replace(entry, corrected.clone()), corrected]);
            }
        }
    }

    /// The past may show an entry as it was recorded, or after any correction of the clock.
    pub(super) fn as_recorded(&self, key: &Key, entry: Entry) -> Entry {
        let forms = self.corrected.get(&(key.clone(), entry.version()));
        forms.filter(|forms| forms.contains(&entry)).map_or(entry, |forms| forms[0].clone())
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

    /// As after a takeover: the same data at `version`, which has no time of its own.
    pub(super) fn jump_to(&mut self, version: Version) {
        let time = self.present().time;
        self.pictures.push(Arc::new(Picture { time, ..self.present().successor(version) }));
    }

    /// `version`, or if only jumps have led to it, the version that they began at.
    pub(super) fn before_jumps(&self, version: Version) -> Version {
        let versions = self.pictures.windows(2).rev().map(|it| (it[0].version, it[1].version));
        versions
            .fold(version, |at, (from, to)| if at == to && to > from.next() { from } else { at })
    }

    pub(super) fn lease(&self, id: Version) -> Option<Lease> {
        let (ttl, owner, _) = self.present().leases.get(&id)?.clone();
        let remaining = Duration::from_millis(self.remaining[&id].max(0) as u64);
        let keys = self.present().attached(id).len() as u64;
        (!remaining.is_zero()).then_some(Lease {
            id,
            alias: self.present().alias(id),
            ttl,
            remaining,
            keys,
            owner,
        })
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
        let around = Surroundings { now: self.now, dead: &dead, sizes: self.options.sizes, before };
        let mut after = before.successor(before.version.next());
        (after.time, after.by) = (Some(self.now), write.author.clone());
        let mut results = Vec::new();
        for (index, op) in write.ops.iter().enumerate() {
            let failed = |failure| WriteError::OpFailed { op: index, failure };
            results.push(after.run(index, op, around).map_err(failed)?);
        }
        if write.sweeps > 0 {
            results.push(after.sweep(around));
        }
        let is_claim = |op: &Op| matches!(op, Op::Claim { .. } | Op::ExtendClaim { .. });
        let only_claims = !write.ops.is_empty() && write.ops.iter().all(is_claim);
        let Options { max_memory_bytes, max_memory_with_claims, .. } = self.options;
        let max_bytes = if only_claims { max_memory_with_claims } else { max_memory_bytes };
        if after.memory_bytes() > before.memory_bytes().max(max_bytes) {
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
            self.receipts.insert(asked.id, Receipt { request, answer, age: 0, max_age: 0 });
        }
        Ok(answer)
    }

    fn replay(&self, write: &Write) -> Option<Result<Committed, WriteError>> {
        let asked = write.idempotency?;
        let receipt = self.receipts.get(&asked.id);
        let receipt = receipt.filter(|it| it.age < DAY_MILLIS)?;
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
        for (id, (ttl, ..)) in leases {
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
