//! The ops on leases.
//!
//! A lease ends in one write, with a tombstone for each of its keys. So watchers, the history and
//! replay need to know nothing of leases to see the keys go.

use std::time::Duration;

use super::Transaction;
use crate::clock::Timestamp;
use crate::format::{Grant, Record};
use crate::state::Leases;
use crate::{Entry, Key, OpFailure, OpResult, Version};

impl Transaction<'_> {
    pub(super) fn grant_lease(&mut self, ttl: Duration, owner: &Option<Key>) -> OpResult {
        let id = self.version;
        // A second grant in one write has the same id, and takes the place of the first.
        if self.keys_in_lease(id).is_none() {
            self.memory_bytes += Leases::COST_BYTES;
            self.staging.layer.leases.insert(id, Some(0));
        }
        let ttl_millis = Timestamp::default().plus(ttl).0;
        self.staging.records.push(Record::Grant(Grant { id, ttl_millis, owner: owner.clone() }));
        OpResult::Granted
    }

    pub(super) fn revoke_lease(
        &mut self,
        id: Version,
        max_keys: u64,
    ) -> Result<OpResult, OpFailure> {
        let keys = self.keys_in_live_lease(id)?;
        if keys as u64 > max_keys {
            return Err(OpFailure::LeaseHasMoreKeys(keys as u64));
        }
        self.spend_on_removing(keys)?;
        self.end_lease(id, &Entry::deleted(self.version));
        Ok(OpResult::Deleted(keys as u64))
    }

    /// Ends dead leases until about a sweep's worth of keys has gone, and returns how many have.
    pub(super) fn sweep_leases(&mut self) -> usize {
        let (leases, limit) = (&self.context.state.leases, self.context.options.sizes.sweep_keys);
        let tombstone = Entry::expired(self.version);
        let mut removed = 0;
        for id in leases.dead(self.context.now, limit, |id| self.keys_in_lease(*id).is_some()) {
            if removed < limit {
                removed += self.end_lease(id, &tombstone);
            }
        }
        removed
    }

    /// Fails unless `key` can be put under the lease.
    pub(super) fn require_place_in_lease(&self, id: Version, key: &Key) -> Result<(), OpFailure> {
        let is_full = self.keys_in_live_lease(id)? >= self.context.options.sizes.lease_keys;
        if is_full && !self.is_attached(key, id) { Err(OpFailure::LeaseFull) } else { Ok(()) }
    }

    pub(super) fn move_between_leases(
        &mut self,
        key: &Key,
        from: Option<Version>,
        to: Option<Version>,
    ) {
        if let Some(id) = from {
            let keys = self.keys_in_lease(id).map(|keys| keys.saturating_sub(1));
            self.staging.layer.leases.insert(id, keys);
        }
        if let Some(id) = to {
            self.staging.layer.leases.insert(id, self.keys_in_lease(id).map(|keys| keys + 1));
            self.staging.layer.attached.entry(id).or_default().push(key.clone());
        }
    }

    /// Returns how many keys the lease had.
    fn end_lease(&mut self, id: Version, tombstone: &Entry) -> usize {
        let layers = [&self.staging.layer, &self.overlay.layer];
        let undurable = layers.into_iter().filter_map(|layer| layer.attached.get(&id)).flatten();
        let keys = Vec::from_iter(self.context.state.keys.attached(id).chain(undurable).cloned());
        let mut removed = 0;
        for key in keys {
            if self.is_attached(&key, id) {
                self.set(&key, tombstone.clone());
                removed += 1;
            }
        }
        self.staging.layer.leases.insert(id, None);
        self.memory_bytes -= Leases::COST_BYTES;
        self.staging.records.push(Record::EndLease { id, version: self.version });
        removed
    }

    fn is_attached(&self, key: &Key, id: Version) -> bool {
        self.entry(key).and_then(Entry::lease) == Some(id)
    }

    /// How many keys the lease has, dead or not, unless it is unknown or has ended.
    fn keys_in_lease(&self, id: Version) -> Option<usize> {
        let state = self.context.state;
        match self.staging.layer.leases.get(&id).or(self.overlay.layer.leases.get(&id)) {
            Some(keys) => *keys,
            None => state.leases.get(id).map(|_| state.keys.attached(id).len()),
        }
    }

    fn keys_in_live_lease(&self, id: Version) -> Result<usize, OpFailure> {
        let state = self.context.state;
        // The time of one that this batch grants has not begun.
        let is_live = id > state.version || state.leases.remaining(id, self.context.now).is_some();
        self.keys_in_lease(id).filter(|_| is_live).ok_or(OpFailure::LeaseNotFound(id))
    }
}
