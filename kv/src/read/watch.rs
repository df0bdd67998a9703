//! Following changes in order.
//!
//! A watcher is a position in the history. Each batch marks the watchers that it concerns, so one that
//! has no mark is up to date without looking, and can never fall behind. One that has a mark scans the
//! history from there, a bounded stretch at a time.

use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use super::past::require_in_history;
use super::subscription::block_on;
use super::{ReadError, Reader, Subscription};
use crate::entry::Expiry;
use crate::state::State;
use crate::{Entry, Interval, Key, Topic, Version};

/// What one version did to the watched keys.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The version.
    pub version: Version,
    /// Each key once, in byte order, with its final state.
    pub changes: Vec<(Key, Change)>,
    /// What each of those keys had before, for a watcher [that asks](Watcher::with_previous).
    pub previous: Vec<Option<Entry>>,
    /// When it was made, as the clock gave it. Format 1 did not record that.
    pub time: Option<SystemTime>,
    /// Its [author](crate::Write::by), if it has one.
    pub by: Option<Key>,
}

impl Event {
    pub(super) fn new(state: &State, version: Version, changes: Vec<(Key, Change)>) -> Self {
        let stamp = state.history.stamps.of(version);
        let time = stamp.map(|stamp| stamp.time.system_time());
        let by = stamp.and_then(|stamp| stamp.author.clone());
        Self { version, changes, previous: Vec::new(), time, by }
    }
}

/// What happened to a key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It got this entry.
    Put(Entry),
    /// A write removed it.
    Delete,
    /// A sweep removed it, after its deadline or its lease's.
    Expire,
}

/// A cursor into the history, with no buffer of its own: however slow, it costs no memory.
///
/// ```
/// use kv::{Key, Options, Store, Topic, Write};
///
/// # let directory = tempfile::tempdir()?;
/// let mut store = Store::open(&directory, Options::default())?;
/// let mut watcher = store.reader().watch(Topic::Prefix("app/".into()), None)?;
/// store.commit(&[Write::put(Key::new("other")?, "1"), Write::put(Key::new("app/a")?, "2")]);
///
/// assert_eq!(watcher.next_event()?.unwrap().changes[0].0.as_str(), "app/a");
/// assert_eq!(watcher.next_event()?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Watcher {
    subscription: Subscription,
    interval: Interval,
    with_previous: bool,
    /// Every event up to here has been returned.
    version: Version,
}

impl Reader {
    /// Follows the changes of a key, a prefix or an interval after the version `after`,
    /// or from now on. The other topics have no events.
    pub fn watch(&self, topic: Topic, after: Option<Version>) -> Result<Watcher, ReadError> {
        let state = self.shared.state.read();
        let version = after.unwrap_or(state.version);
        require_in_history(&state, version)?;
        let items_per_lock = self.shared.options.sizes.items_per_lock;
        let interval = topic.interval();
        let is_behind =
            version < state.version && may_have_changed(&state, &interval, version, items_per_lock);
        let subscription = self.subscribe(topic);
        subscription.signal.lock().pending = is_behind.then(|| version.next());
        Ok(Watcher { subscription, interval, with_previous: false, version })
    }
}

impl Watcher {
    /// Makes it fill in [`Event::previous`].
    #[must_use]
    pub fn with_previous(self) -> Self {
        Self { with_previous: true, ..self }
    }

    /// Nothing that matches is outstanding up to this version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The next event, or `None` if the watcher has caught up. It fails, for good, if the
    /// history has dropped a change that it may have had to return.
    pub fn next_event(&mut self) -> Result<Option<Event>, ReadError> {
        loop {
            if let Poll::Ready(event) = self.scan() {
                return event;
            }
        }
    }

    /// [`Watcher::next_event`] for async code. It scans one short stretch of the history; if that
    /// was not enough, it wakes its task and returns [`Poll::Pending`], so that others get a turn.
    pub fn poll_event(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Event>, ReadError>> {
        let event = self.scan();
        if event.is_pending() {
            context.waker().wake_by_ref();
        }
        event
    }

    /// Passes over whole versions, until one matches or the lock has been held for long enough.
    fn scan(&mut self) -> Poll<Result<Option<Event>, ReadError>> {
        let Subscription { reader, signal, .. } = &self.subscription;
        let state = reader.shared.state.read();
        let Some(pending) = signal.lock().pending else {
            self.version = state.version;
            return Poll::Ready(Ok(None));
        };
        self.version = self.version.max(pending.previous());
        require_in_history(&state, self.version)?;

        let (mut changes, mut previous) = (Vec::new(), Vec::new());
        let mut caught_up = true;
        for (seen, change) in state.history.after(self.version).enumerate() {
            if change.version > self.version {
                if !changes.is_empty() || seen >= reader.shared.options.sizes.items_per_lock {
                    caught_up = false;
                    break;
                }
                self.version = change.version;
            }
            if self.interval.contains(change.key.as_bytes()) {
                changes.push((change.key.clone(), describe(&change.new)));
                if self.with_previous {
                    previous.push(change.old.clone().filter(|old| !old.is_tombstone()));
                }
            }
        }
        if caught_up {
            signal.lock().pending = None;
        }
        if !changes.is_empty() {
            Poll::Ready(Ok(Some(Event { previous, ..Event::new(&state, self.version, changes) })))
        } else if caught_up {
            self.version = state.version;
            Poll::Ready(Ok(None))
        } else {
            Poll::Pending
        }
    }

    /// For async code: ready when [`Watcher::next_event`] may have something.
    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.subscription.poll_pending(context)
    }

    /// Blocks until [`Watcher::next_event`] may have something or the time is up, and says which.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        block_on(timeout, |context| self.poll_ready(context))
    }
}

/// Most watchers that resume have missed nothing. If the topic has at most `max_keys` keys, their
/// versions show that at once, where a scan would take the whole history.
fn may_have_changed(state: &State, keys: &Interval, version: Version, max_keys: usize) -> bool {
    let all = state.keys.within(keys).chain(state.history.tombstones(keys.bounds()));
    all.enumerate().any(|(seen, (_, entry))| seen >= max_keys || entry.version() > version)
}

pub(super) fn describe(entry: &Entry) -> Change {
    match entry.expiry() {
        Expiry::Never | Expiry::At(_) => Change::Put(entry.clone()),
        Expiry::Deleted => Change::Delete,
        Expiry::Expired => Change::Expire,
    }
}
