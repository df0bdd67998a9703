//! The commit path, which every write takes.
//!
//! A batch is one frame of the write-ahead log, or several if it is large. A frame takes three steps:
//!
//! 1. **Decide** runs the writes against the state plus an overlay, and gives each its result and
//!    its records. It changes nothing that a reader can see.
//! 2. **Log** writes the records and syncs them.
//! 3. **Apply** puts them into the state, under the write lock, and wakes the watchers.
//!
//! So nothing shows before it is durable, and a failed sync has nothing to undo. A write that finds
//! no room in the log ends its frame; the *committer*, the thread that calls [`Store::commit`],
//! then releases the log and the state, and makes room or refuses the write.

mod marks;
mod sweeping;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use crate::clock::{self, Clock, Now, TimeSource};
use crate::decide::{Batch, Context, Rejection};
use crate::disk::{Directory, Lock, RealDisk};
use crate::housekeeper::{Room, Worker};
use crate::past::Past;
use crate::shared::Shared;
use crate::space::{Effect, Need, Space, share_for_receipts};
use crate::state::{Garbage, PREFETCH_KEYS};
use crate::wal::{Mirror, Wal};
use crate::{
    Committed, Error, Housekeeper, Options, Reader, Summary, Version, Write, WriteError, recovery,
};

/// If more claims end at one instant, the rest are found a few frames later.
const MAX_LAPSES_PER_FRAME: usize = 2048;

type Results = Vec<Result<Committed, WriteError>>;

/// An open store, and the one handle that can change it. See the [crate's example](crate).
pub struct Store {
    shared: Arc<Shared>,
    batch: Batch,
    garbage: Garbage,
    recovered: Summary,
    sync_time: Option<Duration>,
    /// The version before this commit. The commit's changes stay in the history until the next one,
    /// however many they are, so that watchers can get them.
    began_at: Version,
    /// The random number that this opening's marks are made of, if the store has an identity.
    run: u64,
    mirror: Option<Arc<dyn Mirror>>,
    lock: Option<Lock>,
}

/// What one commit has learned about the disk, so that it asks only once.
#[derive(Default)]
struct Shortage {
    /// Deletes may use the *margin*: the end of a segment, which is kept for them on a full disk.
    may_use_margin: bool,
    /// The last need that was refused. One at least as large gets the same error at once.
    refused: Option<(Need, WriteError)>,
}

