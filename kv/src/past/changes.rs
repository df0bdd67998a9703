//! The changes that old versions made to some keys, for watchers and for pages of the history.
//!
//! The log has each change, but not what the key had before, nor the value of an amended entry. Where
//! those are needed, a second scan finds the state of just the changed keys.

use std::collections::{BTreeSet, VecDeque};

use super::Failure;
use super::files::{Start, Visitor};
use super::keys::Entries;
use crate::format::Stamp;
use crate::interval::Union;
use crate::shared::Shared;
use crate::{Entry, Key, ReadError, Version};

/// A page of the history ends after this many segments, even if it is empty.
const MAX_PAGE_SEGMENTS: usize = 16;
/// An edit's place in its list, which grows by doubling.
const EDIT_BYTES: u64 = 2 * size_of::<Edit>() as u64;

/// One change of one key.
pub(crate) struct Edit {
    pub(crate) key: Key,
    pub(crate) new: Entry,
    /// Filled in only where it was asked for.
    pub(crate) old: Option<Entry>,
    pub(crate) stamp: Option<Stamp>,
    is_amended: bool,
}

/// Every change of some keys after one version and up to another, by version and then by key.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) after: Version,
    pub(crate) last: Version,
    pub(crate) edits: VecDeque<Edit>,
    /// Takeovers left out the versions between each of these pairs.
    pub(crate) jumps: Vec<(Version, Version)>,
}

/// Which end of the changes to keep, if not all fit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Oldest,
    Newest,
}

impl Edit {
    fn cost(&self) -> u64 {
        EDIT_BYTES + self.key.heap_bytes() + self.new.heap_bytes()
    }
}

impl Changes {
    /// The index of the first edit after `version`.
    pub(crate) fn index_after(&self, version: Version) -> usize {
        self.edits.partition_point(|edit| edit.new.version() <= version)
    }

    /// Drops about half, in whole versions, and says whether it could.
    fn halve(&mut self, kept: End) -> bool {
        let version_at = |index: usize| self.edits.get(index).map(|edit| edit.new.version());
        let (Some(middle), Some(newest)) = (version_at(self.edits.len() / 2), self.edits.back())
        else {
            return false;
        };
        let cut = middle.min(newest.new.version().previous());
        let index = self.index_after(cut);
        match kept {
            _ if index == 0 => return false,
            End::Oldest => (self.last, _) = (cut, self.edits.drain(index..)),
            End::Newest => (self.after, _) = (cut, self.edits.drain(..index)),
        }
        true
    }
}

/// Gathers changes until they take `max_bytes` or number `max_edits`, and at least one version.
struct Gathering<'a> {
    keys: &'a Union,
    kept: End,
    max_bytes: u64,
    max_edits: usize,
    found: Changes,
    bytes: u64,
    /// Of the version that is being read, if that is wanted.
    stamp: Option<Option<Stamp>>,
}

impl Gathering<'_> {
    fn is_full(&self) -> bool {
        self.bytes >= self.max_bytes || self.found.edits.len() >= self.max_edits
    }

    fn drop_oldest_version(&mut self) {
        let Changes { after, edits, .. } = &mut self.found;
        *after = edits[0].new.version();
        let count = edits.iter().take_while(|edit| edit.new.version() == *after).count();
        self.bytes -= edits.drain(..count).map(|edit| edit.cost()).sum::<u64>();
    }
}

impl Visitor for Gathering<'_> {
    fn wants(&self, key: &[u8]) -> bool {
        self.keys.contains(key)
    }

    fn version(&mut self, version: Version, stamp: Option<&Stamp>) -> bool {
        self.stamp = (version > self.found.after).then(|| stamp.cloned());
        self.kept == End::Newest || !self.is_full()
    }

    fn change(&mut self, key: Key, new: Entry, is_amended: bool) {
        let Some(stamp) = self.stamp.clone() else { return };
        let is_older = |edit: &Edit| edit.new.version() < new.version();
        while self.kept == End::Newest
            && self.is_full()
            && self.found.edits.front().is_some_and(is_older)
        {
            self.drop_oldest_version();
        }
        let edit = Edit { key, new, old: None, stamp, is_amended };
        self.bytes += edit.cost();
        self.found.edits.push_back(edit);
    }

    fn jump(&mut self, from: Version, to: Version) {
        self.found.jumps.push((from, to));
    }
}

/// The state of some keys. It forgets them all once they take more than `max_bytes`.
struct Earlier {
    keys: BTreeSet<Key>,
    entries: Entries,
    max_bytes: u64,
}

impl Visitor for Earlier {
    fn wants(&self, key: &[u8]) -> bool {
        self.keys.contains(key)
    }

