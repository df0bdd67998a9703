//! Reading an interval of keys as etcd does: counted, filtered, sorted and cut to a limit.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use crate::{Entry, Interval, Key, Version};

/// Which keys to read. Start from [`Range::new`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Range {
    /// Where they lie.
    pub interval: Interval,
    /// The most entries to return. 0 only counts.
    pub limit: usize,
    /// What to sort by. Keys that tie stay in rising order.
    pub sort_by: Field,
    /// Whether the highest comes first.
    pub descending: bool,
    /// Only entries whose [`Entry::version`] lies here.
    pub versions: RangeInclusive<u64>,
    /// Only entries whose [`Entry::created`] lies here.
    pub created: RangeInclusive<u64>,
}

/// Something to sort keys by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// The key itself.
    Key,
    /// [`Entry::puts`].
    Puts,
    /// [`Entry::created`].
    Created,
    /// [`Entry::version`].
    Version,
    /// [`Entry::value`].
    Value,
}

/// What a [`Range`] found. A key with a deadline shows until it is swept, so that nothing changes
/// without a version.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ranged {
    /// The keys, in the range's order.
    pub entries: Vec<(Key, Entry)>,
    /// How many keys the interval holds, before the filters and the limit.
    pub count: u64,
    /// Whether the limit left some out. It is false for a limit of 0.
    pub more: bool,
    /// The store's version when it was read. In a write, that is the version before the write.
    pub version: Version,
}

impl Range {
    /// All of `interval`, in order.
    pub fn new(interval: Interval) -> Self {
        let (versions, created) = (0..=u64::MAX, 0..=u64::MAX);
        Self {
            interval,
            limit: usize::MAX,
            sort_by: Field::Key,
            descending: false,
            versions,
            created,
        }
    }

    /// Takes in one key of the interval. They may come in any order, and no more than twice the limit
    /// are kept.
    pub(crate) fn collect(&self, found: &mut Ranged, key: &Key, entry: &Entry) {
        found.count += 1;
        if self.limit == 0
            || !self.versions.contains(&entry.version().get())
            || !self.created.contains(&entry.created().get())
        {
            return;
        }
        // After a cut, the entries up to the limit are sorted, and the last of them is the one to beat.
        let last = found.entries.get(self.limit - 1).filter(|_| found.more);
        if last.is_some_and(|(last_key, last)| self.order((key, entry), (last_key, last)).is_gt()) {
            return;
        }
        found.entries.push((key.clone(), entry.clone()));
        if found.entries.len() / 2 >= self.limit {
            self.finish(found);
        }
    }

    /// Sorts what has been collected, and cuts it to the limit.
    pub(crate) fn finish(&self, found: &mut Ranged) {
        found.entries.sort_by(|left, right| self.order((&left.0, &left.1), (&right.0, &right.1)));
        found.more |= found.entries.len() > self.limit;
        found.entries.truncate(self.limit);
    }

    fn order(&self, left: (&Key, &Entry), right: (&Key, &Entry)) -> Ordering {
        let order = match self.sort_by {
            Field::Key => left.0.cmp(right.0),
            Field::Puts => left.1.puts().cmp(&right.1.puts()),
            Field::Created => left.1.created().cmp(&right.1.created()),
            Field::Version => left.1.version().cmp(&right.1.version()),
            Field::Value => left.1.value().cmp(right.1.value()),
        };
        if self.descending { order.reverse() } else { order }.then_with(|| left.0.cmp(right.0))
    }
}
