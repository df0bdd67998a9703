//! Reading. A reader sees only durable writes, never waits for the disk, and holds its lock for
//! a bounded amount of work.

mod list;
mod logs;
mod past;
mod stats;
mod subscription;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use list::{List, Page};
pub use logs::{LogInfo, LogPage, Scan};
pub use past::ReadError;
pub use stats::{Health, Stats};
pub(crate) use subscription::Subscribers;
pub use subscription::{Subscription, Topic};
pub use watch::{Change, Event, Watcher};

use crate::decide::{Context, Overlay, Staging, Transaction};
use crate::shared::Shared;
use crate::{Backup, Committed, Entry, Error, Key, Op, OpFailure, Version, Write, WriteError};

/// A handle for reading a [`Store`](crate::Store). Clones are cheap, and work from any thread.
#[derive(Clone)]
pub struct Reader {
    shared: Arc<Shared>,
}

impl Reader {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// The newest version.
    pub fn version(&self) -> Version {
        self.shared.state.read().version
    }

    /// The key's entry, unless it is absent or has expired.
    pub fn get(&self, key: &Key) -> Option<Entry> {
        let state = self.shared.state.read();
        state.keys.map().get(key).filter(|entry| entry.is_live(|| self.shared.clock.now())).cloned()
    }

    /// Answers a write of only checks and gets, all at one version. Nothing is remembered for
    /// its idempotency id.
    pub fn query(&self, write: &Write) -> Result<Committed, WriteError> {
        if !write.is_read_only() {
            let op = write.ops.iter().position(|op| !matches!(op, Op::Get(_))).unwrap_or(0);
            return Err(WriteError::OpFailed { op, failure: OpFailure::ReadOnly });
        }
        let Shared { state, clock, options, .. } = &*self.shared;
        let state = state.read();
        let context = Context { state: &state, now: clock.now(), options };
        Transaction::new(context, &Overlay::default(), &mut Staging::default()).run(write)
    }

    /// How long it is until a [`Write::sweep`] has something to remove: zero if it has now, and
    /// `None` if no key has a deadline. [`Topic::Expiry`] tells when this gets shorter.
    pub fn next_expiry(&self) -> Option<Duration> {
        let deadline = self.shared.state.read().keys.deadlines().next()?.0;
        Some(Duration::from_millis(deadline.0.saturating_sub(self.shared.clock.running().0)))
    }

    /// Starts a backup of the store as it is now. This one call may wait for a sync.
    pub fn backup(&self) -> Result<Backup, Error> {
        Backup::start(&self.shared)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.shared.directory.path()).finish()
    }
}
