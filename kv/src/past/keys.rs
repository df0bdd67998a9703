//! The keys of an interval as they were at an old version.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::files::Visitor;
use super::{Failure, keep};
use crate::shared::Shared;
use crate::state::Keys;
use crate::{Entry, Interval, Key, ReadError, Version};

/// Entries that a replay has led to, and the memory that they take.
#[derive(Default)]
pub(super) struct Entries {
    pub(super) map: BTreeMap<Key, Entry>,
    pub(super) bytes: u64,
}

impl Entries {
    /// Returns what the key had. A snapshot may lack a key that is amended and then removed.
    pub(super) fn apply(&mut self, key: Key, entry: Entry, is_amended: bool) -> Option<Entry> {
        let old = self.map.remove(&key);
        self.bytes -= old.as_ref().map_or(0, |old| Keys::cost(&key, old));
        let new = if is_amended {
            old.as_ref().map(|old| entry.with_value(old.value()))
        } else {
            Some(entry)
        };
        if let Some(new) = new.filter(|new| !new.is_tombstone()) {
            self.bytes += Keys::cost(&key, &new);
            self.map.insert(key, new);
        }
        old
    }
}

/// As many keys from one end of an interval as fit in memory.
pub(crate) struct Window {
    version: Version,
    interval: Interval,
    reverse: bool,
    max_bytes: u64,
    entries: Entries,
    /// If not all did: the last key that it knows about, whether that existed or not.
    edge: Option<Key>,
}

impl Visitor for Window {
    fn wants(&self, key: &[u8]) -> bool {
        self.interval.contains(key) && !self.is_beyond_edge(key)
    }

    fn change(&mut self, key: Key, entry: Entry, is_amended: bool) {
        self.entries.apply(key, entry, is_amended);
        while self.entries.bytes > self.max_bytes && self.entries.map.len() > 1 {
            let mut keys = self.entries.map.keys();
            let mut farthest =
                || if self.reverse { keys.next() } else { keys.next_back() }.cloned();
            let (dropped, edge) = (farthest().expect("it has two"), farthest());
            self.entries.apply(dropped, Entry::deleted(self.version), false);
            self.edge = edge;
        }
    }
}

impl Window {
    fn is_beyond_edge(&self, key: &[u8]) -> bool {
        let edge = self.edge.as_ref().map(Key::as_bytes);
        edge.is_some_and(|edge| if self.reverse { key < edge } else { key > edge })
    }

    /// Whether it knows how a walk over `rest` goes on.
    fn serves(&self, rest: &Interval, version: Version, reverse: bool) -> bool {
        let reaches = |edge: &Key| match rest.as_key() {
            Some(key) => !self.is_beyond_edge(key),
            None => self.reverse == reverse && rest.contains(edge.as_bytes()),
        };
        self.version == version
            && self.interval.covers(rest)
            && self.edge.as_ref().is_none_or(reaches)
    }

    /// The next `count` keys of `rest`, and whether they are the last. It may end with a key that did not
    /// exist, to show how far the walk has got.
    pub(crate) fn next_keys(
        &self,
        rest: &Interval,
        reverse: bool,
        count: usize,
    ) -> (Vec<(Key, Option<Entry>)>, bool) {
        let mut range = self.entries.map.range::<[u8], _>(rest.bounds());
        let next = std::iter::from_fn(|| if reverse { range.next_back() } else { range.next() });
        let mut keys =
            Vec::from_iter(next.take(count).map(|(key, entry)| (key.clone(), Some(entry.clone()))));
        let edge = self.edge.as_ref().filter(|_| rest.as_key().is_none());
        let is_last = keys.len() < count && edge.is_none();
        if keys.len() < count && keys.last().map(|(key, _)| key) != edge {
            keys.extend(edge.map(|edge| (edge.clone(), None)));
        }
        (keys, is_last)
    }
}

impl Shared {
    /// A window from which a walk over `rest` can go on.
    pub(crate) fn keys_at(
        &self,
        rest: &Interval,
        version: Version,
        reverse: bool,
    ) -> Result<Arc<Window>, ReadError> {
        let kept = || {
            self.past.base_for(version).ok()?;
            let mut windows = self.past.windows.lock();
            windows.idle_ticks = 0;
            windows.of_keys.iter().find(|it| it.serves(rest, version, reverse)).cloned()
        };
        // Another scan may make it while this one waits for its turn.
        let scan = || kept().map_or_else(|| self.scan_keys(rest, version, reverse), Ok);
        kept().map_or_else(|| self.scan(scan), Ok)
    }

    fn scan_keys(
        &self,
        rest: &Interval,
        version: Version,
        reverse: bool,
    ) -> Result<Arc<Window>, Failure> {
        let (interval, max_bytes, entries) =
            (rest.clone(), self.window_bytes(), Entries::default());
        let mut window = Window { version, interval, reverse, max_bytes, entries, edge: None };
        let is_done =
            |it: &Window, key: &[u8]| rest.is_before(key) || (!reverse && it.is_beyond_edge(key));
        self.replay(version, &mut window, is_done)?;
        let window = Arc::new(window);
        // Reads of single keys must not push out the window of a long list.
        if rest.as_key().is_none() {
            keep(&mut self.past.windows.lock().of_keys, &window);
        }
        Ok(window)
    }
}
