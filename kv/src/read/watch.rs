//! Following changes in order.
//!
//! A watcher is a position in the history. Each batch marks the watchers that it concerns, so one that
//! has no mark is up to date without looking, and can never fall behind. One that has a mark scans the
//! history from there, a bounded stretch at a time. If memory no longer has its position, it waits for
//! a scan of the [disk](crate::past).

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use super::past::require_in_history;
use super::subscription::block_on;
use super::{ReadError, Reader, Subscription};
use crate::entry::Expiry;
use crate::format::Stamp;
use crate::past::{Changes, Edit, Request};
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
    /// One with no changes yet.
    pub(super) fn new(version: Version, stamp: Option<&Stamp>) -> Self {
        let time = stamp.map(|stamp| stamp.time.system_time());
        let by = stamp.and_then(|stamp| stamp.author.clone());
        Self { version, changes: Vec::new(), previous: Vec::new(), time, by }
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
    /// For the changes that it is reading from the disk.
    request: Option<Arc<Request>>,
    was_on_disk: bool,
}

/// How far one turn of a watcher got.
enum Turn {
    Done(Option<Event>),
    /// It has more to look through.
    Again,
    NeedsDisk,
}

impl Reader {
    /// Follows the changes of a key, a prefix or an interval after the version `after`,
    /// or from now on. The other topics have no events.
    pub fn watch(&self, topic: Topic, after: Option<Version>) -> Result<Watcher, ReadError> {
        let state = self.shared.state.read();
        let version = after.unwrap_or(state.version);
        let oldest = self.shared.past.oldest().map(|base| base.ended);
        let is_on_disk = match require_in_history(&state, version) {
            Err(ReadError::Gone(in_memory)) => match oldest.filter(|oldest| *oldest < in_memory) {
                Some(oldest) if oldest <= version => true,
                oldest => return Err(ReadError::Gone(oldest.unwrap_or(in_memory))),
            },
            checked => checked.map(|()| false)?,
        };
        let items_per_lock = self.shared.options.sizes.items_per_lock;
        let interval = topic.interval();
        let is_behind = is_on_disk
            || (version < state.version
                && may_have_changed(&state, &interval, version, items_per_lock));
        let subscription = self.subscribe(topic);
        subscription.signal.lock().pending = is_behind.then(|| version.next());
        Ok(Watcher {
            subscription,
            interval,
            with_previous: false,
            version,
            request: None,
            was_on_disk: false,
        })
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
            match self.turn(Waker::noop())? {
                Turn::Done(event) => return Ok(event),
                Turn::Again => {}
                Turn::NeedsDisk => self.subscription.reader.shared.serve_watchers(),
            }
        }
    }

    /// [`Watcher::next_event`] for async code. It scans one short stretch of the history; if that
    /// was not enough, it wakes its task and returns [`Poll::Pending`], so that others get a turn.
    /// It leaves the disk to another thread.
    pub fn poll_event(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Event>, ReadError>> {
        match self.turn(context.waker())? {
            Turn::Done(event) => return Poll::Ready(Ok(event)),
            Turn::Again => context.waker().wake_by_ref(),
            Turn::NeedsDisk => self.subscription.reader.shared.serve_watchers_later(),
        }
        Poll::Pending
    }

    fn turn(&mut self, waker: &Waker) -> Result<Turn, ReadError> {
        let Subscription { reader, signal, .. } = &self.subscription;
        let state = reader.shared.state.read();
        let Some(pending) = signal.lock().pending else {
            self.version = state.version;
            return Ok(Turn::Done(None));
        };
        self.version = self.version.max(pending.previous());
        if let Err(error) = require_in_history(&state, self.version) {
            drop(state);
            self.was_on_disk = true;
            return self.turn_on_disk(error, waker);
        }
        let max_keys = reader.shared.options.sizes.items_per_lock;
        if std::mem::take(&mut self.was_on_disk)
            && !may_have_changed(&state, &self.interval, self.version, max_keys)
        {
            (self.version, self.request, signal.lock().pending) = (state.version, None, None);
            return Ok(Turn::Done(None));
        }
        self.request = None;
        let changes = state.history.after(self.version);
        let changes = changes.map(|it| (&it.key, it.old.as_ref(), &it.new));
        let stamp_of = |version| state.history.stamps.of(version);
        let (event, reached) = self.pass(changes, stamp_of);
        self.version = reached.unwrap_or(event.as_ref().map_or(state.version, |it| it.version));
        if reached.is_none() {
            signal.lock().pending = None;
        }
        Ok(if event.is_none() && reached.is_some() { Turn::Again } else { Turn::Done(event) })
    }

    fn turn_on_disk(&mut self, error: ReadError, waker: &Waker) -> Result<Turn, ReadError> {
        let shared = &self.subscription.reader.shared;
        if shared.past.oldest().is_none() {
            return Err(error);
        }
        let new = || Request::new(shared, self.interval.clone(), self.version, self.with_previous);
        let Some(answer) = self.request.get_or_insert_with(new).poll(waker) else {
            return Ok(Turn::NeedsDisk);
        };
        let Some(changes) = answer?.upgrade().filter(|changes| self.version < changes.last) else {
            self.request = None;
            return Ok(Turn::Again);
        };
        let Changes { edits, jumps, last, .. } = &*changes;
        if let Some((_, to)) =
            jumps.iter().find(|(from, to)| *from < self.version && self.version < *to)
        {
            return Err(ReadError::Gone(*to));
        }
        let edits = edits.range(changes.index_after(self.version)..);
        let stamp_of =
            |version| edits.clone().find(|it| it.new.version() == version)?.stamp.as_ref();
        let (event, reached) = self.pass(
            edits.clone().map(|Edit { key, old, new, .. }| (key, old.as_ref(), new)),
            stamp_of,
        );
        self.version = reached.unwrap_or(event.as_ref().map_or(*last, |it| it.version));
        Ok(if event.is_some() { Turn::Done(event) } else { Turn::Again })
    }

    /// Passes over whole versions, until one matches or it has taken long enough. Returns the event, and
    /// the last version that it passed if `changes` has more.
    fn pass<'a>(
        &self,
        changes: impl Iterator<Item = (&'a Key, Option<&'a Entry>, &'a Entry)>,
        stamp_of: impl Fn(Version) -> Option<&'a Stamp>,
    ) -> (Option<Event>, Option<Version>) {
        let max_changes = self.subscription.reader.shared.options.sizes.items_per_lock;
        let (mut event, mut version) = (None::<Event>, self.version);
        for (seen, (key, old, new)) in changes.enumerate() {
            if new.version() > version && (event.is_some() || seen >= max_changes) {
                return (event, Some(version));
            }
            version = new.version();
            if self.interval.contains(key.as_bytes()) {
                let event = event.get_or_insert_with(|| Event::new(version, stamp_of(version)));
                event.changes.push((key.clone(), describe(new)));
                if self.with_previous {
                    event.previous.push(old.filter(|old| !old.is_tombstone()).cloned());
                }
            }
        }
        (event, None)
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

pub(crate) fn describe(entry: &Entry) -> Change {
    match entry.expiry() {
        Expiry::Never | Expiry::At(_) => Change::Put(entry.clone()),
        Expiry::Deleted => Change::Delete,
        Expiry::Expired => Change::Expire,
    }
}
