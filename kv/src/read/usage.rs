//! Counting the keys under a prefix, and their bytes.
//!
//! No totals are kept, since every write would pay for them. So this walks the keys, a short range for
//! each hold of the lock, and counts each as it is when the walk reaches it.

use std::mem;

use super::list::start;
use super::{List, Reader};

/// How much some keys hold. The pages of one list add up to its whole.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// How many keys the page covers, with those of its prefixes.
    pub keys: u64,
    /// The length of their names and values.
    pub bytes: u64,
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
    /// How many keys start with it.
    pub keys: u64,
    /// The length of their names and values.
    pub bytes: u64,
}

/// A count that is under way, from [`Reader::walk_usage`].
#[derive(Debug)]
pub struct UsageWalk<'a> {
    reader: &'a Reader,
    list: List,
    /// The last key that it has walked over.
    passed: Vec<u8>,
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
        let passed = list.after.as_deref().map(|after| list.past(after)).unwrap_or_default();
        UsageWalk { reader: self, list, passed, usage: Usage::default() }
    }
}

impl UsageWalk<'_> {
    /// Counts a few hundred keys more. The last step gives the result.
    pub fn step(&mut self) -> Option<Usage> {
        let Self { reader: Reader { shared, .. }, list, passed, usage } = self;
        let (state, now) = (shared.state.read(), shared.clock.now().time);
        let range = state.keys.range(list.prefix.as_bytes(), start(&list.prefix, passed));
        let mut last = None;
        for (key, entry) in range.take(shared.options.sizes.items_per_lock) {
            last = Some(key);
            let bytes = (key.as_bytes().len() + entry.value().len()) as u64;
            if entry.is_live(|| now) && !usage.add(list.fold(key.as_str()), bytes, list.limit) {
                return Some(mem::take(usage));
            }
        }
        let Some(last) = last else { return Some(mem::take(usage)) };
        *passed = last.as_bytes().to_vec();
        None
    }
}

impl Usage {
    /// Counts a key, unless it belongs on the next page, and says whether it did.
    fn add(&mut self, folded: Option<&str>, bytes: u64, limit: usize) -> bool {
        let is_full = self.prefixes.len() >= limit;
        match (self.prefixes.last_mut(), folded) {
            (Some(last), Some(prefix)) if last.prefix == prefix => {
                (last.keys, last.bytes) = (last.keys + 1, last.bytes + bytes);
            }
            (Some(last), _) if is_full => {
                self.next_after = Some(last.prefix.clone());
                return false;
            }
            (_, Some(prefix)) => {
                self.prefixes.push(PrefixUsage { prefix: prefix.to_owned(), keys: 1, bytes });
            }
            (_, None) => {}
        }
        (self.keys, self.bytes) = (self.keys + 1, self.bytes + bytes);
        true
    }
}
