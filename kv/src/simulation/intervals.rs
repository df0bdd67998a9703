//! Transactions with branches, and ranges: random ones, and what the model makes of them.

use std::cmp::Reverse;

use fastrand::Rng;

use super::picture::{Picture, Surroundings};
use super::workload::{any_key, lease, pick, value};
use crate::entry::Attributes;
use crate::{
    Attach, Change, Compare, Entry, Field, Interval, Key, Lifetime, OpFailure, Operand, Range,
    Ranged, Relation, Step, StepResult, Txn, TxnResult,
};

pub(super) fn interval(rng: &mut Rng) -> Interval {
    let [start, end] = [(); 2].map(|()| any_key(rng).as_bytes().to_vec());
    match rng.u8(..8) {
        0..4 => Interval::key(start),
        4 => Interval::starting_at(start),
        5 => Interval::prefix(start),
        _ => Interval::between(start, end),
    }
}

pub(super) fn range(rng: &mut Rng, store: &Picture) -> Range {
    use Field::*;
    let recent = store.version.get().saturating_sub(rng.u64(..20));
    let mut filter =
        || [0..=u64::MAX, 0..=u64::MAX, 0..=recent, recent..=u64::MAX][rng.usize(..4)].clone();
    let (versions, created) = (filter(), filter());
    Range {
        interval: interval(rng),
        limit: pick(rng, &[0, 1, 2, usize::MAX]),
        sort_by: pick(rng, &[Key, Key, Puts, Created, Version, Value]),
        descending: rng.bool(),
        versions,
        created,
    }
}

pub(super) fn txn(rng: &mut Rng, store: &Picture, depth: u8) -> Txn {
    let compares = (0..rng.u8(..3)).map(|_| compare(rng, store)).collect();
    let mut steps = || (0..rng.u8(..4)).map(|_| step(rng, store, depth)).collect();
    Txn { compares, success: steps(), failure: steps() }
}

fn compare(rng: &mut Rng, store: &Picture) -> Compare {
    use Relation::*;
    let interval = interval(rng);
    let entry = store.within(&interval).next().map(|(_, entry)| entry);
    let number = |of: fn(&Entry) -> u64| entry.map_or(0, of) as i64;
    let operand = match rng.u8(..5) {
        0 => Operand::Puts(number(Entry::puts)),
        1 => Operand::Created(number(|it| it.created().get())),
        2 => Operand::Version(number(|it| it.version().get())),
        3 => Operand::Lease(entry.map_or(0, Entry::lease_alias)),
        _ => Operand::Value(entry.map_or(Vec::new(), |it| it.value().to_vec()).into()),
    };
    Compare {
        interval,
        relation: pick(rng, &[Equal, Equal, Equal, NotEqual, Greater, Less]),
        operand,
    }
}

fn step(rng: &mut Rng, store: &Picture, depth: u8) -> Step {
    match rng.u8(..30) {
        0..8 => Step::Range(range(rng, store).into()),
        8..11 => Step::Delete { interval: interval(rng), with_previous: rng.bool() },
        11..15 if depth > 0 => Step::Txn(txn(rng, store, depth - 1).into()),
        15 => Step::Abort(7),
        _ => {
            let attach = [Attach::Keep, Attach::Lease(lease(rng, store))];
            let attach = attach.get(rng.usize(..8)).copied().unwrap_or(Attach::Nothing);
            Step::Put { key: any_key(rng), value: (rng.u8(..8) > 0).then(|| value(rng)), attach }
        }
    }
}

impl Picture {
    fn within(&self, interval: &Interval) -> impl Iterator<Item = (&Key, &Entry)> {
        self.keys.iter().filter(|(key, _)| interval.contains(key.as_bytes()))
    }

    pub(super) fn range(&self, range: &Range) -> Ranged {
        let mut entries =
            Vec::from_iter(self.within(&range.interval).map(|(k, e)| (k.clone(), e.clone())));
        let count = entries.len() as u64;
        entries.retain(|(_, entry)| range.versions.contains(&entry.version().get()));
        entries.retain(|(_, entry)| range.created.contains(&entry.created().get()));
        let field = |(key, entry): &(Key, Entry)| match range.sort_by {
            Field::Key => key.as_bytes().to_vec(),
            Field::Puts => entry.puts().to_be_bytes().to_vec(),
            Field::Created => entry.created().get().to_be_bytes().to_vec(),
            Field::Version => entry.version().get().to_be_bytes().to_vec(),
            Field::Value => entry.value().to_vec(),
        };
        match range.descending {
            true => entries.sort_by_key(|it| Reverse(field(it))),
            false => entries.sort_by_key(field),
        }
        let more = range.limit > 0 && entries.len() > range.limit;
        entries.truncate(range.limit);
        Ranged { entries, count, more, version: self.version }
    }

    pub(super) fn txn(&mut self, txn: &Txn, around: Surroundings) -> Result<TxnResult, OpFailure> {
        let succeeded = txn.compares.iter().all(|compare| {
            let entries = Vec::from_iter(around.before.within(&compare.interval));
            entries.iter().all(|(_, entry)| compare.holds(Some(entry)))
                && (!entries.is_empty() || compare.holds(None))
        });
        let steps = if succeeded { &txn.success } else { &txn.failure };
        let results = steps.iter().map(|step| self.step(step, around)).collect::<Result<_, _>>()?;
        Ok(TxnResult { succeeded, results })
    }

    fn step(&mut self, step: &Step, around: Surroundings) -> Result<StepResult, OpFailure> {
        Ok(match step {
            Step::Range(range) => {
                StepResult::Range(Ranged { version: around.before.version, ..self.range(range) })
            }
            Step::Put { key, value, attach } => {
                let old = self.keys.get(key).cloned();
                let existing = old.as_ref().ok_or(OpFailure::KeyNotFound);
                let value = value.as_deref().map_or(existing.map(Entry::value), Ok)?;
                match *attach {
                    Attach::Nothing => drop(self.put(key, value, Lifetime::Forever, around)?),
                    Attach::Lease(id) => drop(self.put(key, value, Lifetime::Lease(id), around)?),
                    Attach::Keep => {
                        let Attributes { deadline, lease, lease_alias, .. } =
                            existing?.attributes();
                        self.set(
                            key,
                            Attributes { deadline, lease, lease_alias, ..Default::default() },
                            value,
                            1,
                        );
                    }
                }
                StepResult::Put(old)
            }
            Step::Delete { interval, with_previous } => {
                let mut previous = self.range(&Range::new(interval.clone())).entries;
                let keys = previous.iter().map(|(key, _)| key.clone()).collect();
                let count = self.remove(keys, Change::Delete);
                previous.retain(|_| *with_previous);
                StepResult::Delete { count, previous }
            }
            Step::Txn(nested) => StepResult::Txn(self.txn(nested, around)?),
            Step::Abort(reason) => return Err(OpFailure::Aborted(*reason)),
        })
    }
}
