//! A store and its model, kept in step through commits, crashes and restores.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;

use super::audit::{self, Follower};
use super::{Crash, Mishap, Model, SimulatedDisk, Trigger, key, op_failure, workload};
use crate::format::{Mark, MarkedFrame};
use crate::options::Sizes;
use crate::recovery::Replay;
use crate::{
    Committed, Condition, Error, Health, Op, OpFailure, Options, Reader, Store, Version, Write,
    WriteError, offline,
};

const START_MILLIS: u64 = 1_000_000_000_000;

type Answer = Result<Committed, WriteError>;

/// Sizes at which a few writes fill a segment and call for a snapshot of many frames.
pub(crate) fn small_options() -> Options {
    let sizes = Sizes {
        min_segment_bytes: 12 << 10,
        max_segment_bytes: 16 << 10,
        frame_bytes: 1 << 20,
        large_frame_bytes: 8 << 10,
        bound_extra_bytes: 200 << 10,
        snapshot_log_bytes: 4 << 10,
        snapshot_frame_bytes: 100,
        snapshot_sync_bytes: 1 << 10,
        items_per_lock: 2,
        sweep_keys: 3,
        lease_keys: 3,
        history_excess_bytes: 1 << 20,
        min_window_bytes: 600,
        defragment_hole_bytes: 2 << 10,
        defragment_step_bytes: 1 << 10,
    };
    Options { sizes, ..Options::default() }
}

/// Its methods panic as soon as the store departs from the model.
pub(crate) struct Trial {
    pub(crate) rng: Rng,
    pub(crate) disk: SimulatedDisk,
    pub(crate) options: Options,
    pub(crate) model: Model,
    /// Both in milliseconds.
    pub(crate) wall_clock: Arc<AtomicU64>,
    monotonic_clock: Arc<AtomicU64>,
    /// The model if the one frame whose outcome is unknown turns out to be stored.
    if_stored: Option<Model>,
    store: Option<Store>,
    followers: Vec<Follower>,
}

