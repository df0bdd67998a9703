//! The time and the author of each version, kept once for a run of versions that shares them.
//!
//! A version that changed keys keeps its stamp for as long as the history has those changes. Others,
//! such as appends to a log, must not push changes out, so their stamps are kept only among the
//! newest, which have a small budget of their own.
//!
//! Times are as the clock gave them, so they may go back. A version counts as no later than any version
//! after it, and so a time stands for the newest version that was stamped no later.

use std::collections::VecDeque;

use crate::Version;
use crate::clock::Timestamp;
use crate::format::Stamp;

/// Twice its own size, since a ring's buffer grows by doubling.
const STAMP_BYTES: u64 = 2 * size_of::<Stamp>() as u64;

pub(crate) struct Stamps {
    /// Only the first may be of a version that the history has dropped.
    of_changes: VecDeque<Stamp>,
    /// Of every version since the first of them. Once it has one, it is never empty.
    newest: VecDeque<Stamp>,
    max_newest: usize,
}

/// Which version a time stands for.
pub(crate) enum Resolved {
    /// The one before this, or the present.
    Before(Option<Version>),
    /// Keys were then as the last change before this version, or before the present, left them.
    AtLastChangeBefore(Option<Version>),
}

impl Stamps {
    pub(super) fn new(newest_bytes: u64) -> Self {
        let max_newest = usize::try_from(newest_bytes / STAMP_BYTES).unwrap_or(usize::MAX).max(1);
        Self { of_changes: VecDeque::new(), newest: VecDeque::new(), max_newest }
    }

    /// Each ring's first stamp always stays, and is not counted.
    pub(super) fn bytes(&self) -> u64 {
        let counted = |ring: &VecDeque<Stamp>| ring.len().saturating_sub(1) as u64;
        (counted(&self.of_changes) + counted(&self.newest)) * STAMP_BYTES
    }

    pub(crate) fn last(&self) -> Option<&Stamp> {
        self.newest.back()
    }

    /// Whether it has the stamp of every version that was made from `time` on.
    pub(crate) fn has_all_since(&self, time: Timestamp) -> bool {
        self.newest.front().is_some_and(|first| first.time <= time)
    }

    pub(crate) fn oldest_time(&self) -> Option<Timestamp> {
        self.of_changes.front().or(self.newest.front()).map(|stamp| stamp.time)
    }

    /// That of a change in the history, unless format 1 stored it.
    pub(crate) fn of(&self, version: Version) -> Option<&Stamp> {
        let later = self.of_changes.partition_point(|stamp| stamp.version <= version);
        self.of_changes.get(later.checked_sub(1)?)
    }

    pub(crate) fn resolve(&self, time: Timestamp) -> Resolved {
        let passed = |ring: &VecDeque<Stamp>| ring.iter().rposition(|stamp| stamp.time <= time);
        let version = |ring: &VecDeque<Stamp>, index| ring.get(index).map(|it: &Stamp| it.version);
        match passed(&self.newest) {
            Some(last) => Resolved::Before(version(&self.newest, last + 1)),
            None => {
                let later = passed(&self.of_changes).map_or(0, |last| last + 1);
                Resolved::AtLastChangeBefore(version(&self.of_changes, later))
            }
        }
    }

    pub(super) fn push(&mut self, stamp: Stamp) {
        // The snapshot that is being replayed over may hold a later one.
        let is_news = |last: &Stamp| {
            stamp.version > last.version && (stamp.time, &stamp.author) != (last.time, &last.author)
        };
        if self.last().is_none_or(is_news) {
            let goes_back = self.last().is_some_and(|last| stamp.time < last.time);
            if self.newest.len() == self.max_newest {
                self.newest.pop_front();
            }
            self.newest.push_back(stamp);
            // It bounds the times of the changes before it, even if it has none itself.
            if goes_back {
                self.keep_last();
            }
        }
    }

    /// Keeps the last stamp for as long as the history has its version.
    pub(super) fn keep_last(&mut self) {
        let kept = self.of_changes.back().map(|stamp| stamp.version);
        self.of_changes.extend(self.newest.back().filter(|it| Some(it.version) != kept).cloned());
    }

    /// Drops those that no version from `oldest` on needs.
    pub(super) fn drop_before(&mut self, oldest: Version) {
        while self.of_changes.get(1).is_some_and(|second| second.version <= oldest) {
            self.of_changes.pop_front();
        }
    }
}
