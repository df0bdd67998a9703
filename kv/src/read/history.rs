//! Listing the history, newest first.
//!
//! It is scanned backwards, a bounded stretch for each hold of the lock. Writes only add to its other
//! end, so they disturb nothing.

use super::watch::describe;
use super::{Event, ReadError, Reader};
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
    /// Where the next page starts, unless the history holds no more.
    pub next_before: Option<Version>,
    /// The history holds the changes after this version.
    pub oldest_version: Version,
}

impl Reader {
    /// One page of the history. It can take as long as [`Reader::get_at`] can, and fails only if
    /// [`History::before`] lies past the next version.
    pub fn history(&self, query: &History) -> Result<HistoryPage, ReadError> {
        let newest = self.version();
        let mut before = query.before.unwrap_or(newest.next());
        if before > newest.next() {
            return Err(ReadError::Future(newest));
        }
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
                    page.events.push(Event::new(&state, change.version, Vec::new()));
                }
                let event = page.events.last_mut().expect("there is one for this version");
                event.changes.push((change.key.clone(), describe(&change.new)));
                (count, value_bytes) = (count + 1, value_bytes + change.new.value().len());
            }
            drop(state);
            page.events.iter_mut().for_each(|event| event.changes.reverse());
            return Ok(page);
        }
    }
}
