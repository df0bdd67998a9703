//! What each op does: here those on plain keys, and in the sibling modules the others.
//!
//! A request of a few bytes can name a great deal of data, and the committer serves everyone. So each
//! write has a budget for every kind of work that its own size does not bound.

use std::time::Duration;

use super::Transaction;
use crate::clock::Timestamp;
use crate::entry::Attributes;
use crate::{Entry, Interval, Key, Lifetime, MAX_GET_BYTES, Op, OpFailure, OpResult, Version};

const MAX_PREFIX_KEYS: usize = 10_000;
/// Keys that a delete by prefix or a claim looks at in vain, since they have expired or just changed.
pub(super) const MAX_PASSED_KEYS: usize = 100_000;
const MAX_TOUCHED_BYTES: usize = 64 << 20;
const MAX_STORED_BYTES: usize = 1 << 30;

pub(super) fn spend(
    spent: &mut usize,
    more: usize,
    max: usize,
    over: OpFailure,
) -> Result<(), OpFailure> {
    *spent += more;
    if *spent > max { Err(over) } else { Ok(()) }
}

impl<'a> Transaction<'a> {
    pub(super) fn run_op(&mut self, index: usize, op: &Op) -> Result<OpResult, OpFailure> {
        match op {
            Op::Put { key, value, ttl } => self.put(key, value, Lifetime::of(*ttl)),
            Op::PutLeased { key, value, lease } => self.put(key, value, Lifetime::Lease(*lease)),
            Op::Delete(key) => {
                let existed =
                    self.get(key).is_some() && self.set(key, Entry::deleted(self.version));
                Ok(OpResult::Deleted(existed.into()))
            }
            Op::DeletePrefix(prefix) => self.delete_prefix(prefix),
            Op::Get(key) => {
                let Some(entry) = self.get(key).cloned() else { return Ok(OpResult::NotFound) };
                let (spent, bytes) = (&mut self.spent.got_bytes, entry.value().len());
                spend(spent, bytes, MAX_GET_BYTES, OpFailure::AnswerTooLarge)?;
                Ok(OpResult::Found(key.clone(), entry))
            }
            Op::Add { key, by, min, max, ttl } => self.add(key, *by, *min, *max, *ttl),
            Op::Touch { key, ttl } => self.touch(key, *ttl),
            Op::Append { log, seqno, value } => {
                self.append(log, Some(*seqno), value).map(|_| OpResult::Appended)
            }
            Op::AppendNext { log, value } => {
                self.append(log, None, value).map(OpResult::AppendedAt)
            }
            Op::Truncate { log, below } => self.truncate(log, *below),
            Op::DeleteLog { log, forget } => self.delete_log(log, *forget),
            Op::GrantLease { ttl, owner } => self.grant_lease(0, *ttl, owner),
            Op::GrantLeaseAs { alias, ttl, owner } => self.grant_lease(*alias, *ttl, owner),
            Op::SpendFirstVersion => self.spend_first_version(),
            Op::Txn(txn) => self.txn(txn).map(OpResult::Txn),
            Op::RevokeLease(id) => self.revoke_lease(*id, u64::MAX),
            Op::RevokeLeaseUpTo { lease, max_keys } => self.revoke_lease(*lease, *max_keys),
            Op::Push { prefix, value, lifetime, delay } => {
                self.push(prefix, index, value, *lifetime, *delay)
            }
            Op::Claim { prefix, limit, hold, dead_letters } => {
                self.claim(prefix, *limit, *hold, dead_letters.as_ref())
            }
            Op::ExtendClaim { key, hold } => self.extend_claim(key, *hold),
        }
    }

    pub(super) fn put(
        &mut self,
        key: &Key,
        value: &[u8],
        lifetime: Lifetime,
    ) -> Result<OpResult, OpFailure> {
        let attributes = self.attributes_for(key, lifetime)?;
        let existed = self.store(key, attributes, value)?;
        Ok(if existed { OpResult::Replaced } else { OpResult::Created })
    }

    pub(super) fn attributes_for(
        &self,
        key: &Key,
        lifetime: Lifetime,
    ) -> Result<Attributes, OpFailure> {
        let mut attributes = Attributes::default();
        match lifetime {
            Lifetime::Forever => {}
            Lifetime::For(ttl) => attributes.deadline = self.deadline(Some(ttl)),
            Lifetime::Lease(id) => {
                self.require_place_in_lease(id, key)?;
                (attributes.lease, attributes.lease_alias) = (Some(id), self.alias_of(id));
            }
        }
        Ok(attributes)
    }

    /// Gives `key` a new value, and says whether it existed.
    pub(super) fn store(
        &mut self,
        key: &Key,
        attributes: Attributes,
        value: &[u8],
    ) -> Result<bool, OpFailure> {
        self.spend_on_storing(key, value)?;
        let origin = self.origin();
        Ok(self.set_with(key, |old| origin.next_entry(old, attributes, value, 1)))
    }

