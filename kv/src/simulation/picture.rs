//! The model's store at one version, and what each op does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::clock::Timestamp;
use crate::entry::Attributes;
use crate::options::Sizes;
use crate::state::{Keys, Leases, LogStatus, Logs, Span};
use crate::{Change, Entry, Key, Lifetime, Op, OpFailure, OpResult, Version};

#[derive(Debug, Clone, Default)]
pub(crate) struct Picture {
    pub(crate) version: Version,
    pub(super) time: Option<u64>,
    pub(super) by: Option<Key>,
    /// With those that have expired but were not swept, as `leases` has.
    pub(crate) keys: BTreeMap<Key, Entry>,
    /// Each with its time to live, its owner, and its alias or 0.
    pub(crate) leases: BTreeMap<Version, (Duration, Option<Key>, i64)>,
    pub(crate) logs: BTreeMap<Key, BTreeMap<u64, Entry>>,
    pub(crate) closed_logs: BTreeSet<Key>,
    /// What this version did.
    pub(super) changes: BTreeMap<Key, Change>,
    pub(super) truncated: BTreeSet<Key>,
    pub(super) deleted_a_log: bool,
    pub(super) is_change: bool,
}

/// What an op depends on besides the store.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) now: u64,
    /// The leases that are past their deadline, the longest first.
    pub(super) dead: &'a [Version],
    pub(super) sizes: Sizes,
    /// The store before the write.
    pub(super) before: &'a Picture,
}

impl Surroundings<'_> {
    fn after(self, duration: Duration) -> Timestamp {
        Timestamp(self.now + duration.as_millis() as u64)
    }
}

impl Picture {
    pub(super) fn get(&self, key: &Key, now: u64) -> Option<&Entry> {
        self.keys.get(key).filter(|entry| entry.deadline().is_none_or(|deadline| now < deadline.0))
    }

    pub(super) fn head(&self, log: &Key) -> Option<u64> {
        self.logs.get(log)?.keys().next_back().copied()
    }

    pub(super) fn attached(&self, lease: Version) -> Vec<Key> {
        self.keys_where(|_, entry| entry.lease() == Some(lease))
    }

    /// The keys under `prefix` that a claim could take.
    pub(super) fn jobs(&self, prefix: &str, now: u64) -> Vec<Key> {
        self.keys_where(|key, entry| {
            let is_free = entry.claim_end().is_none_or(|end| end.0 <= now);
            key.as_bytes().starts_with(prefix.as_bytes()) && self.get(key, now).is_some() && is_free
        })
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        let keys = self.keys.iter().map(|(key, entry)| Keys::cost(key, entry));
        let entries = self.logs.values().flat_map(BTreeMap::values).map(Logs::entry_cost);
        let open =
            self.logs.keys().map(|log| LogStatus::Open(Span { first: 0, head: 0 }).cost(log));
        let closed = self.closed_logs.iter().map(|log| LogStatus::Closed.cost(log));
        let leases = self.leases.len() as u64 * Leases::COST_BYTES;
        keys.chain(entries).chain(open).chain(closed).sum::<u64>() + leases
    }

    pub(super) fn successor(&self, version: Version) -> Self {
        let (changes, truncated, deleted_a_log, is_change) = Default::default();
        Self { version, changes, truncated, deleted_a_log, is_change, ..self.clone() }
    }

