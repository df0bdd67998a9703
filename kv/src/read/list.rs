//! Pages of keys, in byte order.
//!
//! A page is gathered in short ranges, with the lock released in between. Every range is rewound to
//! the version at which the first was read, so the page shows one state of the store. Keys that have
//! been deleted since are found by their tombstones.

use std::ops::Bound;

use super::past::require_in_history;
use super::{ReadError, Reader};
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
}

/// Some keys, all as they were at one version.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The keys, in byte order.
    pub entries: Vec<(Key, Entry)>,
    /// The folded prefixes, in byte order.
    pub prefixes: Vec<String>,
    /// Where the next page starts. Only `None` ends a list, since a page may be short.
    pub next_after: Option<String>,
    /// The version that it shows. As [`List::at`], it makes later pages part of the same picture.
    pub version: Version,
}

impl List {
    /// The first 100 keys under `prefix`.
    pub fn new(prefix: impl Into<String>) -> Self {
        let (prefix, max_value_bytes) = (prefix.into(), usize::MAX);
        Self { prefix, after: None, limit: 100, max_value_bytes, delimiter: None, at: None }
    }

    /// The prefix that `name` is folded into, if it is.
    fn fold<'a>(&self, name: &'a str) -> Option<&'a str> {
        let delimiter = self.delimiter.as_deref().filter(|delimiter| !delimiter.is_empty())?;
        let index = name.strip_prefix(&self.prefix)?.find(delimiter)?;
        Some(&name[..self.prefix.len() + index + delimiter.len()])
    }

    /// The bytes that the list goes on after, once it has shown the key or prefix `name`.
    fn past(&self, name: &str) -> Vec<u8> {
        // No key has this byte, so all that start with a folded prefix sort before it.
        let end: &[u8] = if self.fold(name) == Some(name) { b"\xFF" } else { b"" };
        [name.as_bytes(), end].concat()
    }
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
        let mut passed = list.after.as_deref().map(|after| list.past(after)).unwrap_or_default();
        let (mut value_bytes, mut skipped) = (0, 0);

        let state = self.shared.state.read();
        page.version = list.at.unwrap_or(state.version);
        let now = list.at.is_none().then(|| self.shared.clock.now().time);
        let mut range = candidates(&state, list, &passed, page.version, range_keys)?;
        drop(state);

        loop {
            let is_last_range = range.len() < range_keys;
            for (key, newest) in range {
                if key.as_bytes() <= passed.as_slice() {
                    continue;
                }
                let entry = self.rewind(&key, newest, page.version)?;
                let entry = entry.filter(|entry| now.is_none_or(|now| entry.is_live(|| now)));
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
    let owned = |(key, entry): (&Key, &Entry)| (key.clone(), entry.clone());
    let mut range: Vec<_> = state.keys.range(prefix, start).take(count).map(owned).collect();
    if version < state.version {
        range.extend(state.history.tombstones(prefix, start).take(count).map(owned));
        range.sort_by(|(left, _), (right, _)| left.cmp(right));
        range.truncate(count);
    }
    Ok(range)
}
