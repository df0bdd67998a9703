//! The ops on queues.
//!
//! A queue is the keys under a prefix, and its order is theirs. A claim is two attributes of a key: until
//! when other claims pass it over, and how many have taken it. Each claim gives the key a new version,
//! so a worker that has lost its job to another cannot delete or extend it under its own.

use std::time::Duration;

use super::Transaction;
use super::ops::MAX_PASSED_KEYS;
use crate::entry::Attributes;
use crate::{Key, Lifetime, OpFailure, OpResult};

pub(crate) const MAX_CLAIM_KEYS: usize = 1000;
/// A claim stops before the job that would take it past this, unless that is its first.
const MAX_CLAIM_BYTES: usize = 4 << 20;

impl Transaction<'_> {
    pub(super) fn push(
        &mut self,
        prefix: &str,
        index: usize,
        value: &[u8],
        lifetime: Lifetime,
    ) -> Result<OpResult, OpFailure> {
        let mut name = format!("{prefix}{:016}-{index:03}", self.version.get());
        loop {
            let key = Key::new(&name).map_err(OpFailure::InvalidKey)?;
            if self.get(&key).is_none() {
                return self.put(&key, value, lifetime).map(|_| OpResult::Pushed(key));
            }
            name.push('0');
        }
    }

    pub(super) fn claim(
        &mut self,
        prefix: &str,
        limit: usize,
        hold: Duration,
    ) -> Result<OpResult, OpFailure> {
        let claimed_until = Some(self.context.now.time.plus(hold));
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        for key in self.first_jobs(prefix.as_bytes(), limit.clamp(1, MAX_CLAIM_KEYS))? {
            bytes += self.get(&key).map_or(0, |entry| entry.value().len());
            if bytes > MAX_CLAIM_BYTES && !jobs.is_empty() {
                break;
            }
            let entry = self.change_attributes(&key, |old| Attributes {
                claimed_until,
                attempts: old.attempts.saturating_add(1),
                ..old
            })?;
            jobs.push((key, entry));
        }
        Ok(OpResult::Claimed(jobs))
    }

    pub(super) fn extend_claim(
        &mut self,
        key: &Key,
        hold: Duration,
    ) -> Result<OpResult, OpFailure> {
        let claimed_until = (!hold.is_zero()).then(|| self.context.now.time.plus(hold));
        let entry = self.change_attributes(key, |old| Attributes { claimed_until, ..old })?;
        Ok(OpResult::Claimed(vec![(key.clone(), entry)]))
    }

    /// The first `limit` keys under `prefix` that have no running claim. They are among the first
    /// `limit` such keys that each layer names.
    fn first_jobs(&mut self, prefix: &[u8], limit: usize) -> Result<Vec<Key>, OpFailure> {
        let now = self.context.now.time;
        let (mut jobs, mut passed) = (Vec::new(), self.spent.passed_keys);
        let mut take_from = |keys: &mut dyn Iterator<Item = &Key>| {
            let end = jobs.len() + limit;
            while let Some(key) = keys.next().filter(|_| jobs.len() < end) {
                match self.get(key).is_some_and(|entry| !entry.is_claimed(now)) {
                    true => jobs.push(key.clone()),
                    false if passed < MAX_PASSED_KEYS => passed += 1,
                    false => return Err(OpFailure::TooManyKeys),
                }
            }
            Ok(())
        };
        take_from(&mut self.context.state.keys.unclaimed(prefix))?;
        take_from(&mut self.overlay.entries_under(prefix).map(|(key, _)| key))?;
        take_from(&mut self.staged_under(prefix).map(|(key, _)| key))?;
        self.spent.passed_keys = passed;
        jobs.sort();
        jobs.dedup();
        jobs.truncate(limit);
        Ok(jobs)
    }
}