impl Trial {
    /// An empty disk, with no store open yet.
    pub(crate) fn new(seed: u64, options: Options) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (disk, model) = (SimulatedDisk::new(rng.u64(..)), Model::new(&options, START_MILLIS));
        let followers = (0..2).map(|_| Follower::new(&model, &mut rng)).collect();
        let wall_clock = Arc::new(AtomicU64::new(START_MILLIS));
        let (monotonic_clock, if_stored, store) = Default::default();
        Self { rng, disk, options, model, wall_clock, monotonic_clock, if_stored, store, followers }
    }

    /// A new store with [`small_options`].
    pub(crate) fn start(seed: u64) -> Self {
        Self::new(seed, small_options()).opened()
    }

    pub(crate) fn opened(mut self) -> Self {
        self.open().unwrap();
        self
    }

    /// A trial of another disk, which must hold what `model` does. No store is open yet.
    pub(crate) fn fork(&self, disk: SimulatedDisk, model: Model) -> Self {
        let trial = Self::new(self.rng.get_seed(), self.options.clone());
        trial.wall_clock.store(self.wall_clock.load(Relaxed), Relaxed);
        Self { disk, model, ..trial }
    }

    pub(crate) fn store(&mut self) -> &mut Store {
        self.store.as_mut().unwrap()
    }

    pub(crate) fn reader(&self) -> Reader {
        self.store.as_ref().unwrap().reader()
    }

    pub(crate) fn plan(&self, trigger: Trigger, mishap: Mishap) {
        self.disk.machine().plan = Some((trigger, mishap));
    }

    /// Opens the store without comparing it with the model.
    pub(crate) fn open_unchecked(&self) -> Result<Store, Error> {
        let (wall, monotonic) = (self.wall_clock.clone(), self.monotonic_clock.clone());
        let read = |clock: &AtomicU64| Duration::from_millis(clock.load(Relaxed));
        let time = Arc::new(move || (read(&wall), read(&monotonic)));
        Store::open_in(self.disk.directory()?, self.options.clone(), time)
    }

    /// Opens the store. It must hold what was acknowledged and nothing that was refused, and
    /// from now on it is held to what it shows of a frame whose outcome was unknown.
    pub(crate) fn open(&mut self) -> Result<(), Error> {
        let mut store = self.open_unchecked()?;
        let now = self.wall_clock.load(Relaxed);
        let mut ages_fit = self.model.restart_at(now, &store);
        if let Some(mut model) = self.if_stored.take()
            && store.reader().version() == model.present().version
            && model.restart_at(now, &store)
            && remembers_the_same(&mut store, &mut model)
        {
            (self.model, ages_fit) = (model, true);
        }
        assert!(ages_fit, "a receipt has aged faster than time has passed");
        audit::present(&store.reader(), &self.model);
        assert!(remembers_the_same(&mut store, &mut self.model), "the receipts differ");
        assert_same_logs_are_closed(&mut store, &self.model);
        self.store = Some(store);
        if self.options.history_disk_bytes == Some(0) {
            assert_no_leftovers(&self.disk.names());
        }
        Ok(())
    }

    pub(crate) fn crash(&mut self, crash: Crash) {
        self.disk.machine().is_dead = true;
        self.store = None;
        self.followers.iter_mut().for_each(|follower| follower.watcher = None);
        self.disk.machine().crash(crash);
    }

    pub(crate) fn restart(&mut self, crash: Crash) {
        self.crash(crash);
        self.open().unwrap();
    }

    pub(crate) fn close(&mut self) {
        let closed = self.store.take().unwrap().close();
        self.excuse(closed);
    }

    /// Lets an error pass only if the disk gave cause for it.
    pub(crate) fn excuse<T>(&self, result: Result<T, Error>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        assert!(matches!(error, Error::Io { .. } | Error::Failed(_)), "{error}");
        let machine = self.disk.machine();
        let is_full = matches!(WriteError::no_room(error), WriteError::DiskFull);
        assert!(machine.faults > 0 || (is_full && machine.capacity_bytes < u64::MAX), "no cause");
        None
    }

    pub(crate) fn pass_time(&mut self, millis: u64) {
        self.monotonic_clock.fetch_add(millis, Relaxed);
        self.wall_clock.fetch_add(millis, Relaxed);
        self.models().for_each(|model| model.pass_time(millis));
    }

    /// Sets the wall clock either way, while no time passes.
    pub(crate) fn step_clock(&mut self, millis: i64) {
        let now = self.wall_clock.load(Relaxed).saturating_add_signed(millis);
        self.wall_clock.store(now, Relaxed);
        if let Some(store) = &self.store {
            store.reader().clock_steps();
            self.models().for_each(|model| model.step_to(now));
        }
    }

    fn models(&mut self) -> impl Iterator<Item = &mut Model> {
        [&mut self.model].into_iter().chain(&mut self.if_stored)
    }

    /// Each answer must be the model's, or one that the disk gave cause for.
    pub(crate) fn commit(&mut self, writes: &[Write]) -> Vec<Answer> {
        let had_failed = self.if_stored.is_some();
        self.model.follow_clock_back();
        let answers = self.store().commit(writes);
        assert_eq!(answers.len(), writes.len());
        for (write, answer) in writes.iter().zip(&answers) {
            match answer {
                Err(WriteError::DiskFull) => assert!(self.disk.machine().capacity_bytes < u64::MAX),
                Err(WriteError::Unavailable(_)) => assert!(self.disk.machine().faults > 0),
                Err(WriteError::OutcomeUnknown(_)) => {
                    assert!(!had_failed && self.disk.machine().faults > 0);
                    self.if_stored.get_or_insert_with(|| self.model.clone()).apply(write).unwrap();
                }
                _ => {
                    assert!(self.if_stored.is_none(), "{answer:?} came after a failure");
                    let expected = self.model.apply(write);
                    assert!(same(answer, &expected), "{write:?}: {answer:?}, not {expected:?}");
                }
            }
        }
        answers
    }

    pub(crate) fn commit_random(&mut self, length: usize) -> Vec<Answer> {
        let writes = workload::batch(&mut self.rng, &self.model, length);
        self.commit(&writes)
    }

    /// Commits one write alone.
    pub(crate) fn write(&mut self, write: Write) -> Answer {
        self.commit(&[write]).remove(0)
    }

    /// Has the version jump, as it does when the store takes over from another copy of itself.
    pub(crate) fn take_over(&mut self) {
        let identified = self.store().identify();
        if self.excuse(identified).is_none() {
            return;
        }
        let last = self.reader().mark().unwrap();
        let version = Version::new(last.version.get() + 10).unwrap();
        let (run, serial) = (self.rng.u64(..1 << 53), last.serial + 1);
        let jump = Mark { run, serial, version, time_ms: self.model.now, ..last }.encode();
        let adopted = self.store().adopt(&[MarkedFrame::parse(&jump).unwrap()]);
        let mut jumped = self.model.clone();
        jumped.jump_to(version);
        match self.excuse(adopted) {
            Some(()) => self.model = jumped,
            None if self.reader().stats().health == Health::Failed => self.if_stored = Some(jumped),
            None => {}
        }
    }

    /// Renews a lease, and says whether that could be done.
    pub(crate) fn renew(&mut self, id: Version) -> bool {
        let renewed = self.reader().renew_lease(id);
        assert_eq!(renewed, self.model.renew(id));
        renewed.is_some()
    }

    /// Compares the present, a sample of the past, and some events.
    pub(crate) fn audit(&mut self) {
        // Reads of the past would use up the mishap that is planned for a write.
        let (reader, plan) = (self.reader(), self.disk.machine().plan.take());
        audit::present(&reader, &self.model);
        audit::sample(&reader, &self.model, &mut self.rng);
        for follower in &mut self.followers {
            follower.follow(&reader, &self.model, self.rng.usize(..12));
        }
        if self.rng.u8(..8) == 0 {
            self.followers[0] = Follower::new(&self.model, &mut self.rng);
        }
        self.disk.machine().plan = plan;
    }

    /// Verifying a backup must come to the same result as loading it.
    pub(crate) fn load_backup(&self, bytes: &[u8]) -> Result<Replay, Error> {
        let mut replay = Replay::new(&self.options);
        let loaded = replay.load_backup(bytes, "backup".as_ref()).map(|()| replay.summary());
        let verified = crate::verify_backup_stream(bytes, "backup");
        assert_eq!(format!("{verified:?}"), format!("{loaded:?}"));
        loaded.map(|_| replay)
    }

    /// Restores a backup of `self.model` onto this trial's disk.
    pub(crate) fn restore(&mut self, backup: &[u8], least_version: Version) -> Result<(), Error> {
        let replay = self.load_backup(backup).unwrap();
        offline::restore_in(&self.disk.directory()?, replay, least_version, &self.options)?;
        self.model.continue_from(least_version.max(self.model.present().version.next()));
        Ok(())
    }
}