    fn delete_prefix(&mut self, prefix: &str) -> Result<OpResult, OpFailure> {
        let (mut keys, mut passed) = (Vec::new(), self.spent.passed_keys);
        for (key, entry) in self.entries_in(&Interval::prefix(prefix)) {
            if entry.is_live(|| self.context.now.time) {
                keys.push(key.clone());
            } else {
                passed += 1;
            }
            if self.spent.prefix_keys + keys.len() > MAX_PREFIX_KEYS || passed > MAX_PASSED_KEYS {
                return Err(OpFailure::TooManyKeys);
            }
        }
        self.spent.prefix_keys += keys.len();
        self.spent.passed_keys = passed;
        let tombstone = Entry::deleted(self.version);
        for key in &keys {
            self.set(key, tombstone.clone());
        }
        Ok(OpResult::Deleted(keys.len() as u64))
    }

    fn add(
        &mut self,
        key: &Key,
        by: i64,
        min: i64,
        max: i64,
        ttl: Option<Duration>,
    ) -> Result<OpResult, OpFailure> {
        let parse = |value: &[u8]| str::from_utf8(value).ok()?.trim().parse::<i64>().ok();
        let bytes = self.get(key).map_or(0, |entry| entry.value().len());
        self.spend_on_touching(bytes)?;
        let (number, attributes) = match self.get(key) {
            Some(entry) => (parse(entry.value()).ok_or(OpFailure::NotANumber)?, entry.attributes()),
            None => (0, Attributes { deadline: self.deadline(ttl), ..Attributes::default() }),
        };
        let sum = number.checked_add(by).ok_or(OpFailure::Overflow)?;
        if !(min..=max).contains(&sum) {
            return Err(OpFailure::OutOfBounds(sum));
        }
        self.store(key, attributes, sum.to_string().as_bytes())?;
        Ok(OpResult::Added(sum))
    }

    fn touch(&mut self, key: &Key, ttl: Option<Duration>) -> Result<OpResult, OpFailure> {
        let deadline = self.deadline(ttl);
        let entry = self.change_attributes(key, |old| Attributes {
            deadline,
            lease: None,
            lease_alias: 0,
            ..old
        })?;
        Ok(OpResult::Touched(entry.expires_at()))
    }

    /// Gives an existing key a new version and other attributes, and returns its new entry.
    pub(super) fn change_attributes(
        &mut self,
        key: &Key,
        change: impl FnOnce(Attributes) -> Attributes,
    ) -> Result<Entry, OpFailure> {
        let old = self.get(key).cloned().ok_or(OpFailure::KeyNotFound)?;
        self.spend_on_touching(old.value().len())?;
        self.spend_on_storing(key, old.value())?;
        let entry = self.origin().next_entry(Some(&old), change(old.attributes()), old.value(), 0);
        self.amend(key, entry.clone());
        Ok(entry)
    }

    /// Removes the keys that expired first, but for those that this batch has written since, and
    /// ends the leases that did.
    pub(super) fn sweep(&mut self, limit: usize) -> OpResult {
        let context = self.context;
        let deadlines = context.state.keys.deadlines();
        let expired: Vec<&Key> = (deadlines
            .take_while(|(deadline, _)| *deadline <= context.now.time))
        .filter(|(deadline, key)| self.entry(key).and_then(Entry::deadline) == Some(*deadline))
        .map(|(_, key)| key)
        .take(limit)
        .collect();
        let tombstone = Entry::expired(self.version);
        for key in &expired {
            self.set(key, tombstone.clone());
        }
        OpResult::Deleted((expired.len() + self.sweep_leases(limit)) as u64)
    }

    /// For keys that are removed without being named.
    pub(super) fn spend_on_removing(&mut self, keys: usize) -> Result<(), OpFailure> {
        spend(&mut self.spent.prefix_keys, keys, MAX_PREFIX_KEYS, OpFailure::TooManyKeys)
    }

    /// For reading a stored value in order to replace it. One value of any size may be.
    pub(super) fn spend_on_touching(&mut self, bytes: usize) -> Result<(), OpFailure> {
        let bytes = bytes.min(MAX_TOUCHED_BYTES);
        spend(&mut self.spent.touched_bytes, bytes, MAX_TOUCHED_BYTES, OpFailure::WriteTooLarge)
    }

    fn deadline(&self, ttl: Option<Duration>) -> Option<Timestamp> {
        ttl.map(|ttl| self.context.now.time.plus(ttl))
    }

    pub(super) fn spend_on_storing(&mut self, key: &Key, value: &[u8]) -> Result<(), OpFailure> {
        let bytes = key.as_bytes().len() + value.len();
        spend(&mut self.spent.stored_bytes, bytes, MAX_STORED_BYTES, OpFailure::WriteTooLarge)
    }

    fn origin(&self) -> Origin<'a> {
        Origin { version: self.version, time: self.context.now.time, author: self.author }
    }
}

/// What all entries of one write share.
#[derive(Clone, Copy)]
struct Origin<'a> {
    version: Version,
    time: Timestamp,
    author: Option<&'a Key>,
}

impl Origin<'_> {
    /// The entry that follows `old`, and counts as this many more puts. A key that has expired but was not
    /// swept goes on, since no watcher has seen it end.
    fn next_entry(
        self,
        old: Option<&Entry>,
        attributes: Attributes,
        value: &[u8],
        puts: u64,
    ) -> Entry {
        let old = old.filter(|old| !old.is_tombstone());
        let attributes = Attributes {
            written_at: Some(self.time),
            created: old.map(Entry::created).filter(|created| *created < self.version),
            later_puts: old.map_or(0, |old| old.puts() - 1 + puts),
            ..attributes
        };
        Entry::new(self.version, attributes, self.author, value)
    }
}
