//! Listing the history, newest first.
//!
//! It is scanned backwards, a bounded stretch for each hold of the lock. Writes only add to its other
//! end, so they disturb nothing. Where it ends, the pages go on from the disk.

use super::watch::describe;
use super::{Event, ReadError, Reader};
use crate::interval::Union;
use crate::{Topic, Version};

/// Which changes to list. Start from [`History::new`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// A key, a prefix or an interval. The other topics have no events.
    pub topic: Topic,
    /// Only versions below this: the [`HistoryPage::next_before`] of the page before.
    pub before: Option<Version>,
    /// The page ends with the version that brings it to this many changes.
    pub limit: usize,
    /// Or with the one that brings its values to this size.
    pub max_value_bytes: usize,
}

impl History {
    /// The last 100 changes of `topic`.
    pub fn new(topic: Topic) -> Self {
        Self { topic, before: None, limit: 100, max_value_bytes: usize::MAX }
    }
}

/// Some versions of the history.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryPage {
    /// The versions, newest first, each with all of its changes that match.
    pub events: Vec<Event>,
    /// Where the next page starts, unless the history holds no more. Only `None` ends it, since a
    /// page may be short or empty.
    pub next_before: Option<Version>,
    /// The history holds the changes after this version.
    pub oldest_version: Version,
}

impl Reader {
    /// One page of the history. It can take as long as [`Reader::get_at`] can, and fails only if
    /// [`History::before`] lies past the next version, or the disk fails.
    pub fn history(&self, query: &History) -> Result<HistoryPage, ReadError> {
        let page = self.recent_history(query)?;
        match page.next_before {
            Some(before) if page.events.is_empty() => {
                self.history_on_disk(query, before.previous())
            }
            _ => Ok(page),
        }
    }

    /// The same from memory alone. Where only the disk has more, the page is empty and not the last.
    pub fn recent_history(&self, query: &History) -> Result<HistoryPage, ReadError> {
        let newest = self.version();
        let before = query.before.unwrap_or(newest.next());
        if before > newest.next() {
            return Err(ReadError::Future(newest));
        }
        let (mut page, before) = self.history_in_memory(query, before);
        let last_on_disk = page.oldest_version.min(before.previous());
        if page.next_before.is_none() && self.shared.oldest_version() < last_on_disk {
            page.next_before = Some(last_on_disk.next());
        }
        page.oldest_version = page.oldest_version.min(self.shared.oldest_version());
        Ok(page)
    }

    fn history_on_disk(&self, query: &History, last: Version) -> Result<HistoryPage, ReadError> {
        let keys = Union::of([query.topic.interval()].into_iter());
        let changes = self.shared.changes_up_to(&keys, last, query.limit.max(1));
        let mut page =
            HistoryPage { oldest_version: self.shared.oldest_version(), ..HistoryPage::default() };
        let changes = match changes {
            Err(_) if page.oldest_version >= last => return Ok(page),
            changes => changes?,
        };
        let (mut after, mut count, mut value_bytes) = (changes.after, 0, 0);
        for edit in changes.edits.iter().rev() {
            let version = edit.new.version();
            if page.events.last().is_none_or(|event| event.version != version) {
                if count > 0 && (count >= query.limit || value_bytes >= query.max_value_bytes) {
                    after = version;
                    break;
                }
                page.events.push(Event::new(version, edit.stamp.as_ref()));
            }
            let event = page.events.last_mut().expect("there is one for this version");
            event.changes.push((edit.key.clone(), describe(&edit.new)));
            (count, value_bytes) = (count + 1, value_bytes + edit.new.value().len());
        }
        page.events.iter_mut().for_each(|event| event.changes.reverse());
        page.next_before = (page.oldest_version < after).then_some(after.next());
        Ok(page)
    }

    /// Also returns the last version that it passed, which may have left memory since.
    fn history_in_memory(&self, query: &History, mut before: Version) -> (HistoryPage, Version) {
        let (mut page, interval) = (HistoryPage::default(), query.topic.interval());
        let (mut count, mut value_bytes) = (0, 0);
        'lock: loop {
            let state = self.shared.state.read();
            page.oldest_version = state.history.oldest();
            for (seen, change) in state.history.before(before).enumerate() {
                if change.version < before && seen >= self.shared.options.sizes.items_per_lock {
                    continue 'lock;
                }
                before = change.version;
                if !interval.contains(change.key.as_bytes()) {
                    continue;
                }
                let last = page.events.last().map(|event| event.version);
                if last != Some(change.version) {
                    if last.is_some()
                        && (count >= query.limit || value_bytes >= query.max_value_bytes)
                    {
                        page.next_before = last;
                        break;
                    }
                    page.events
                        .push(Event::new(change.version, state.history.stamps.of(change.version)));
                }
                let event = page.events.last_mut().expect("there is one for this version");
                event.changes.push((change.key.clone(), describe(&change.new)));
                (count, value_bytes) = (count + 1, value_bytes + change.new.value().len());
            }
            drop(state);
            page.events.iter_mut().for_each(|event| event.changes.reverse());
            return (page, before);
        }
    }
}
