//! Being told that something has changed. A batch wakes only those whose topic it touches.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Reader;
use crate::format::Record;
use crate::state::State;
use crate::{Key, Version};

/// What to be told about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic {
    /// Changes of one key.
    Key(Key),
    /// Changes of the keys that start with this text.
    Prefix(String),
    /// Appends to one log, and truncations of it.
    Log(Key),
    /// A key getting a deadline that is sooner than all others.
    Expiry,
}

/// Notes that its topic has changed, from when it was made until it is dropped. It carries no
/// data: subscribe, then read, then wait, and no change is missed.
pub struct Subscription {
    pub(super) reader: Reader,
    pub(super) topic: Topic,
    pub(super) signal: Arc<Mutex<Signal>>,
    id: u64,
}

#[derive(Default)]
pub(super) struct Signal {
    /// The first version with a change that the subscriber has not dealt with.
    pub(super) pending: Option<Version>,
    waker: Option<Waker>,
}

#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    keys: Groups,
    logs: Groups,
    /// By length, so that a changed key is looked up once for each length in use.
    prefixes: BTreeMap<usize, Groups>,
    expiry: Groups,
    last_id: u64,
    batch: u64,
}

type Groups = HashMap<Box<[u8]>, Group>;

/// The subscribers of one topic.
#[derive(Default)]
struct Group {
    members: HashMap<u64, Arc<Mutex<Signal>>>,
    /// The last batch that told them. Each does so once, however many of its changes match.
    batch: u64,
}

impl Registry {
    fn groups<'a>(&mut self, topic: &'a Topic) -> (&mut Groups, &'a [u8]) {
        match topic {
            Topic::Key(key) => (&mut self.keys, key.as_bytes()),
            Topic::Prefix(text) => (self.prefixes.entry(text.len()).or_default(), text.as_bytes()),
            Topic::Log(name) => (&mut self.logs, name.as_bytes()),
            Topic::Expiry => (&mut self.expiry, b""),
        }
    }
}

impl Subscribers {
    /// Marks the subscribers that `records` concern, and returns their wakers. It runs under the
    /// write lock that applies them, so a subscriber with nothing pending has missed nothing.
    pub(crate) fn notify(&self, records: &[Record], before: &State) -> Vec<Waker> {
        let mut wakers = Vec::new();
        let Registry { keys, logs, prefixes, expiry, batch, .. } = &mut *self.0.lock();
        *batch += 1;
        let mut tell = |groups: &mut Groups, name: &[u8], version| {
            let Some(group) = groups.get_mut(name).filter(|it| it.batch != *batch) else { return };
            group.batch = *batch;
            for signal in group.members.values() {
                let mut signal = signal.lock();
                signal.pending.get_or_insert(version);
                wakers.extend(signal.waker.take());
            }
        };
        let soonest = before.keys.deadlines().next().map(|(deadline, _)| *deadline);
        for record in records {
            let Some(version) = record.version() else { continue };
            match record {
                Record::Key(key, entry) => {
                    let key = key.as_bytes();
                    tell(keys, key, version);
                    for (length, groups) in prefixes.range_mut(..=key.len()) {
                        tell(groups, &key[..*length], version);
                    }
                    if entry.deadline().is_some_and(|it| soonest.is_none_or(|soonest| it < soonest))
                    {
                        tell(expiry, b"", version);
                    }
                }
                Record::Append { log, .. } | Record::Truncate { log, .. } => {
                    tell(logs, log.as_bytes(), version);
                }
                Record::Receipt(_) => {}
            }
        }
        wakers
    }
}

impl Reader {
    /// Starts noting changes of `topic`.
    pub fn subscribe(&self, topic: Topic) -> Subscription {
        let signal = Arc::<Mutex<Signal>>::default();
        let mut registry = self.shared.subscribers.0.lock();
        registry.last_id += 1;
        let id = registry.last_id;
        let (groups, name) = registry.groups(&topic);
        groups.entry(name.into()).or_default().members.insert(id, signal.clone());
        Subscription { reader: self.clone(), topic, signal, id }
    }
}

impl Subscription {
    /// For async code: ready if the topic has changed since this was last ready.
    pub fn poll_changed(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.poll_pending(context).map(|()| self.signal.lock().pending = None)
    }

    /// Blocks until the topic has changed or the time is up, and says whether it has.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        block_on(timeout, |context| self.poll_changed(context))
    }

    pub(super) fn poll_pending(&self, context: &mut Context<'_>) -> Poll<()> {
        let mut signal = self.signal.lock();
        if signal.pending.is_some() {
            return Poll::Ready(());
        }
        signal.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

/// Says whether `poll` became ready in time.
pub(super) fn block_on(timeout: Duration, mut poll: impl FnMut(&mut Context) -> Poll<()>) -> bool {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (start, waker) = (Instant::now(), Waker::from(Arc::new(Unpark(thread::current()))));
    while poll(&mut Context::from_waker(&waker)).is_pending() {
        let Some(left) = timeout.checked_sub(start.elapsed()) else { return false };
        thread::park_timeout(left);
    }
    true
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut registry = self.reader.shared.subscribers.0.lock();
        let (groups, name) = registry.groups(&self.topic);
        if let Some(group) = groups.get_mut(name) {
            group.members.remove(&self.id);
            if group.members.is_empty() {
                groups.remove(name);
            }
        }
        registry.prefixes.retain(|_, groups| !groups.is_empty());
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.topic).finish()
    }
}
