//! The way of every write: decide, log, apply.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, mem};

use parking_lot::{Mutex, RwLock};

use crate::clock::{self, Clock, TimeSource};
use crate::decide::{Batch, Context};
use crate::disk::{Directory, Lock, RealDisk};
use crate::format::Record;
use crate::housekeeper::Chores;
use crate::log::{Log, Spares};
use crate::shared::Shared;
use crate::state::Garbage;
use crate::{Committed, Error, Housekeeper, Options, Reader, Summary, Write, WriteError, recovery};

/// An open store, and the one handle that can change it.
pub struct Store {
    shared: Arc<Shared>,
    batch: Batch,
    /// For each answer that leans on the batch's sync, whether its write is in the frame.
    in_frame: Vec<bool>,
    garbage: Garbage,
    recovered: Summary,
    sync_time: Option<Duration>,
    lock: Option<Lock>,
}

impl Store {
    /// Opens the store in the directory `path`, which it creates if need be, and keeps other
    /// processes out of it. It cuts a torn tail off the log, and refuses damage.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let path = path.as_ref();
        RealDisk::make(path)?;
        let lock = Lock::take(path)?;
        let mut store = Self::open_in(RealDisk::directory(path)?, options, clock::system_time())?;
        store.lock = Some(lock);
        Ok(store)
    }

    pub(crate) fn open_in(
        directory: Directory,
        options: Options,
        time: TimeSource,
    ) -> Result<Self, Error> {
        let (survey, segment) = recovery::recover(&directory, &options)?;
        let spares = Arc::new(Spares::new(directory.clone(), options.sizes, segment.id + 1));
        let recovered = survey.summary();
        let shared = Arc::new(Shared {
            options,
            directory,
            clock: Clock::new(time),
            subscribers: Default::default(),
            log: Mutex::new(Log::new(spares.clone(), segment, survey.tail)),
            spares,
            retention: Mutex::new(()),
            chores: Chores::new(survey.log_bytes, survey.snapshot_bytes),
            gauges: Default::default(),
            state: RwLock::new(survey.replay.state),
        });
        let (batch, in_frame, garbage) = Default::default();
        Ok(Self { shared, batch, in_frame, garbage, recovered, sync_time: None, lock: None })
    }

    /// What opening found.
    pub fn recovered(&self) -> &Summary {
        &self.recovered
    }

    /// A handle for reading, from any thread.
    pub fn reader(&self) -> Reader {
        Reader::new(self.shared.clone())
    }

    /// A handle for the work that keeps the disk in order, from any thread.
    pub fn housekeeper(&self) -> Housekeeper {
        Housekeeper::new(self.shared.clone())
    }

    /// Stores `writes` with one sync, and gives each the result that it would have got had they
    /// run one after another. When it returns, what succeeded is durable and every reader sees it.
    ///
    /// A batch that changes nothing needs no sync, and one of over 16 MiB or 16,384 changes takes
    /// several.
    pub fn commit(&mut self, writes: &[Write]) -> Vec<Result<Committed, WriteError>> {
        let mut results = Vec::with_capacity(writes.len());
        self.sync_time = None;
        while results.len() < writes.len() {
            self.commit_frame(&writes[results.len()..], &mut results);
        }
        results
    }

    /// How long the last [`Store::commit`] waited for the disk, if it did.
    pub fn sync_time(&self) -> Option<Duration> {
        self.sync_time
    }

    /// Marks the log as cleanly closed, and lets other processes in. Dropping the store does the
    /// same, but cannot report a failure. Readers go on seeing the last state.
    pub fn close(mut self) -> Result<(), Error> {
        self.shut_down()
    }

    /// Commits as many of `writes` as fill one frame.
    fn commit_frame(&mut self, writes: &[Write], results: &mut Vec<Result<Committed, WriteError>>) {
        let Self { shared, batch, in_frame, garbage, .. } = self;
        let mut log = shared.log.lock();
        if let Some(failure) = log.failure() {
            let refusal = WriteError::Unavailable(Arc::new(Error::Failed(failure.clone())));
            results.extend(writes.iter().map(|_| Err(refusal.clone())));
            return;
        }

        // Decide.
        let stopped = shared.clock.stop();
        let state = shared.state.read();
        let context = Context { state: &state, now: stopped.now, options: &shared.options };
        in_frame.clear();
        log.start_batch();
        batch.clear();
        for write in writes {
            let writes_before = batch.writes;
            results.push(batch.decide(write, context, |length, stores_a_value| {
                let reserved = log.reserve(length, stores_a_value);
                if stores_a_value {
                    shared.gauges.out_of_room.store(reserved.is_err(), Relaxed);
                }
                reserved
            }));
            // From the first write with records on, every answer leans on the sync.
            if batch.writes > 0 {
                in_frame.push(batch.writes > writes_before);
            }
            if batch.is_full(shared.options.sizes.frame_bytes) {
                break;
            }
        }
        let last_version = batch.overlay.records.iter().rev().find_map(Record::version);
        let version = last_version.unwrap_or(state.version);
        drop(state);
        if batch.writes == 0 {
            return;
        }

        // Log.
        match log.append(&mut batch.frame, version) {
            Ok(sync_time) => *self.sync_time.get_or_insert_default() += sync_time,
            Err(error) => {
                shared.gauges.failed.store(log.failure().is_some(), Relaxed);
                let first = results.len() - in_frame.len();
                for (result, in_frame) in results[first..].iter_mut().zip(in_frame) {
                    *result = Err(match &error {
                        WriteError::OutcomeUnknown(cause) if !*in_frame => {
                            WriteError::Unavailable(cause.clone())
                        }
                        _ => error.clone(),
                    });
                }
                return;
            }
        }

        // Apply.
        let mut state = shared.state.write();
        let wakers = shared.subscribers.notify(&batch.overlay.records, &state);
        state.apply(batch.overlay.records.drain(..), garbage);
        let live_bytes = state.snapshot_bytes();
        drop((state, stopped));

        shared.gauges.writes.fetch_add(batch.writes, Relaxed);
        shared.gauges.syncs.fetch_add(1, Relaxed);
        shared.chores.note_batch(shared, batch.frame.length(), live_bytes);
        drop(log);
        wakers.into_iter().for_each(std::task::Waker::wake);
        shared.chores.discard(mem::take(&mut garbage.chunks));
        garbage.clear();
        batch.clear();
    }

    fn shut_down(&mut self) -> Result<(), Error> {
        self.shared.chores.close();
        self.shared.log.lock().stop()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A frame may be half written, and no closing frame may vouch for it.
            self.shared.chores.close();
        } else {
            let _ = self.shut_down();
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.shared.directory.path()).finish()
    }
}
