//! Pages of keys, in byte order or backwards, each as the store was at one version.

use super::stretch::Walk;
use super::{ReadError, Reader};
use crate::clock::Timestamp;
use crate::{Entry, Interval, Key, Version};

/// A page that has passed over this many keys that it cannot show ends short.
const MAX_SKIPPED: usize = 10_000;

/// Which keys to list. Start from [`List::new`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct List {
    /// Only keys that start with this.
    pub prefix: String,
    /// Only what sorts after this: the [`Page::next_after`] of the page before.
    pub after: Option<Vec<u8>>,
    /// The most keys and folded prefixes in the page; at least 1.
    pub limit: usize,
    /// The page also ends once its values add up to this.
    pub max_value_bytes: usize,
    /// Keys that have this text after the prefix are folded into one prefix that ends with it. A
    /// prefix is text with no control character; a key that would make another is listed itself.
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
    pub next_after: Option<Vec<u8>>,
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
    pub(super) fn fold<'a>(&self, name: &'a [u8]) -> Option<&'a str> {
        let delimiter = self.delimiter.as_deref().filter(|delimiter| !delimiter.is_empty())?;
        let rest = name.strip_prefix(self.prefix.as_bytes())?;
        let index = memchr::memmem::find(rest, delimiter.as_bytes())?;
        let folded = str::from_utf8(&name[..self.prefix.len() + index + delimiter.len()]).ok()?;
        (!folded.contains(char::is_control)).then_some(folded)
    }

    /// What is left of `rest`, once the list has shown the key or prefix `name`.
    fn beyond(&self, rest: &Interval, name: &[u8]) -> Interval {
        match !self.reverse && self.fold(name).map(str::as_bytes) == Some(name) {
            true => rest.beyond_prefix(name),
            false => rest.beyond(name, self.reverse),
        }
    }

    /// The keys that it has yet to show.
    pub(super) fn interval(&self) -> Interval {
        let all = Interval::prefix(&self.prefix);
        self.after.as_ref().map_or(all.clone(), |after| self.beyond(&all, after))
    }

    /// Whether the list shows `entry`. It has no `now` if it is of the past.
    fn shows(&self, entry: &Entry, now: Option<Timestamp>) -> bool {
        now.is_none_or(|now| entry.is_live(|| now))
            && (!self.claimed || entry.is_claimed(now.unwrap_or_default()))
    }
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

    /// Fills the page a stretch at a time. All along, `next_after` is where a page that ended there
    /// would go on.
    fn fill(&self, list: &List, page: &mut Page) -> Result<(), ReadError> {
        let stretch_keys = match list.delimiter {
            Some(_) => 16,
            None => list.limit.saturating_add(1).max(16),
        };
        let state = self.shared.state.read();
        page.version = list.at.unwrap_or(state.version);
        let now = list.at.is_none().then(|| self.shared.clock.now().time);
        drop(state);
        let (rest, only_claimed) = (list.interval(), list.claimed && list.at.is_none());
        let mut walk = Walk {
            rest,
            version: page.version,
            reverse: list.reverse,
            only_claimed,
            may_block: list.at.is_some(),
        };
        let (mut value_bytes, mut skipped) = (0, 0);
        loop {
            let stretch = self.stretch(&walk, stretch_keys)?;
            let last = stretch.keys.last().filter(|_| !stretch.is_last).map(|it| it.0.clone());
            for (key, entry) in stretch.keys {
                // It may belong to a prefix that has just been folded.
                if !walk.rest.contains(key.as_bytes()) {
                    continue;
                }
                let folded = list.fold(key.as_bytes());
                let Some(entry) = entry.filter(|entry| list.shows(entry, now)) else {
                    skipped += 1;
                    // As `after`, a key that equals its prefix would skip all that fold into it.
                    if skipped >= MAX_SKIPPED && folded.map(str::as_bytes) != Some(key.as_bytes()) {
                        page.next_after = Some(key.as_bytes().to_vec());
                        return Ok(());
                    }
                    continue;
                };
                let count = page.entries.len() + page.prefixes.len();
                if count > 0 && (count >= list.limit || value_bytes >= list.max_value_bytes) {
                    return Ok(());
                }
                let name = folded.map_or(key.as_bytes(), str::as_bytes);
                name.clone_into(page.next_after.get_or_insert_default());
                if let Some(prefix) = folded {
                    walk.rest = list.beyond(&walk.rest, name);
                    page.prefixes.push(prefix.to_owned());
                } else {
                    value_bytes += entry.value().len();
                    page.entries.push((key, entry));
                }
            }
            let Some(last) = last else {
                page.next_after = None;
                return Ok(());
            };
            walk.rest = walk.rest.beyond(last.as_bytes(), list.reverse);
        }
    }
}
