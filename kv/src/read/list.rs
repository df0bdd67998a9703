//! Pages of keys, in byte order or backwards.
//!
//! A page is gathered in short ranges, with the lock released in between. Every range is rewound to
//! the version at which the first was read, so the page shows one state of the store. Keys that have
//! been deleted since are found by their tombstones.

use std::cmp::Ordering;
use std::ops::Bound;

use super::past::require_in_history;
use super::{ReadError, Reader};
use crate::clock::Timestamp;
use crate::state::State;
use crate::{Entry, Key, Version};

/// A page that has passed over this many keys that it cannot show ends short.
const MAX_SKIPPED: usize = 10_000;

/// Which keys to list. Start from [`List::new`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct List {
    /// Only keys that start with this.
    pub prefix: String,
    /// Only what sorts after this: the [`Page::next_after`] of the page before.
    pub after: Option<String>,
    /// The most keys and folded prefixes in the page; at least 1.
    pub limit: usize,
    /// The page also ends once its values add up to this.
    pub max_value_bytes: usize,
    /// Keys that have this text after the prefix are folded into one prefix that ends with it.
    pub delimiter: Option<String>,
    /// The version to show, regardless of the clock, in place of the present.
    pub at: Option<Version>,
    /// Whether to list backwards. Then `after` means "before".
    pub reverse: bool,
    /// Only keys with a running claim.
    pub claimed: bool,
}

/// Some keys, all as they were at one version.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The keys, in the list's order.
    pub entries: Vec<(Key, Entry)>,
    /// The folded prefixes, in the list's order.
    pub prefixes: Vec<String>,
    /// Where the next page starts. Only `None` ends a list, since a page may be short.
    pub next_after: Option<String>,
    /// The version that it shows. As [`List::at`], it makes later pages part of the same picture.
    pub version: Version,
}

impl List {
    /// The first 100 keys under `prefix`.
    pub fn new(prefix: impl Into<String>) -> Self {
        let (prefix, limit, max_value_bytes) = (prefix.into(), 100, usize::MAX);
        let (after, delimiter, at, reverse, claimed) = Default::default();
        Self { prefix, after, limit, max_value_bytes, delimiter, at, reverse, claimed }
    }

    /// The prefix that `name` is folded into, if it is.
    pub(super) fn fold<'a>(&self, name: &'a str) -> Option<&'a str> {
        let delimiter = self.delimiter.as_deref().filter(|delimiter| !delimiter.is_empty())?;
        let index = name.strip_prefix(&self.prefix)?.find(delimiter)?;
        Some(&name[..self.prefix.len() + index + delimiter.len()])
    }

    /// The bytes that the list goes on after, once it has shown the key or prefix `name`.
    pub(super) fn past(&self, name: &str) -> Vec<u8> {
        if !self.reverse && self.fold(name) == Some(name) { end_of(name) } else { name.into() }
    }

    /// The bytes that the list starts after.
    fn beginning(&self) -> Vec<u8> {
        let after = self.after.as_deref().map(|after| self.past(after));
        match self.reverse {
            false => after.unwrap_or_default(),
            true => after.into_iter().fold(end_of(&self.prefix), Ord::min),
        }
    }

    /// How two names compare in the list's order.
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        if self.reverse { right.cmp(left) } else { left.cmp(right) }
    }

    /// Whether the list shows `entry`. It has no `now` if it is of the past.
    fn shows(&self, entry: &Entry, now: Option<Timestamp>) -> bool {
        now.is_none_or(|now| entry.is_live(|| now))
            && (!self.claimed || entry.is_claimed(now.unwrap_or_default()))
    }
}

/// Bytes that sort just after all keys that start with `prefix`, since no key has the last of them.
fn end_of(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), b"\xFF"].concat()
}

/// Where a list of names under `prefix` goes on, after `after`.
pub(super) fn start<'a>(prefix: &'a str, after: &'a [u8]) -> Bound<&'a [u8]> {
    let prefix = prefix.as_bytes();
    if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) }
}