    fn change(&mut self, key: Key, entry: Entry, is_amended: bool) {
        self.entries.apply(key, entry, is_amended);
        if self.entries.bytes > self.max_bytes {
            self.keys.clear();
        }
    }
}

impl Shared {
    /// The first changes of `keys` after a version, and before those that memory has.
    pub(super) fn changes_after(
        &self,
        keys: &Union,
        after: Version,
        with_old: bool,
    ) -> Result<Changes, Failure> {
        self.past.base_for(after)?;
        let last = self.state.read().history.oldest();
        let start = self.starts(after.next())?.next().expect("the oldest base is one");
        let mut gathering = self.gathering(keys, End::Oldest, after, usize::MAX);
        gathering.found.last = self.skim_log(start, last, &mut gathering)?;
        self.complete(gathering.found, End::Oldest, with_old)
    }

    /// The last changes of `keys` up to the version `last`: about `limit` of them, or fewer if they are far
    /// apart.
    pub(crate) fn changes_up_to(
        &self,
        keys: &Union,
        last: Version,
        limit: usize,
    ) -> Result<Changes, ReadError> {
        self.scan(|| {
            self.past.base_for(last.previous())?;
            let oldest = self.past.oldest().map_or(last, |base| base.ended);
            let mut page = self.gathering(keys, End::Newest, last, limit);
            page.found.last = last;
            for start in self.starts(last)?.take(MAX_PAGE_SEGMENTS) {
                if !self.prepend(&mut page, start, oldest)? {
                    break;
                }
            }
            self.complete(page.found, End::Newest, false)
        })
    }

    /// Adds the changes from `start` on to the front of `page`, and says whether it can take older ones.
    fn prepend(
        &self,
        page: &mut Gathering,
        start: Start,
        oldest: Version,
    ) -> Result<bool, Failure> {
        let after = start.1.max(oldest);
        let mut older =
            self.gathering(page.keys, End::Newest, after, page.max_edits - page.found.edits.len());
        older.max_bytes -= page.bytes;
        self.skim_log(start, page.found.after, &mut older)?;
        older.found.edits.append(&mut page.found.edits);
        (page.found.after, page.found.edits) = (older.found.after, older.found.edits);
        page.bytes += older.bytes;
        Ok(page.found.after == after && after > oldest && !page.is_full())
    }

    fn gathering<'a>(
        &self,
        keys: &'a Union,
        kept: End,
        after: Version,
        max_edits: usize,
    ) -> Gathering<'a> {
        let (found, max_bytes) = (Changes { after, ..Changes::default() }, self.window_bytes());
        Gathering { keys, kept, max_bytes, max_edits, found, bytes: 0, stamp: None }
    }

    /// Fills in the values of amended entries, and if asked the old entries. Where they do not fit, it
    /// drops changes.
    fn complete(
        &self,
        mut changes: Changes,
        kept: End,
        with_old: bool,
    ) -> Result<Changes, Failure> {
        let mut max_bytes = self.window_bytes();
        while !self.try_complete(&mut changes, with_old, max_bytes)? {
            if changes.halve(kept) {
                continue;
            }
            // One version is never split.
            if max_bytes >= self.options.bulk_bytes() {
                return Err(Failure::Gone(changes.last));
            }
            max_bytes = self.options.bulk_bytes();
        }
        Ok(changes)
    }

    fn try_complete(
        &self,
        changes: &mut Changes,
        with_old: bool,
        max_bytes: u64,
    ) -> Result<bool, Failure> {
        let needs_old = |edit: &Edit| edit.is_amended || with_old;
        let keys = changes.edits.iter().filter(|edit| needs_old(edit)).map(|edit| edit.key.clone());
        let mut earlier = Earlier { keys: keys.collect(), entries: Entries::default(), max_bytes };
        let (Some(last_key), Some(first)) = (earlier.keys.last().cloned(), changes.edits.front())
        else {
            return Ok(true);
        };
        self.replay(first.new.version().previous(), &mut earlier, |_, key| {
            key > last_key.as_bytes()
        })?;
        let mut bytes = earlier.entries.bytes;
        for edit in changes.edits.iter_mut().filter(|edit| earlier.keys.contains(&edit.key)) {
            edit.old = earlier.entries.apply(edit.key.clone(), edit.new.clone(), edit.is_amended);
            if edit.is_amended {
                edit.new = earlier
                    .entries
                    .map
                    .get(&edit.key)
                    .ok_or(Failure::Gone(edit.new.version()))?
                    .clone();
                bytes += edit.new.heap_bytes();
            }
            if bytes > max_bytes {
                break;
            }
        }
        Ok(bytes <= max_bytes)
    }
}
