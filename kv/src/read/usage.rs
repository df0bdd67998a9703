//! Counting the keys under a prefix, and their bytes.
//!
//! No totals are kept, since every write would pay for them. So this walks the keys, a short range for
//! each hold of the lock, and counts each as it is when the walk reaches it.

use std::mem;

use super::{List, Reader};
use crate::clock::Timestamp;
use crate::{Entry, Interval, Key};

/// How much some keys hold. The pages of one list add up to its whole.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The keys that the page covers, with those of its prefixes.
    pub totals: Totals,
    /// The folded prefixes, in byte order, each counted whole.
    pub prefixes: Vec<PrefixUsage>,
    /// Where the next page starts, unless this is the last.
    pub next_after: Option<String>,
}

/// How much the keys under one prefix hold.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrefixUsage {
    /// The prefix.
    pub prefix: String,
    /// The keys that start with it.
    pub totals: Totals,
}

/// What some keys add up to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// How many there are.
    pub keys: u64,
    /// The length of their names and values.
    pub bytes: u64,
    /// How many have a running claim.
    pub claimed: u64,
    /// How many no claim may take yet, though none has taken them.
    pub delayed: u64,
    /// The one with the lowest version, and of those the first.
    pub oldest: Option<(Key, Entry)>,
    /// The one with the highest version, and of those the last.
    pub newest: Option<(Key, Entry)>,
}

/// A count that is under way, from [`Reader::walk_usage`].
#[derive(Debug)]
pub struct UsageWalk<'a> {
    reader: &'a Reader,
    list: List,
    /// The keys that it has not walked over yet.
    rest: Interval,
    usage: Usage,
}

impl Reader {
    /// Counts the keys that `list` names by its `prefix` and `after`, and ends after `limit` of the
    /// prefixes that its `delimiter` folds. It takes time in proportion to those keys, so async code
    /// should use [`Reader::walk_usage`].
    pub fn usage(&self, list: &List) -> Usage {
        let mut walk = self.walk_usage(list);
        loop {
            if let Some(usage) = walk.step() {
                return usage;
            }
        }
    }

    /// The same count in short steps, between which the caller can do other work, or give up.
    pub fn walk_usage(&self, list: &List) -> UsageWalk<'_> {
        let list = List { reverse: false, ..list.clone() };
        UsageWalk { reader: self, rest: list.interval(), list, usage: Usage::default() }
    }
}

impl UsageWalk<'_> {
    /// Counts a few hundred keys more. The last step gives the result.
    pub fn step(&mut self) -> Option<Usage> {
        let Self { reader: Reader { shared, .. }, list, rest, usage } = self;
        let (state, now) = (shared.state.read(), shared.clock.now().time);
        let mut last = None;
        for (key, entry) in state.keys.within(rest).take(shared.options.sizes.items_per_lock) {
            last = Some(key);
            if entry.is_live(|| now) && !usage.add(list, key, entry, now) {
                return Some(mem::take(usage));
            }
        }
        let Some(last) = last else { return Some(mem::take(usage)) };
        *rest = rest.beyond(last.as_bytes(), false);
        None
    }
}

impl Usage {
    /// Counts a key, unless it belongs on the next page, and says whether it did.
    fn add(&mut self, list: &List, key: &Key, entry: &Entry, now: Timestamp) -> bool {
        let is_full = self.prefixes.len() >= list.limit;
        match (self.prefixes.last_mut(), list.fold(key.as_bytes())) {
            (Some(last), Some(prefix)) if last.prefix == prefix => last.totals.add(key, entry, now),
            (Some(last), _) if is_full => {
                self.next_after = Some(last.prefix.clone());
                return false;
            }
            (_, Some(prefix)) => {
                let mut totals = Totals::default();
                totals.add(key, entry, now);
                self.prefixes.push(PrefixUsage { prefix: prefix.to_owned(), totals });
            }
            (_, None) => {}
        }
        self.totals.add(key, entry, now);
        true
    }
}

impl Totals {
    fn add(&mut self, key: &Key, entry: &Entry, now: Timestamp) {
        self.keys += 1;
        self.bytes += (key.as_bytes().len() + entry.value().len()) as u64;
        if entry.is_claimed(now) {
            *if entry.attempts() > 0 { &mut self.claimed } else { &mut self.delayed } += 1;
        }
        if self.oldest.as_ref().is_none_or(|(_, oldest)| entry.version() < oldest.version()) {
            self.oldest = Some((key.clone(), entry.clone()));
        }
        if self.newest.as_ref().is_none_or(|(_, newest)| entry.version() >= newest.version()) {
            self.newest = Some((key.clone(), entry.clone()));
        }
    }
}