impl Store {
    /// Opens the store in the directory `path`, which it creates if need be, and keeps other
    /// processes out of it. It cuts a torn tail off the log, and refuses damage.
    ///
    /// The store stays with that directory if it is moved, and stops writing if it is deleted.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let disk = RealDisk::create(path.as_ref())?;
        let lock = Lock::take(&disk)?;
        let mut store = Self::open_in(disk.directory()?, options, clock::system_time())?;
        store.lock = Some(lock);
        Ok(store)
    }

    pub(crate) fn open_in(
        directory: Directory,
        mut options: Options,
        time: TimeSource,
    ) -> Result<Self, Error> {
        let capacity_bytes = directory.used_bytes().saturating_add(directory.free_bytes()?);
        options.receipts_disk_bytes = share_for_receipts(capacity_bytes, options.sizes);

        let (survey, segment) = recovery::recover(&directory, &options)?;
        let recovered = survey.summary();
        let mut state = survey.replay.state;
        let mut space =
            Space::new(options.sizes, survey.tail, state.live_bytes(), survey.snapshot_bytes);
        let wal = Wal::new(
            directory.clone(),
            segment,
            survey.tail,
            survey.start_positions,
            survey.unused_ends,
        );
        space.note_wal(&wal, &directory);
        let run = if state.lineage.last().is_some() { directory.random()? } else { 0 };
        let clock = Clock::new(time);
        let now = clock.now();
        state.leases.start_after(Version::default(), &clock);
        state.receipts.start_at(now);
        if state.keys.has_times_from_after(now.time) {
            state.keys.set_clock_back(now.time);
        }
        let full_bytes = options.max_memory_bytes.max(state.memory_bytes());
        options.max_memory_with_claims = full_bytes.saturating_add(full_bytes / 16);
        let past = Past::open(&directory, &options);
        let shared = Arc::new(Shared {
            options,
            directory,
            clock,
            files: Default::default(),
            retention: Default::default(),
            failure: wal.failure.clone(),
            wal: Mutex::new(wal),
            state: RwLock::new(state),
            hold: Default::default(),
            past,
            subscribers: Default::default(),
            space: Mutex::new(space),
            refusals: Default::default(),
            mailbox: Default::default(),
            counters: Default::default(),
        });
        worker(&shared).measure()?;
        let (batch, garbage, sync_time, began_at, mirror, lock) = Default::default();
        Ok(Self { shared, batch, garbage, recovered, sync_time, began_at, run, mirror, lock })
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
    /// A batch that changes nothing needs no sync. One of over 16 MiB or 16,384 changes takes
    /// several, and so may one that fills a file of the log. If writes outrun compaction, this
    /// waits for it.
    pub fn commit(&mut self, writes: &[Write]) -> Vec<Result<Committed, WriteError>> {
        let shared = self.shared.clone();
        let mut results = Vec::with_capacity(writes.len());
        let mut shortage = Shortage::default();
        sweeping::follow_clock_back(&shared);
        (self.sync_time, self.began_at) = (None, shared.state.read().version);
        while results.len() < writes.len() {
            if shared.space.lock().write_allowance_used() > 1.0 {
                worker(&shared).catch_up();
            }
            let rest = &writes[results.len()..];
            let Some(need) = self.commit_frame(&shared, rest, &shortage, &mut results) else {
                continue;
            };
            match worker(&shared).make_room(need) {
                Ok(room) => shortage.may_use_margin |= room == Room::Margin,
                Err(_) if shared.hold.let_go() => {}
                Err(refusal) => {
                    results.push(Err(refusal.clone()));
                    shortage.refused = Some((need, refusal));
                    if !shared.space.lock().could_never_admit(need) {
                        shared.refusals.lock().disk = shortage.refused.clone();
                    }
                }
            }
        }
        self.defragment(&shared, writes);
        results
    }

    #[cfg(test)]
    pub(crate) fn retired_files(&self) -> Vec<String> {
        self.shared.directory.retired().keys().map(ToString::to_string).collect()
    }

    #[cfg(test)]
    pub(crate) fn receipt_age(&self, id: &[u8; 16]) -> Option<Duration> {
        self.shared.state.read().receipts.age_of(id, self.shared.clock.now())
    }

    /// How long the last [`Store::commit`] waited for the disk, if it did.
    pub fn sync_time(&self) -> Option<Duration> {
        self.sync_time
    }

    /// Marks the log as cleanly closed, and lets other processes in. Dropping the store does the
    /// same, but cannot report a failure. Readers go on seeing the last state.
    pub fn close(self) -> Result<(), Error> {
        self.stop_housekeeping();
        self.shared.wal.lock().stop()
    }

    /// Commits one frame's worth of `writes`, and pushes a result for each that it has dealt with.
    /// If the frame stayed empty because the next write found no room, it returns that one's need.
    fn commit_frame(
        &mut self,
        shared: &Shared,
        writes: &[Write],
        shortage: &Shortage,
        results: &mut Results,
    ) -> Option<Need> {
        let mut wal = shared.wal.lock();
        if let Err(failed) = wal.check() {
            let refusal = WriteError::Unavailable(Arc::new(failed));
            results.extend(writes.iter().map(|_| Err(refusal.clone())));
            return None;
        }
        let frozen = shared.clock.freeze();
        release_lapsed_claims(shared, frozen.now);
        let unmet = self.decide(shared, &wal, frozen.now, writes, shortage, results);
        if self.batch.writes == 0 {
            return unmet;
        }
        if self.log(&mut wal, results) {
            self.apply(shared, &wal, frozen.now);
        }
        drop((frozen, wal));
        self.garbage.free(|bulk| shared.mailbox.free_later(bulk));
        self.batch.clear();
        None
    }

    /// Decides writes until the frame is full, or one finds no room; then it returns its need.
    fn decide(
        &mut self,
        shared: &Shared,
        wal: &Wal,
        now: Now,
        writes: &[Write],
        shortage: &Shortage,
        results: &mut Results,
    ) -> Option<Need> {
        let (state, space) = (shared.state.read(), *shared.space.lock());
        let context =
            Context { state: &state, now, options: &shared.options, format: wal.format() };
        let mut refusals = shared.refusals.lock().clone();
        let has_room = |before: u64, need: Need| {
            let may_use_margin = shortage.may_use_margin && need.effect == Effect::Removal;
            space.admits(need)
                && !wal.should_split(before, need.frame_bytes)
                && (wal.has_room(need.frame_bytes)
                    || (may_use_margin && wal.has_room_using_margin(need.frame_bytes)))
        };
        let mut unmet = None;
        self.batch.clear();
        if let Some(last) = state.lineage.last() {
            let mark = self.mark_after(last, &state, now);
            self.batch.frame.push_bytes(&mark.encode());
        }
        for (index, write) in writes.iter().enumerate() {
            // A write with many ops prefetches for itself.
            if index % PREFETCH_KEYS == 0 && writes.len() > 1 {
                let next = writes[index..].iter().take(PREFETCH_KEYS);
                state.keys.prefetch(next.filter_map(|write| write.ops.first()?.key()));
            }
            let result = match self.batch.decide(write, context, has_room) {
                Ok((committed, effect)) => {
                    refusals.note_accepted(effect);
                    Ok(committed)
                }
                Err(Rejection::Refused(refusal)) => Err(refusal),
                Err(Rejection::NotInThisFrame) => break,
                Err(Rejection::NoMemory { bytes }) => {
                    // A write that even an empty store would refuse does not make the store unhealthy.
                    if bytes <= shared.options.max_memory_bytes {
                        refusals.memory_bytes = bytes;
                    }
                    Err(WriteError::MemoryFull)
                }
                Err(Rejection::NoRoom(need)) => match &shortage.refused {
                    // If only this frame is in its way, it gets another try in the next.
                    Some((refused, refusal))
                        if need.is_at_least(*refused)
                            && (self.batch.writes == 0 || !space.admits(need)) =>
                    {
                        Err(refusal.clone())
                    }
                    _ => {
                        unmet = Some(need);
                        break;
                    }
                },
            };
            results.push(result);
            self.batch.note_result();
            if self.batch.is_full(shared.options.sizes.frame_bytes) {
                break;
            }
        }
        shared.refusals.lock().merge(refusals);
        unmet
    }

    /// Makes the frame durable, and says whether it could. If not, it takes back the results that
    /// depend on it: later writes may have read unsynced ones, so they fail if the sync fails.
    fn log(&mut self, wal: &mut Wal, results: &mut Results) -> bool {
        let version = self.batch.overlay.last_version().unwrap_or(wal.tail.version);
        let error = match wal.append(&mut self.batch.frame, version, self.mirror.as_deref()) {
            Ok(sync_time) => {
                *self.sync_time.get_or_insert_default() += sync_time;
                return true;
            }
            Err(error) => error,
        };
        let in_frame = self.batch.results_in_frame();
        let first = results.len() - in_frame.len();
        for (result, was_logged) in results[first..].iter_mut().zip(in_frame) {
            *result = Err(match &error {
                // A write that added nothing to the frame cannot have been stored.
                WriteError::OutcomeUnknown(cause) if !was_logged => {
                    WriteError::Unavailable(cause.clone())
                }
                _ => error.clone(),
            });
        }
        false
    }

    /// Shows the durable frame to readers, all at once.
    fn apply(&mut self, shared: &Shared, wal: &Wal, now: Now) {
        let records = &mut self.batch.overlay.records;
        let count = records.len();
        let capacity_bytes = shared.space.lock().capacity_bytes;
        let mut state = shared.state.write();
        state.receipts.disk_bytes = share_for_receipts(capacity_bytes, shared.options.sizes);
        let wakers = shared.subscribers.notify(records, &state);
        state.receipts.begin_batch(now, count, &mut self.garbage);
        let before = state.version;
        state.apply(records, self.began_at, &mut self.garbage);
        state.leases.start_after(before, &shared.clock);
        if let Some(frame) = self.batch.frame.marked() {
            state.lineage.note(frame.mark());
            state.jump_to(frame.mark().version);
        }
        assert_eq!(state.version, wal.tail.version, "memory holds what the log does");
        let live = state.live_bytes();
        drop(state);
        wakers.into_iter().for_each(std::task::Waker::wake);

        shared.counters.writes.fetch_add(self.batch.writes, Relaxed);
        shared.counters.syncs.fetch_add(1, Relaxed);
        let mut space = shared.space.lock();
        space.note_batch(self.batch.frame.length(), count as u64, live);
        space.note_wal(wal, &shared.directory);
        let has_work = !space.has_next_segment || space.snapshot_is_due();
        drop(space);
        if has_work || shared.refusals.lock().disk.is_some() {
            shared.mailbox.wake();
        }
    }

    /// Moves some values together if deletes have left memory full of holes. It keeps pace with
    /// the writes, and sweeps drive it when there are none.
    fn defragment(&mut self, shared: &Shared, writes: &[Write]) {
        if !shared.state.read().is_fragmented() {
            return;
        }
        let step_bytes = shared.options.sizes.defragment_step_bytes;
        let stored_bytes: u64 = writes.iter().map(Write::value_bytes).sum();
        for _ in 0..=stored_bytes / step_bytes {
            shared.state.write().defragment(step_bytes, &mut self.garbage);
        }
        self.garbage.free(|bulk| shared.mailbox.free_later(bulk));
        shared.subscribers.notify_sweeper();
    }

    /// Returns once no housekeeper will touch the directory again.
    fn stop_housekeeping(&self) {
        self.shared.mailbox.close();
        self.shared.files.lock().snapshot = None;
    }
}

/// Makes the jobs whose claims have ended by `now` claimable again, and wakes the waiting workers.
fn release_lapsed_claims(shared: &Shared, now: Now) {
    if shared.state.read().keys.next_lapse().is_none_or(|end| now.time < end) {
        return;
    }
    let mut state = shared.state.write();
    let lapsed = std::iter::from_fn(|| state.keys.release_lapsed(now.time));
    let lapsed = Vec::from_iter(lapsed.take(MAX_LAPSES_PER_FRAME));
    let wakers = shared.subscribers.notify_lapsed(&lapsed, state.version);
    drop(state);
    wakers.into_iter().for_each(std::task::Waker::wake);
}

fn worker(shared: &Shared) -> Worker<'_> {
    Worker::lock(shared).expect("only the store closes itself")
}

impl Drop for Store {
    fn drop(&mut self) {
        self.stop_housekeeping();
        // In a panic a frame may be half written, and no closing frame may vouch for it.
        if !std::thread::panicking() {
            let _ = self.shared.wal.lock().stop();
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.shared.directory.path()).finish()
    }
}
