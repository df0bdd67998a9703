//! The work that keeps the disk in order: preallocating segments, compacting the log, and removing
//! old files.
//!
//! It comes in short steps, each taken by a [`Worker`] that holds the lock on the files. Usually
//! the housekeeper's thread takes them ahead of need. When it falls behind, or there is none, the
//! committer takes them itself, which is how writers are slowed down. What is due, and what is
//! allowed, is for [`Space`](crate::space::Space) to say.

mod compaction;
mod retention;
mod room;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use room::Room;
pub(crate) use worker::Worker;

use crate::shared::Shared;
use crate::state::Garbage;
use crate::{Error, Version};

/// How often the directory is inspected, and a segment that could not be made is tried again.
const TICK: Duration = Duration::from_secs(1);
const MAX_SNAPSHOT_BACKOFF: Duration = Duration::from_secs(60);

/// Compacts the log and prepares its next segment, off the committer's thread. Without one a
/// store is just as safe, but commits do that work when they must, and then take longer.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// let store = kv::Store::open(&directory, kv::Options::default())?;
/// let housekeeper = store.housekeeper();
/// let thread = std::thread::spawn(move || housekeeper.run(|error| eprintln!("{error}")));
/// store.close()?;
/// thread.join().expect("it ends when the store closes");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Housekeeper {
    shared: Arc<Shared>,
}

impl Housekeeper {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// Does the work as it comes due, and returns when the store is closed. Once a second it also
    /// looks whether the store's files are still there, and how much of the disk is free. A
    /// failure goes to `report`, and the work is tried again.
    pub fn run(&self, mut report: impl FnMut(Error)) {
        let mailbox = &self.shared.mailbox;
        mailbox.thread_running.store(true, Relaxed);
        let start = Instant::now();
        let (mut inspect_at, mut segment_at, mut snapshot_at) = (start + TICK, start, start);
        let (mut backoff, mut version_at_last_tick) = (TICK, None);
        while let Ok(mut worker) = Worker::lock(&self.shared) {
            let now = Instant::now();
            let mut failures = Vec::from_iter(worker.files.unreported.take());
            failures.extend(self.shared.past.take_failure());
            if now >= inspect_at {
                inspect_at = now + TICK;
                failures.extend(worker.inspect().err());
                self.trim_history(&mut version_at_last_tick);
                self.shared.past.drop_idle_windows();
            }
            if now >= segment_at
                && let Err(error) = worker.preallocate()
            {
                segment_at = now + TICK;
                failures.push(error);
            }
            let mut is_busy = false;
            if now >= snapshot_at {
                match worker.advance_snapshot_and_rest() {
                    Ok(true) => is_busy = true,
                    Ok(false) => backoff = TICK,
                    Err(error) => {
                        snapshot_at = now + backoff;
                        backoff = MAX_SNAPSHOT_BACKOFF.min(2 * backoff);
                        failures.push(error);
                    }
                }
            }
            worker.unlock_fair();
            failures.into_iter().filter(|it| !matches!(it, Error::Closed)).for_each(&mut report);
            mailbox.free_now();
            self.shared.date_bases();
            if !is_busy {
                mailbox.wait_for_work(inspect_at.saturating_duration_since(Instant::now()));
            }
        }
        mailbox.thread_running.store(false, Relaxed);
    }

    /// Does one short piece of what is due, and says whether there was any. It is for programs
    /// that have no thread to give to [`Housekeeper::run`].
    pub fn step(&self) -> Result<bool, Error> {
        let mut worker = Worker::lock(&self.shared)?;
        match worker.preallocate() {
            Ok(true) => Ok(true),
            // On a full disk, a snapshot is what makes room for the segment.
            preallocated => Ok(worker.advance_snapshot()? || preallocated?),
        }
    }

    /// Takes a snapshot now, and drops all files before it, and with them every deleted value. Writes
    /// go on meanwhile. Returns the version up to which the log is gone.
    pub fn compact(&self) -> Result<Version, Error> {
        let compacted = Worker::lock(&self.shared)?.compact();
        self.shared.mailbox.wake();
        compacted
    }

    /// Takes a snapshot now, and keeps the history on disk. That makes the next backup small.
    pub fn snapshot(&self) -> Result<(), Error> {
        let taken = Worker::lock(&self.shared)?.snapshot_all();
        self.shared.mailbox.wake();
        taken
    }

    /// What [`Self::run`] does once a second.
    #[cfg(test)]
    pub(crate) fn inspect(&self) -> Result<(), Error> {
        self.shared.date_bases();
        Worker::lock(&self.shared)?.inspect()
    }

    /// A commit stays in the history until the next, for its watchers. If it deleted far more than
    /// the history's budget and no other follows for a whole tick, this frees that memory.
    fn trim_history(&self, version_at_last_tick: &mut Option<Version>) {
        let Shared { options, state, wal, .. } = &*self.shared;
        let (version, excess_bytes) = {
            let state = state.read();
            (state.version, state.history.excess_bytes())
        };
        let is_idle = version_at_last_tick.replace(version) == Some(version);
        if is_idle && excess_bytes > options.sizes.history_excess_bytes {
            let mut garbage = Garbage::default();
            // A batch being decided holds the read lock, and waiting for it would hold up readers.
            let _between_commits = wal.lock();
            state.write().history.evict_up_to(version, &mut garbage);
        }
    }
}

impl fmt::Debug for Housekeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Housekeeper").field(&self.shared.directory.path()).finish()
    }
}