    pub(super) fn run(
        &mut self,
        index: usize,
        op: &Op,
        around: Surroundings,
    ) -> Result<OpResult, OpFailure> {
        let now = around.now;
        let deadline = |ttl: &Option<Duration>| ttl.map(|ttl| around.after(ttl));
        Ok(match op {
            Op::Put { key, value, ttl } => self.put(key, value, Lifetime::of(*ttl), around)?,
            Op::PutLeased { key, value, lease } => {
                self.put(key, value, Lifetime::Lease(*lease), around)?
            }
            Op::Delete(key) => self.delete(now, |it| it == key),
            Op::DeletePrefix(prefix) => {
                self.delete(now, |it| it.as_bytes().starts_with(prefix.as_bytes()))
            }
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
                let new = Attributes { deadline: deadline(ttl), ..Attributes::default() };
                self.set(key, old.map_or(new, Entry::attributes), sum.to_string().as_bytes(), 1);
                OpResult::Added(sum)
            }
            Op::Touch { key, ttl } => {
                self.amend(key, now, |it| {
                    (it.deadline, it.lease, it.lease_alias) = (deadline(ttl), None, 0)
                })?;
                OpResult::Touched(deadline(ttl).map(Timestamp::system_time))
            }
            Op::Append { log, seqno, value } => {
                self.append(log, Some(*seqno), value).map(|_| OpResult::Appended)?
            }
            Op::AppendNext { log, value } => OpResult::AppendedAt(self.append(log, None, value)?),
            Op::Truncate { log, below } => {
                let head = self.head(log).ok_or(OpFailure::LogNotFound)?;
                if *below > head {
                    return Err(OpFailure::PastHead(head));
                }
                let entries = self.logs.get_mut(log).unwrap();
                let count = entries.range(..below).count();
                entries.retain(|seqno, _| seqno >= below);
                self.truncated.extend((count > 0).then(|| log.clone()));
                self.is_change |= count > 0;
                OpResult::Deleted(count as u64)
            }
            Op::DeleteLog { log, forget } => {
                let (entries, was_closed) = (self.logs.remove(log), self.closed_logs.remove(log));
                if entries.is_none() && !was_closed {
                    return Err(OpFailure::LogNotFound);
                }
                self.closed_logs.extend((!forget).then(|| log.clone()));
                self.truncated.remove(log);
                self.deleted_a_log |= entries.is_some() || *forget;
                self.is_change |= self.deleted_a_log;
                OpResult::Deleted(entries.unwrap_or_default().len() as u64)
            }
            Op::GrantLease { ttl, owner } => self.grant(0, *ttl, owner),
            Op::GrantLeaseAs { alias, ttl, owner } => {
                if self.leases.keys().any(|id| self.alias(*id) == *alias) {
                    return Err(OpFailure::LeaseExists);
                }
                self.grant(*alias, *ttl, owner)
            }
            Op::Txn(txn) => OpResult::Txn(self.txn(txn, around)?),
            Op::SpendFirstVersion => unreachable!("the workload has none"),
            Op::RevokeLease(id) => {
                self.require_lease(*id, around)?;
                OpResult::Deleted(self.end_lease(*id, Change::Delete))
            }
            Op::RevokeLeaseUpTo { lease, max_keys } => {
                self.require_lease(*lease, around)?;
                let keys = self.attached(*lease).len() as u64;
                if keys > *max_keys {
                    return Err(OpFailure::LeaseHasMoreKeys(keys));
                }
                OpResult::Deleted(self.end_lease(*lease, Change::Delete))
            }
            Op::Push { prefix, value, lifetime, delay } => {
                let key =
                    self.behind_jobs(prefix, &format!("{:016}-{index:03}", self.version.get()));
                self.put(&key, value, *lifetime, around)?;
                let end = Some(around.after(*delay)).filter(|end| end.0 > now);
                OpResult::Pushed(self.amend(&key, now, |it| it.claimed_until = end)?.0)
            }
            Op::Claim { prefix, limit, hold, dead_letters } => {
                let (mut jobs, mut dead) = (Vec::new(), 0);
                for key in self.jobs(prefix, now) {
                    match dead_letters {
                        _ if jobs.len() == *limit => break,
                        Some(to) if self.keys[&key].attempts() >= to.max_attempts => {
                            let name = [to.prefix.as_bytes(), &key.as_bytes()[prefix.len()..]];
                            self.move_job(&key, name.concat(), now)?;
                            dead += 1;
                        }
                        _ => jobs.push(self.amend(&key, now, |it| {
                            it.claimed_until = Some(around.after(*hold));
                            it.attempts += 1;
                        })?),
                    }
                }
                OpResult::Claimed { jobs, dead }
            }
            Op::ExtendClaim { key, hold } => {
                let end = Some(around.after(*hold)).filter(|end| end.0 > now);
                let jobs = vec![self.amend(key, now, |it| it.claimed_until = end)?];
                OpResult::Claimed { jobs, dead: 0 }
            }
        })
    }

    pub(super) fn sweep(&mut self, around: Surroundings) -> OpResult {
        let limit = around.sizes.sweep_keys;
        let mut keys = self.keys_where(|key, _| self.get(key, around.now).is_none());
        keys.sort_by_key(|key| self.keys[key].deadline());
        keys.truncate(limit);
        let mut of_leases = 0;
        for id in around.dead.iter().take(limit) {
            if of_leases < limit as u64 {
                of_leases += self.end_lease(*id, Change::Expire);
            }
        }
        OpResult::Deleted(self.remove(keys, Change::Expire) + of_leases)
    }

    /// What a lease goes by.
    pub(super) fn alias(&self, id: Version) -> i64 {
        Some(self.leases[&id].2).filter(|alias| *alias != 0).unwrap_or(id.get() as i64)
    }

    fn grant(&mut self, alias: i64, ttl: Duration, owner: &Option<Key>) -> OpResult {
        self.leases.insert(self.version, (ttl, owner.clone(), alias));
        self.is_change = true;
        OpResult::Granted
    }

    /// The name of a pushed job: `place`, after the place of the last job that it would not follow.
    fn behind_jobs(&self, prefix: &str, place: &str) -> Key {
        let names = self.keys.keys().filter_map(|key| key.as_plain()?.strip_prefix(prefix));
        let places = names.filter_map(|name| name.get(..place.len()));
        match places.filter(|it| it.as_bytes()[16] == b'-' && *it >= place).max() {
            Some(last) => self.behind_jobs(&format!("{prefix}{last}_"), place),
            None => Key::new(format!("{prefix}{place}")).unwrap(),
        }
    }

    fn move_job(&mut self, from: &Key, name: Vec<u8>, now: u64) -> Result<(), OpFailure> {
        let to = Key::from_bytes(&name).map_err(OpFailure::InvalidKey)?;
        if self.get(&to, now).is_some() {
            let suffix = format!("_{:016}", self.version.get());
            return self.move_job(from, [name, suffix.into()].concat(), now);
        }
        let job = self.keys[from].clone();
        self.remove(vec![from.clone()], Change::Delete);
        let attributes = Attributes {
            deadline: job.deadline(),
            lease: job.lease(),
            lease_alias: job.attributes().lease_alias,
            ..Attributes::default()
        };
        self.set(&to, attributes, job.value(), 1);
        Ok(())
    }

    fn keys_where(&self, chosen: impl Fn(&Key, &Entry) -> bool) -> Vec<Key> {
        self.keys.iter().filter(|(key, entry)| chosen(key, entry)).map(|it| it.0.clone()).collect()
    }

    pub(super) fn put(
        &mut self,
        key: &Key,
        value: &[u8],
        lifetime: Lifetime,
        around: Surroundings,
    ) -> Result<OpResult, OpFailure> {
        let mut attributes = Attributes::default();
        match lifetime {
            Lifetime::Forever => {}
            Lifetime::For(ttl) => attributes.deadline = Some(around.after(ttl)),
            Lifetime::Lease(id) => {
                self.require_lease(id, around)?;
                let others = self.attached(id).into_iter().filter(|other| other != key);
                if others.count() >= around.sizes.lease_keys {
                    return Err(OpFailure::LeaseFull);
                }
                (attributes.lease, attributes.lease_alias) = (Some(id), self.leases[&id].2);
            }
        }
        let existed = self.get(key, around.now).is_some();
        self.set(key, attributes, value, 1);
        Ok(if existed { OpResult::Replaced } else { OpResult::Created })
    }

    fn amend(
        &mut self,
        key: &Key,
        now: u64,
        change: impl FnOnce(&mut Attributes),
    ) -> Result<(Key, Entry), OpFailure> {
        let old = self.get(key, now).ok_or(OpFailure::KeyNotFound)?.clone();
        let mut attributes = old.attributes();
        change(&mut attributes);
        self.set(key, attributes, old.value(), 0);
        Ok((key.clone(), self.keys[key].clone()))
    }

    pub(super) fn set(&mut self, key: &Key, mut attributes: Attributes, value: &[u8], puts: u64) {
        let (created, puts) =
            self.keys.get(key).map_or((self.version, 1), |old| (old.created(), old.puts() + puts));
        attributes.written_at = self.time.map(Timestamp);
        attributes.created = (created != self.version).then_some(created);
        attributes.later_puts = puts - 1;
        let entry = Entry::new(self.version, attributes, self.by.as_ref(), value);
        assert_eq!((entry.created(), entry.puts(), &entry.written_by()), (created, puts, &self.by));
        self.changes.insert(key.clone(), Change::Put(entry.clone()));
        self.keys.insert(key.clone(), entry);
        self.is_change = true;
    }

    fn delete(&mut self, now: u64, chosen: impl Fn(&Key) -> bool) -> OpResult {
        let keys = self.keys_where(|key, _| chosen(key) && self.get(key, now).is_some());
        OpResult::Deleted(self.remove(keys, Change::Delete))
    }

    pub(super) fn remove(&mut self, keys: Vec<Key>, change: Change) -> u64 {
        for key in &keys {
            self.keys.remove(key);
            self.changes.insert(key.clone(), change.clone());
            self.is_change = true;
        }
        keys.len() as u64
    }

    fn append(&mut self, log: &Key, seqno: Option<u64>, value: &[u8]) -> Result<u64, OpFailure> {
        let head = self.head(log);
        if self.closed_logs.contains(log) {
            return Err(OpFailure::LogClosed);
        }
        if seqno.is_some_and(|seqno| seqno.checked_sub(1) != head) {
            return Err(OpFailure::NotNext(head));
        }
        let seqno = head.map_or(0, |head| head + 1);
        self.logs.entry(log.clone()).or_default().insert(seqno, Entry::plain(self.version, value));
        self.is_change = true;
        Ok(seqno)
    }

    fn require_lease(&self, id: Version, around: Surroundings) -> Result<(), OpFailure> {
        let is_live = self.leases.contains_key(&id) && !around.dead.contains(&id);
        if is_live { Ok(()) } else { Err(OpFailure::LeaseNotFound(id)) }
    }

    fn end_lease(&mut self, id: Version, change: Change) -> u64 {
        self.leases.remove(&id);
        self.is_change = true;
        self.remove(self.attached(id), change)
    }
}