fn same(answer: &Answer, expected: &Answer) -> bool {
    match (answer, expected) {
        (Ok(answer), Ok(expected)) => answer == expected,
        _ => format!("{answer:?}") == format!("{expected:?}"),
    }
}

/// Asks for every receipt, with writes that fail where there is none.
fn remembers_the_same(store: &mut Store, model: &mut Model) -> bool {
    let doomed = Write::default().check(key("never written"), Condition::Exists);
    let probe = |n: u8| doomed.clone().idempotent([n / 2; 16], [n % 2; 16]);
    let probes: Vec<_> = (0..2 * workload::IDS).map(probe).collect();
    store.commit(&probes).iter().zip(&probes).all(|(answer, it)| same(answer, &model.apply(it)))
}

/// No read shows a closed name, so this tries appends that fail either way.
fn assert_same_logs_are_closed(store: &mut Store, model: &Model) {
    for log in workload::LOGS.map(key) {
        let append = Op::Append { log: log.clone(), seqno: u64::MAX, value: Default::default() };
        let failure = op_failure(&store.commit(&[Write::new([append])])[0]);
        let is_closed = failure == Some(OpFailure::LogClosed);
        assert_eq!(is_closed, model.present().closed_logs.contains(&log), "{log}");
    }
}

/// A store that has just opened has at most one snapshot, and only the segments after it.
fn assert_no_leftovers(names: &[String]) {
    let own = || names.iter().filter(|name| !name.contains(".damaged-"));
    let id = |name: &String| name.split_once('-').unwrap().1.parse::<u64>().expect(name);
    let snapshots: Vec<_> = own().filter(|name| name.starts_with("snapshot")).map(id).collect();
    let first = snapshots.first().copied().unwrap_or(1);
    let segments = own().filter(|name| name.starts_with("log")).map(id);
    assert!(snapshots.len() <= 1 && segments.zip(first..).all(|(id, n)| id == n), "{names:?}");
}
