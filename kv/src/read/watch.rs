//! Following changes in order.

use std::task::{Context, Poll};
use std::time::Duration;

use super::past::require_in_history;
use super::subscription::block_on;
use super::{ReadError, Reader, Subscription, Topic};
use crate::entry::Life;
use crate::{Entry, Key, Version};

/// What one version did to the watched keys.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The version.
    pub version: Version,
    /// Each key once, in byte order, with its final state.
    pub changes: Vec<(Key, Change)>,
}

/// What happened to a key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It got this entry.
    Put(Entry),
    /// A write removed it.
    Delete,
    /// A sweep removed it.
    Expire,
}

/// A cursor into the history, with no buffer of its own: however slow, it costs no memory.
#[derive(Debug)]
pub struct Watcher {
    subscription: Subscription,
    /// Every event up to here has been returned.
    version: Version,
}

impl Reader {
    /// Follows the changes of a [`Topic::Key`] or a [`Topic::Prefix`] after the version `after`,
    /// or from now on. The other topics have no events.
    pub fn watch(&self, topic: Topic, after: Option<Version>) -> Result<Watcher, ReadError> {
        let state = self.shared.state.read();
        let version = after.unwrap_or(state.version);
        require_in_history(&state, version)?;
        let subscription = self.subscribe(topic);
        subscription.signal.lock().pending = (version < state.version).then(|| version.next());
        Ok(Watcher { subscription, version })
    }
}

impl Watcher {
    /// Nothing that matches is outstanding up to this version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The next event, or `None` if the watcher has caught up. It fails, for good, if the
    /// history has dropped a change that it may have had to return.
    pub fn next_event(&mut self) -> Result<Option<Event>, ReadError> {
        let Subscription { reader, topic, signal, .. } = &self.subscription;
        loop {
            let state = reader.shared.state.read();
            let Some(pending) = signal.lock().pending else {
                self.version = state.version;
                return Ok(None);
            };
            self.version = self.version.max(pending.previous());
            require_in_history(&state, self.version)?;

            // Whole versions, until one matches or the lock has been held for long enough.
            let mut changes = Vec::new();
            let mut caught_up = true;
            for (seen, change) in state.history.after(self.version).enumerate() {
                if change.new.version() > self.version {
                    if !changes.is_empty() || seen >= reader.shared.options.sizes.items_per_lock {
                        caught_up = false;
                        break;
                    }
                    self.version = change.new.version();
                }
                if matches(topic, &change.key) {
                    changes.push((change.key.clone(), describe(&change.new)));
                }
            }
            if caught_up {
                signal.lock().pending = None;
            }
            if !changes.is_empty() {
                return Ok(Some(Event { version: self.version, changes }));
            }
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

fn matches(topic: &Topic, key: &Key) -> bool {
    match topic {
        Topic::Key(watched) => key == watched,
        Topic::Prefix(prefix) => key.as_bytes().starts_with(prefix.as_bytes()),
        Topic::Log(_) | Topic::Expiry => false,
    }
}

fn describe(entry: &Entry) -> Change {
    match entry.life() {
        Life::Forever | Life::Until(_) => Change::Put(entry.clone()),
        Life::Deleted => Change::Delete,
        Life::Swept => Change::Expire,
    }
}
