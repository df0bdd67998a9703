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
    /// An `alias` of 0 is none.
    pub(super) fn grant_lease(
        &mut self,
        alias: i64,
        ttl: Duration,
        owner: &Option<Key>,
    ) -> Result<OpResult, OpFailure> {
        if alias != 0 && self.is_alias_taken(alias) {
            return Err(OpFailure::LeaseExists);
        }
        let id = self.version;
        self.staging.layer.aliases.insert(id, alias);
        // A second grant in one write has the same id, and takes the place of the first.
        if self.keys_in_lease(id).is_none() {
            self.memory_bytes += Leases::COST_BYTES;
            self.staging.layer.leases.insert(id, Some(0));
        }
        let ttl_millis = Timestamp::default().plus(ttl).0;
        self.staging.records.push(Record::Grant(Grant {
            id,
            ttl_millis,
            owner: owner.clone(),
            alias,
        }));
        Ok(OpResult::Granted)
    }

    /// A lease that ends at once takes a version, and leaves nothing behind.
    pub(super) fn spend_first_version(&mut self) -> Result<OpResult, OpFailure> {
        if self.version != Version::default().next() {
            return Ok(OpResult::Deleted(0));
        }
        self.grant_lease(0, Duration::ZERO, &None)?;
        self.revoke_lease(self.version, 0)
    }

    fn is_alias_taken(&self, alias: i64) -> bool {
        let undurable = self.staging.layer.aliases.iter().chain(&self.overlay.layer.aliases);
        let goes_by_it = |id: &Version| match self.alias_of(*id) {
            0 => id.get() == alias.cast_unsigned(),
            its_alias => its_alias == alias,
        };
        let ids = undurable.map(|(id, _)| *id).filter(goes_by_it);
        let mut ids = ids.chain(self.context.state.leases.with_alias(alias));
        ids.any(|id| self.keys_in_lease(id).is_some())
    }

    /// The alias that a lease was granted with, or 0.
    pub(super) fn alias_of(&self, id: Version) -> i64 {
        let undurable = self.staging.layer.aliases.get(&id).or(self.overlay.layer.aliases.get(&id));
        undurable.or(self.context.state.leases.get(id).map(|it| &it.alias)).copied().unwrap_or(0)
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

    /// Ends dead leases until about `limit` keys have gone, and returns how many have.
    pub(super) fn sweep_leases(&mut self, limit: usize) -> usize {
        let leases = &self.context.state.leases;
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