impl Reader {
    /// One page of keys. Only a list with [`List::at`] can fail, and only such a list can take as
    /// long as [`Reader::get_at`] can.
    pub fn list(&self, list: &List) -> Result<Page, ReadError> {
        loop {
            let mut page = Page::default();
            match self.fill(list, &mut page) {
                Ok(()) => return Ok(page),
                Err(error) if list.at.is_some() => return Err(error),
                // Writes pushed the page's version out of the history. What it has is right.
                Err(_) if page.next_after.is_some() => return Ok(page),
                Err(_) => {}
            }
        }
    }

    /// Fills the page a range at a time, reading each at the version of the first. All along,
    /// `next_after` is where a page that ended there would go on.
    fn fill(&self, list: &List, page: &mut Page) -> Result<(), ReadError> {
        let range_keys = match list.delimiter {
            Some(_) => 16,
            None => list.limit.saturating_add(1).max(16),
        };
        let range_keys = range_keys.min(self.shared.options.sizes.items_per_lock);
        let mut passed = list.beginning();
        let (mut value_bytes, mut skipped) = (0, 0);

        let state = self.shared.state.read();
        page.version = list.at.unwrap_or(state.version);
        let now = list.at.is_none().then(|| self.shared.clock.now().time);
        let mut range = candidates(&state, list, &passed, page.version, range_keys)?;
        drop(state);

        loop {
            let is_last_range = range.len() < range_keys;
            for (key, newest) in range {
                if list.compare(key.as_bytes(), &passed).is_le() {
                    continue;
                }
                let entry = self.rewind(&key, newest, page.version)?;
                let entry = entry.filter(|entry| list.shows(entry, now));
                let folded = list.fold(key.as_str());
                let Some(entry) = entry else {
                    passed = key.as_bytes().to_vec();
                    skipped += 1;
                    // As `after`, a key that equals its prefix would skip all that fold into it.
                    if skipped >= MAX_SKIPPED && folded != Some(key.as_str()) {
                        page.next_after = Some(key.to_string());
                        return Ok(());
                    }
                    continue;
                };
                let count = page.entries.len() + page.prefixes.len();
                if count > 0 && (count >= list.limit || value_bytes >= list.max_value_bytes) {
                    return Ok(());
                }
                let name = folded.unwrap_or(key.as_str());
                passed = list.past(name);
                page.next_after = Some(name.to_owned());
                if folded.is_some() {
                    page.prefixes.push(name.to_owned());
                } else {
                    value_bytes += entry.value().len();
                    page.entries.push((key, entry));
                }
            }
            if is_last_range {
                page.next_after = None;
                return Ok(());
            }
            range = candidates(&self.shared.state.read(), list, &passed, page.version, range_keys)?;
        }
    }
}

/// The next `count` keys after `passed` that may have existed at `version`, with their newest
/// entries.
fn candidates(
    state: &State,
    list: &List,
    passed: &[u8],
    version: Version,
    count: usize,
) -> Result<Vec<(Key, Entry)>, ReadError> {
    require_in_history(state, version)?;
    let (prefix, start) = (list.prefix.as_bytes(), start(&list.prefix, passed));
    let (keys, history) = (&state.keys, &state.history);
    let mut range = Vec::new();
    let mut take = |source: &mut dyn Iterator<Item = (&Key, &Entry)>| {
        range.extend(source.take(count).map(|(key, entry)| (key.clone(), entry.clone())));
    };
    match (list.reverse, list.claimed && list.at.is_none()) {
        (true, _) => take(&mut keys.range_back(prefix, passed)),
        (false, true) => take(&mut keys.claimed(prefix, start)),
        (false, false) => take(&mut keys.range(prefix, start)),
    }
    if version < state.version {
        match list.reverse {
            true => take(&mut history.tombstones_back(prefix, passed)),
            false => take(&mut history.tombstones(prefix, start)),
        }
        range.sort_by(|(left, _), (right, _)| list.compare(left.as_bytes(), right.as_bytes()));
        range.truncate(count);
    }
    Ok(range)
}
