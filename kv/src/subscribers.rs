//! Who is waiting for which change.
//!
//! A batch marks the subscribers whose topic it touches, and wakes only those. A mark carries no
//! data, just the version from which to look, so a slow subscriber costs no memory. Subscribers of
//! one topic form a group that a batch visits once, however many of its changes match.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use crate::clock::Timestamp;
use crate::format::Record;
use crate::state::State;
use crate::{Interval, Key, Version};

/// What to be told about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic {
    /// Changes of one key, and the lapse of its claim.
    Key(Key),
    /// The same for the keys that start with this text.
    Prefix(String),
    /// The same for an interval. Its subscribers are also woken for other keys with its common prefix.
    Interval(Interval),
    /// Appends to one log, and truncations and the deletion of it.
    Log(Key),
    /// [`Reader::next_expiry`](crate::Reader::next_expiry) getting shorter, or memory
    /// [needing a sweep](crate::Reader::is_fragmented).
    Expiry,
    /// The end of the lease with this id.
    Lease(Version),
}

impl Topic {
    /// The keys whose changes are its events, which may be none.
    pub(crate) fn interval(&self) -> Interval {
        match self {
            Self::Key(key) => Interval::key(key.as_bytes().to_vec()),
            Self::Prefix(prefix) => Interval::prefix(prefix),
            Self::Interval(interval) => interval.clone(),
            Self::Log(_) | Self::Expiry | Self::Lease(_) => Interval::between("", ""),
        }
    }
}

/// One subscriber's mark.
#[derive(Default)]
pub(crate) struct Signal {
    /// The first version with a change that the subscriber has not dealt with.
    pub(crate) pending: Option<Version>,
    pub(crate) waker: Option<Waker>,
}

#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    keys: Groups,
    prefixes: Groups,
    logs: Groups,
    leases: Groups,
    expiry: Groups,
    last_id: u64,
    last_batch: u64,
}

type Groups = BTreeMap<Box<[u8]>, Group>;

/// The subscribers of one topic.
#[derive(Default)]
struct Group {
    members: HashMap<u64, Arc<Mutex<Signal>>>,
    /// The last batch that marked them.
    batch: u64,
}

/// The marking that one batch does.
struct Round {
    batch: u64,
    wakers: Vec<Waker>,
}

impl Registry {
    fn groups(&mut self, topic: &Topic) -> (&mut Groups, Box<[u8]>) {
        match topic {
            Topic::Key(key) => (&mut self.keys, key.as_bytes().into()),
            Topic::Prefix(text) => (&mut self.prefixes, text.as_bytes().into()),
            Topic::Interval(keys) => (&mut self.prefixes, keys.common_prefix().into()),
            Topic::Log(name) => (&mut self.logs, name.as_bytes().into()),
            Topic::Lease(id) => (&mut self.leases, lease_name(*id).into()),
            Topic::Expiry => (&mut self.expiry, Box::default()),
        }
    }

    fn start_round(&mut self) -> Round {
        self.last_batch += 1;
        Round { batch: self.last_batch, wakers: Vec::new() }
    }
}

impl Subscribers {
    /// Returns the number by which to remove it.
    pub(crate) fn add(&self, topic: &Topic, signal: Arc<Mutex<Signal>>) -> u64 {
        let mut registry = self.0.lock();
        registry.last_id += 1;
        let id = registry.last_id;
        let (groups, name) = registry.groups(topic);
        groups.entry(name).or_default().members.insert(id, signal);
        id
    }

    pub(crate) fn remove(&self, topic: &Topic, id: u64) {
        let mut registry = self.0.lock();
        let (groups, name) = registry.groups(topic);
        let group = groups.get_mut(&name).expect("a subscriber is in its group");
        group.members.remove(&id);
        if group.members.is_empty() {
            groups.remove(&name);
        }
    }

    /// Marks the subscribers that `records` concern, and returns their wakers. It runs under the
    /// write lock that applies them, so a subscriber with nothing pending has missed nothing.
    pub(crate) fn notify(&self, records: &[Record], before: &State) -> Vec<Waker> {
        let registry = &mut *self.0.lock();
        let mut round = registry.start_round();
        let next_deadline = before.keys.deadlines().next().map(|(deadline, _)| *deadline);
        let next_lapse = before.keys.next_lapse();
        let is_sooner = |time: Option<Timestamp>, next: Option<Timestamp>| {
            time.is_some_and(|time| next.is_none_or(|next| time < next))
        };
        for record in records {
            let Some(version) = record.version() else { continue };
            let group = match record {
                Record::Key(key, entry) | Record::Amend(key, entry) => {
                    round.mark_key(registry, key, version);
                    let expires_sooner = is_sooner(entry.deadline(), next_deadline)
                        || is_sooner(entry.claim_end(), next_lapse);
                    registry.expiry.values_mut().next().filter(|_| expires_sooner)
                }
                Record::Grant(_) => registry.expiry.values_mut().next(),
                Record::EndLease { id, .. } => registry.leases.get_mut(&lease_name(*id)[..]),
                _ => record.log().and_then(|log| registry.logs.get_mut(log.as_bytes())),
            };
            round.mark(group, version);
        }
        round.wakers
    }

    /// The same for keys whose claims have lapsed while the store is at `version`. No event follows.
    pub(crate) fn notify_lapsed(&self, keys: &[Key], version: Version) -> Vec<Waker> {
        let registry = &mut *self.0.lock();
        let mut round = registry.start_round();
        keys.iter().for_each(|key| round.mark_key(registry, key, version.next()));
        round.wakers
    }

    /// Tells the subscribers of [`Topic::Expiry`] that a sweep has other work than deadlines.
    pub(crate) fn notify_sweeper(&self) {
        let mut registry = self.0.lock();
        let mut round = registry.start_round();
        round.mark(registry.expiry.values_mut().next(), Version::default());
        drop(registry);
        round.wakers.into_iter().for_each(Waker::wake);
    }
}

fn lease_name(id: Version) -> [u8; 8] {
    id.get().to_be_bytes()
}

impl Round {
    fn mark_key(&mut self, registry: &mut Registry, key: &Key, version: Version) {
        self.mark(registry.keys.get_mut(key.as_bytes()), version);
        self.mark_prefixes(&mut registry.prefixes, key.as_bytes(), version);
    }

    /// Says whether the group was there, and was not marked yet.
    fn mark(&mut self, group: Option<&mut Group>, version: Version) -> bool {
        let Some(group) = group.filter(|group| group.batch != self.batch) else { return false };
        group.batch = self.batch;
        for signal in group.members.values() {
            let mut signal = signal.lock();
            signal.pending.get_or_insert(version);
            self.wakers.extend(signal.waker.take());
        }
        true
    }

    /// Marks every prefix of `key`, longest first. The last name that sorts at or before the key is
    /// one of them, or else shows how much of the key any can still have.
    fn mark_prefixes(&mut self, prefixes: &mut Groups, key: &[u8], version: Version) {
        let mut end = Bound::Included(key);
        while let Some((name, group)) =
            prefixes.range_mut::<[u8], _>((Bound::Unbounded, end)).next_back()
        {
            let common = name.iter().zip(key).take_while(|(left, right)| left == right).count();
            end = if common < name.len() {
                Bound::Included(&key[..common])
            } else if self.mark(Some(group), version) {
                Bound::Excluded(&key[..common])
            } else {
                // Whichever key marked this one marked the shorter ones too.
                return;
            };
        }
    }
}
