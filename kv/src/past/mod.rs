//! The past on disk, which serves what has left the history in memory.
//!
//! The log has no old values, but an older snapshot and every segment since have them all. Keeping those
//! files costs no write. Such a snapshot is a [`Base`], and a read of the past replays the log from one,
//! for only the keys that it wants.
//!
//! One scan runs at a time, on its caller's thread, and keeps a bounded *window* of what it finds. A few
//! windows are kept for the pages and the watchers that follow. Scans share no lock with the committer.
//! They check that versions follow each other, so they give the right answer or none: a damaged or
//! missing file ends the past there.

mod catch_up;
mod changes;
mod files;
mod keys;
mod times;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use catch_up::Request;
pub(crate) use changes::{Changes, Edit};

use crate::clock::Timestamp;
use crate::disk::{Directory, Name};
use crate::shared::Shared;
use crate::{Error, Options, ReadError, Version};

/// How many windows of each kind are kept.
const WINDOWS: usize = 2;
/// Windows are freed after this many ticks of the housekeeper with no read.
const IDLE_TICKS: u32 = 30;

#[derive(Default)]
pub(crate) struct Past {
    /// Oldest first. Every segment since the first base is on the disk. Recovery starts at the last.
    pub(crate) bases: Mutex<Vec<Base>>,
    scanning: Mutex<()>,
    windows: Mutex<Windows>,
    waiting: Mutex<catch_up::Waiting>,
    /// The last error that a scan met, for the housekeeper to report.
    failure: Mutex<Option<Error>>,
}

/// A place from which the log can be replayed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Base {
    /// Its first segment.
    pub(crate) id: u64,
    /// False only for the empty store before segment 1, which needs no snapshot.
    pub(crate) has_snapshot: bool,
    /// The store's version before that first segment.
    pub(crate) began: Version,
    /// The first version that it can show: the store's version when the snapshot was finished.
    pub(crate) ended: Version,
    /// A time at which the store was at `ended`, once that is known.
    pub(crate) time: Option<Timestamp>,
}

/// Newest first.
#[derive(Default)]
struct Windows {
    of_keys: VecDeque<Arc<keys::Window>>,
    of_changes: VecDeque<Arc<Changes>>,
    idle_ticks: u32,
}

/// Why a scan has no answer.
enum Failure {
    /// The files do not hold that version. This is the next that they do.
    Gone(Version),
    Unreadable(Name, Error),
}

impl Past {
    /// Finds the bases among the files. One that cannot be read is left out.
    pub(crate) fn open(directory: &Directory, options: &Options) -> Self {
        let past = Self::default();
        if options.history_disk_bytes == Some(0) {
            return past;
        }
        let names = Vec::from_iter(directory.retired().into_keys().chain(directory.names()));
        let newest = directory.newest_snapshot().map_or(1, Name::id);
        let first = (1..=newest).rev().take_while(|id| names.contains(&Name::Segment(*id))).last();
        for id in first.unwrap_or(newest)..=newest {
            let base = match names.contains(&Name::Snapshot(id)) {
                true => files::open_snapshot(directory, id).map(|(_, base)| Some(base)),
                false if id == 1 => files::empty_base(directory, newest),
                false => continue,
            };
            match base {
                Ok(base) => past.bases.lock().extend(base),
                Err(error) => *past.failure.lock() = Some(error),
            }
        }
        past
    }

    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.failure.lock().take()
    }

    pub(crate) fn drop_idle_windows(&self) {
        let mut windows = self.windows.lock();
        windows.idle_ticks += 1;
        if windows.idle_ticks > IDLE_TICKS {
            *windows = Windows::default();
        }
    }

    pub(crate) fn oldest(&self) -> Option<Base> {
        self.bases.lock().first().copied()
    }

    /// The newest base that can show `version`.
    fn base_for(&self, version: Version) -> Result<Base, Failure> {
        let base = self.bases.lock().iter().rfind(|base| base.ended <= version).copied();
        base.ok_or(Failure::Gone(Version::default()))
    }
}

fn keep<T>(windows: &mut VecDeque<Arc<T>>, window: &Arc<T>) {
    windows.truncate(WINDOWS - 1);
    windows.push_front(window.clone());
}

impl Shared {
    /// The oldest version that memory or the disk can show.
    pub(crate) fn oldest_version(&self) -> Version {
        let in_memory = self.state.read().history.oldest();
        self.past.oldest().map_or(in_memory, |base| base.ended.min(in_memory))
    }

    /// About how much one window may hold.
    fn window_bytes(&self) -> u64 {
        (self.options.history_bytes / 8).max(self.options.sizes.min_window_bytes)
    }

    /// Runs `scan` when its turn comes. If a file is damaged or missing, this drops the bases that need
    /// the file, and runs `scan` again.
    fn scan<T>(&self, mut scan: impl FnMut() -> Result<T, Failure>) -> Result<T, ReadError> {
        let _turn = self.past.scanning.lock();
        loop {
            let (name, error) = match scan() {
                Ok(found) => return Ok(found),
                Err(Failure::Gone(next)) => {
                    return Err(ReadError::Gone(next.max(self.oldest_version())));
                }
                Err(Failure::Unreadable(name, error)) => (name, error),
            };
            let is_lasting = match &error {
                Error::Io { source, .. } => source.kind() == ErrorKind::NotFound,
                _ => true,
            };
            let needs_it = |base: &Base| match name {
                Name::Snapshot(id) => base.id == id,
                Name::Segment(id) => base.id <= id,
            };
            let mut bases = self.past.bases.lock();
            // If no base needs the file, the housekeeper removed it during the scan, which is no fault.
            if bases.iter().any(needs_it) {
                *self.past.failure.lock() = Some(error);
            }
            bases.retain(|base| !(is_lasting && needs_it(base)));
            drop(bases);
            if !is_lasting {
                return Err(ReadError::Gone(self.state.read().history.oldest()));
            }
        }
    }
}
