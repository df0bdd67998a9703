//! Intervals of keys, which serve lists, deletes and watches alike. A prefix is one.

use std::ops::Bound;

use bytes::Bytes;

use crate::key::MAX_BYTES;

/// Sorts after every key.
static TOP: [u8; MAX_BYTES + 1] = [0xFF; MAX_BYTES + 1];

/// One key, or the keys from one bound up to below another. Bounds are any bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interval {
    start: Bytes,
    /// Never below `start`. `None` stands for that one key.
    end: Option<Bytes>,
}

impl Interval {
    /// Only this key.
    pub fn key(key: impl Into<Bytes>) -> Self {
        Self { start: key.into(), end: None }
    }

    /// From `start` up to below `end`. It is empty unless `end` sorts after `start`.
    pub fn between(start: impl Into<Bytes>, end: impl Into<Bytes>) -> Self {
        let start = start.into();
        Self { end: Some(end.into().max(start.clone())), start }
    }

    /// Every key from `start` on.
    pub fn starting_at(start: impl Into<Bytes>) -> Self {
        Self::between(start, &TOP[..])
    }

    /// Every key.
    pub fn all() -> Self {
        Self::starting_at(Bytes::new())
    }

    /// The keys that start with `prefix`.
    pub fn prefix(prefix: impl AsRef<[u8]>) -> Self {
        let start = Bytes::copy_from_slice(prefix.as_ref());
        match start.iter().rposition(|byte| *byte < 0xFF) {
            Some(last) => {
                Self::between(start.clone(), [&start[..last], &[start[last] + 1]].concat())
            }
            None => Self::starting_at(start),
        }
    }

    /// Its key, if it was made by [`Interval::key`].
    pub fn as_key(&self) -> Option<&[u8]> {
        self.end.is_none().then_some(&self.start)
    }

    /// Whether it can hold no key.
    pub fn is_empty(&self) -> bool {
        self.end.as_ref() == Some(&self.start)
    }

    /// Whether `key` lies in it.
    pub fn contains(&self, key: &[u8]) -> bool {
        match &self.end {
            Some(end) => &self.start[..] <= key && key < &end[..],
            None => self.start == key,
        }
    }

    /// A prefix of all its keys. If the interval was made from a prefix, this is as long as that one.
    pub fn common_prefix(&self) -> &[u8] {
        let Some(end) = &self.end else { return &self.start };
        let shared = self.start.iter().zip(end).take_while(|(left, right)| left == right).count();
        let ends_with_next_byte = match (self.start.get(shared), &end[shared..]) {
            (Some(byte), [last]) => byte.checked_add(1) == Some(*last),
            _ => false,
        };
        if !ends_with_next_byte {
            return &self.start[..shared];
        }
        let highest = self.start[shared + 1..].iter().take_while(|byte| **byte == 0xFF).count();
        &self.start[..shared + 1 + highest]
    }

    /// Whether every key of `other` lies in it.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    /// Whether all its keys sort before `key`.
    pub(crate) fn is_before(&self, key: &[u8]) -> bool {
        self.end.as_ref().map_or(&self.start[..] < key, |end| &end[..] <= key)
    }

    /// As the range of a sorted map.
    pub(crate) fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        let end = self.end.as_deref().map_or(Bound::Included(&self.start[..]), Bound::Excluded);
        (Bound::Included(&self.start), end)
    }

    fn end(&self) -> Bytes {
        self.end.clone().unwrap_or_else(|| just_after(&self.start))
    }

    /// What is left of it once a walk has passed `name`, going backwards if `reverse`.
    pub(crate) fn beyond(&self, name: &[u8], reverse: bool) -> Self {
        match reverse {
            true => Self::between(self.start.clone(), self.end().min(Bytes::copy_from_slice(name))),
            false => Self::between(self.start.clone().max(just_after(name)), self.end()),
        }
    }

    /// What is left of it after every key that starts with `prefix`.
    pub(crate) fn beyond_prefix(&self, prefix: &[u8]) -> Self {
        Self::between(self.start.clone().max(Self::prefix(prefix).end()), self.end())
    }
}

/// Many intervals as one set, which is searched in logarithmic time.
pub(crate) struct Union(Vec<(Bytes, Bytes)>);

impl Union {
    pub(crate) fn of(intervals: impl Iterator<Item = Interval>) -> Self {
        let mut spans = Vec::from_iter(intervals.map(|it| (it.start.clone(), it.end())));
        spans.sort();
        spans.dedup_by(|(start, end), (_, earlier_end)| {
            let overlaps = start <= earlier_end;
            if overlaps && end > earlier_end {
                *earlier_end = end.clone();
            }
            overlaps
        });
        Self(spans)
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        let later = self.0.partition_point(|(start, _)| &start[..] <= key);
        later > 0 && key < &self.0[later - 1].1[..]
    }
}

fn just_after(name: &[u8]) -> Bytes {
    [name, &[0]].concat().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(vec![0, 1, 0xFE, 0xFF]), 0..4)
    }

    proptest! {
        #[test]
        fn a_prefix_holds_the_keys_that_start_with_it(prefix in name(), key in name()) {
            let interval = Interval::prefix(&prefix);
            prop_assert_eq!(interval.contains(&key), key.starts_with(&prefix));
            prop_assert_eq!(interval.common_prefix(), prefix);
        }

        #[test]
        fn every_key_has_the_common_prefix(start in name(), end in name(), key in name()) {
            let interval = Interval::between(start, end);
            prop_assert!(!interval.contains(&key) || key.starts_with(interval.common_prefix()));
        }
    }
}
