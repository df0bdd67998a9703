//! The ops on queues.
//!
//! A queue is the keys under a prefix, and its order is theirs. A claim is two attributes of a key: until
//! when other claims pass it over, and how many have taken it. Each claim gives the key a new version,
//! so a worker that has lost its job to another cannot delete or extend it under its own. A delay
//! is stored as a claim that counts no attempt.
//!
//! A push names its job by its *place*: the write's version and the op's index. Jobs that were imported
//! carry another store's versions, which may be higher. The new name then starts with the place of the
//! last of those, followed by `_` and its own, so that it still sorts behind them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Transaction;
use super::ops::MAX_PASSED_KEYS;
use crate::entry::Attributes;
use crate::{DeadLetters, Entry, Interval, Key, Lifetime, OpFailure, OpResult};

pub(crate) const MAX_CLAIM_KEYS: usize = 1000;
/// A claim stops before the job that would take it past this, unless that is its first.
const MAX_CLAIM_BYTES: usize = 4 << 20;
const PLACE_SHAPE: &str = "0000000000000000-000";
/// How many keys a push looks at to find the last job, among names like `2030-01-31`.
const MAX_KEYS_BEHIND_JOBS: usize = 16;

impl Transaction<'_> {
    pub(super) fn push(
        &mut self,
        prefix: &str,
        index: usize,
        value: &[u8],
        lifetime: Lifetime,
        delay: Duration,
    ) -> Result<OpResult, OpFailure> {
        let place = format!("{:016}-{index:03}", self.version.get());
        let mut stem = prefix.to_owned();
        loop {
            let key = Key::new(format!("{stem}{place}")).map_err(OpFailure::InvalidKey)?;
            let taken = || self.get(&key).map(|_| key.as_str());
            let Some(ahead) = self.last_job_from(&stem, &key).or_else(taken) else {
                self.put(&key, value, lifetime)?;
                if !delay.is_zero() {
                    self.extend_claim(&key, delay)?;
                }
                return Ok(OpResult::Pushed(key));
            };
            stem = format!("{}_", &ahead[..stem.len() + PLACE_SHAPE.len()]);
        }
    }

    /// The last key from `first` on that was named by a push to `prefix`. It may have expired.
    fn last_job_from(&self, prefix: &str, first: &Key) -> Option<&str> {
        let after_digits = [prefix.as_bytes(), b":"].concat();
        let keys = self.last_keys(first.as_bytes(), &after_digits, MAX_KEYS_BEHIND_JOBS);
        keys.into_iter()
            .filter_map(Key::as_plain)
            .find(|key| starts_with_place(&key[prefix.len()..]))
    }

    pub(super) fn claim(
        &mut self,
        prefix: &str,
        limit: usize,
        hold: Duration,
        dead_letters: Option<&DeadLetters>,
    ) -> Result<OpResult, OpFailure> {
        let claimed_until = Some(self.context.now.time.plus(hold));
        let limit = limit.clamp(1, MAX_CLAIM_KEYS);
        let (mut jobs, mut dead, mut bytes) = (Vec::new(), 0, 0);
        for (key, job) in self.first_jobs(prefix.as_bytes(), limit, dead_letters)? {
            bytes += job.value().len();
            let is_too_large = bytes > MAX_CLAIM_BYTES && jobs.len() + dead > 0;
            if is_too_large || jobs.len() == limit || dead == MAX_CLAIM_KEYS {
                break;
            }
            if let Some(dead_letters) = dead_letters.filter(|it| it.is_for(&job)) {
                let name = [dead_letters.prefix.as_bytes(), &key.as_bytes()[prefix.len()..]];
                self.move_job(&key, &job, name.concat())?;
                dead += 1;
                continue;
            }
            let entry = self.change_attributes(&key, |old| Attributes {
                claimed_until,
                attempts: old.attempts.saturating_add(1),
                ..old
            })?;
            jobs.push((key, entry));
        }
        Ok(OpResult::Claimed { jobs, dead: dead as u32 })
    }

    /// Moves a job to `name`, or to a longer name if that is taken. It keeps its deadline or lease.
    fn move_job(&mut self, from: &Key, job: &Entry, mut name: Vec<u8>) -> Result<(), OpFailure> {
        let to = loop {
            let key =
                if from.as_plain().is_some() { Key::new(&name) } else { Key::from_bytes(&name) };
            let key = key.map_err(OpFailure::InvalidKey)?;
            if self.get(&key).is_none() {
                break key;
            }
            name.extend(format!("_{:016}", self.version.get()).bytes());
        };
        self.set(from, Entry::deleted(self.version));
        let attributes = Attributes { claimed_until: None, attempts: 0, ..job.attributes() };
        self.store(&to, attributes, job.value()).map(drop)
    }

    pub(super) fn extend_claim(
        &mut self,
        key: &Key,
        hold: Duration,
    ) -> Result<OpResult, OpFailure> {
        let claimed_until = (!hold.is_zero()).then(|| self.context.now.time.plus(hold));
        let entry = self.change_attributes(key, |old| Attributes { claimed_until, ..old })?;
        Ok(OpResult::Claimed { jobs: vec![(key.clone(), entry)], dead: 0 })
    }

    /// Keys under `prefix` that have no running claim, in order. Each layer names enough of its first
    /// ones to end a claim, so none is missing before the point where the claim ends.
    fn first_jobs(
        &mut self,
        prefix: &[u8],
        limit: usize,
        dead_letters: Option<&DeadLetters>,
    ) -> Result<BTreeMap<Key, Entry>, OpFailure> {
        let now = self.context.now.time;
        let (mut jobs, mut passed) = (BTreeMap::new(), self.spent.passed_keys);
        let mut take_from = |keys: &mut dyn Iterator<Item = &Key>| {
            let (mut live, mut dead) = (0, 0);
            while let Some(key) = keys.next().filter(|_| live < limit && dead < MAX_CLAIM_KEYS) {
                match self.get(key).filter(|entry| !entry.is_claimed(now)) {
                    Some(job) => {
                        let is_dead = dead_letters.is_some_and(|it| it.is_for(job));
                        *(if is_dead { &mut dead } else { &mut live }) += 1;
                        jobs.insert(key.clone(), job.clone());
                    }
                    None if passed < MAX_PASSED_KEYS => passed += 1,
                    None => return Err(OpFailure::TooManyKeys),
                }
            }
            Ok(())
        };
        take_from(&mut self.context.state.keys.unclaimed(prefix))?;
        let queue = Interval::prefix(prefix);
        take_from(&mut self.overlay.keys_in(queue.bounds()))?;
        take_from(&mut self.staged_in(queue.bounds()))?;
        self.spent.passed_keys = passed;
        Ok(jobs)
    }
}

impl DeadLetters {
    fn is_for(&self, job: &Entry) -> bool {
        job.attempts() >= self.max_attempts
    }
}

fn starts_with_place(name: &str) -> bool {
    let shape = name.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.take(PLACE_SHAPE.len()).eq(PLACE_SHAPE.bytes())
}
