//! Reading: single keys, lists, logs, leases, the past, and changes as they happen.
//!
//! A reader sees only durable writes, and reads the disk only for the older past. It shares one lock with the
//! committer, so it holds that only for a bounded amount of work. A longer read takes the lock again
//! and again, and stays consistent by undoing whatever was written since it began.

mod history;
mod leases;
mod list;
mod logs;
mod past;
mod range;
mod stats;
mod stretch;
mod subscription;
mod usage;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use history::{History, HistoryPage};
pub use leases::Lease;
pub use list::{List, Page};
pub use logs::{LogInfo, LogPage, Scan};
pub use past::ReadError;
pub use stats::Stats;
pub use subscription::Subscription;
pub use usage::{PrefixUsage, Totals, Usage, UsageWalk};
#[cfg(feature = "archive")]
pub(crate) use watch::describe;
pub use watch::{Change, Event, Watcher};

use crate::decide::{Context, MAX_CLAIM_KEYS, Overlay, Staging, Transaction};
use crate::format::Mark;
use crate::shared::Shared;
use crate::{
    Backup, ClockSteps, Committed, Entry, Error, FORMAT, Key, OpFailure, Version, Write, WriteError,
};

/// A handle for reading a [`Store`](crate::Store). Clones are cheap, and work from any thread.
///
/// ```
/// use kv::{Key, List, Options, Store, Write};
///
/// # let directory = tempfile::tempdir()?;
/// let mut store = Store::open(&directory, Options::default())?;
/// let (reader, colour) = (store.reader(), Key::new("app/colour")?);
/// let first = store.commit(&[Write::put(colour.clone(), "red")]).remove(0)?.version;
/// store.commit(&[Write::put(colour.clone(), "blue")]).remove(0)?;
///
/// assert_eq!(reader.get(&colour).unwrap().value(), b"blue");
/// assert_eq!(reader.get_at(&colour, first)?.unwrap().value(), b"red");
/// assert_eq!(reader.list(&List::new("app/"))?.entries.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
        state.keys.get(key).filter(|entry| entry.is_live(|| self.shared.clock.now().time)).cloned()
    }

    /// Answers a write of only checks and gets, all at one version. Nothing is remembered for
    /// its idempotency id.
    pub fn query(&self, write: &Write) -> Result<Committed, WriteError> {
        if !write.is_read_only() {
            let op = write.ops.iter().position(|op| !op.is_query()).unwrap_or(0);
            return Err(WriteError::OpFailed { op, failure: OpFailure::ReadOnly });
        }
        let Shared { state, clock, options, .. } = &*self.shared;
        let state = state.read();
        let context = Context { state: &state, now: clock.now(), options, format: FORMAT };
        Transaction::new(context, &Overlay::default(), &mut Staging::default()).run(write)
    }

    /// Whether the store has the answer of a write with this [idempotency id](Write::idempotent).
    pub fn remembers(&self, id: &[u8; 16]) -> bool {
        self.shared.state.read().receipts.get(id, self.shared.clock.now()).is_some()
    }

    /// About how many keys a claim of up to `limit` under `prefix` would find, and the length of their
    /// names and values. It says none only if there are none, and then subscribers of the prefix are
    /// told when that changes. Asking is much cheaper than claiming.
    pub fn peek_jobs(&self, prefix: &str, limit: usize) -> (usize, usize) {
        let (state, now) = (self.shared.state.read(), self.shared.clock.running().time);
        let mut keys = state.keys.unclaimed(prefix.as_bytes());
        let size = |key: &Key| {
            let entry = state.keys.get(key).filter(|entry| entry.is_live(|| now))?;
            Some(key.as_bytes().len() + entry.value().len())
        };
        let sizes = keys.by_ref().take(MAX_CLAIM_KEYS).filter_map(size).take(limit.max(1));
        let (jobs, bytes) = sizes.fold((0, 0), |(jobs, bytes), size| (jobs + 1, bytes + size));
        let may_have_more =
            keys.next().is_some() || state.keys.next_lapse().is_some_and(|end| end <= now);
        (jobs.max(may_have_more.into()), bytes)
    }

    /// How long it is until a [`Write::sweep`] has something to do, since a key or a lease has
    /// expired or a claim has lapsed: zero if it has now, and `None` if nothing has a deadline.
    /// [`Topic::Expiry`](crate::Topic::Expiry) tells when this gets shorter.
    pub fn next_expiry(&self) -> Option<Duration> {
        let (state, now) = (self.shared.state.read(), self.shared.clock.running());
        let times = [state.keys.deadlines().next().map(|(time, _)| *time), state.keys.next_lapse()];
        let times = times.into_iter().flatten();
        let waits = times.map(|time| Duration::from_millis(time.0.saturating_sub(now.time.0)));
        // The next commit follows a step back of the wall clock.
        let step = self.shared.clock.is_ahead().then_some(Duration::ZERO);
        waits.chain(state.leases.next_expiry(now)).chain(step).min()
    }

    /// Whether deletes have left memory full of holes. Each commit then moves some values together,
    /// so that the allocator can use the rest again or give it back. A program with nothing else to
    /// commit should commit [`Write::sweep`] while this holds, which
    /// [`Topic::Expiry`](crate::Topic::Expiry) also tells.
    pub fn is_fragmented(&self) -> bool {
        self.shared.state.read().is_fragmented()
    }

    /// The steps of the wall clock that the store has seen, which are worth a line in a log: one
    /// forwards expires keys early. Each call reads the clock, and so may see a new one.
    pub fn clock_steps(&self) -> ClockSteps {
        self.shared.clock.steps()
    }

    /// The mark of the newest frame, if the store has an [identity](crate::Store::identify).
    #[doc(hidden)]
    pub fn mark(&self) -> Option<Mark> {
        self.shared.state.read().lineage.last()
    }

    /// Whether the frame with this [`Mark::run`] and [`Mark::serial`] is in the store's past. It
    /// remembers the last 1,000 runs that wrote anything.
    #[doc(hidden)]
    pub fn has_passed(&self, run: u64, serial: u64) -> bool {
        self.shared.state.read().lineage.has_passed(run, serial)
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
