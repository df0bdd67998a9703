//! One seeded life of a store: writes, housekeeping and backups, among every kind of fault.

use std::io::Read;
use std::time::Duration;

use super::workload::{self, pick};
use super::{Crash, Mishap, Model, Purpose, SimulatedDisk, Trial, Trigger, key, small_options};
use crate::{Backup, Error, Health, Version, Write};

const STEPS: usize = 60;
const DAY_AND_AN_HOUR_MILLIS: i64 = 25 * 60 * 60 * 1000;
const YEAR_MILLIS: i64 = 365 * 24 * 60 * 60 * 1000;

struct Run {
    trial: Trial,
    /// A backup that is being read, its bytes so far, and the model when it began.
    backup: Option<(Backup, Vec<u8>, Model)>,
}

/// Panics if the store breaks a promise. The disk ignores the syncs with the purpose `skipped`.
pub(crate) fn random_run(seed: u64, skipped: Option<Purpose>) {
    let rng = &mut fastrand::Rng::with_seed(!seed);
    let mut options = small_options();
    options.max_memory_bytes = pick(rng, &[3000, u64::MAX, u64::MAX]);
    options.history_bytes = pick(rng, &[0, 3000, u64::MAX]);
    options.history_disk_bytes = pick(rng, &[Some(0), Some(40 << 10), None, None]);
    options.history_keep = Duration::from_millis(pick(rng, &[40, u64::MAX / 2]));
    options.sizes.min_segment_bytes = pick(rng, &[12 << 10, 12 << 10, 20 << 10]);
    options.sizes.frame_bytes = pick(rng, &[200, 1 << 20]);
    options.sizes.snapshot_log_bytes = pick(rng, &[500, 4000]);
    options.sizes.snapshot_frame_bytes = pick(rng, &[25, 100, 2000]);
    options.sizes.bound_extra_bytes = pick(rng, &[60 << 10, 1 << 20]);
    options.sizes.items_per_lock = pick(rng, &[1, 3, 256]);

    let mut run = Run { trial: Trial::new(seed, options), backup: None };
    run.trial.disk.machine().skipped = skipped;
    run.trial.disk.machine().hides_free_bytes = rng.bool();
    run.restart();
    (0..STEPS).for_each(|_| run.step());

    // Once the faults end, everything works again.
    run.trial.disk.machine().capacity_bytes = u64::MAX;
    run.trial.restart(Crash::PowerCut);
    run.trial.audit();
    run.trial.write(Write::delete(key("a")).idempotent([0xFF; 16], [0; 16])).unwrap();
    let version = run.trial.store().housekeeper().compact().unwrap();
    assert_eq!(version, run.trial.model.present().version);
    run.trial.restart(Crash::PowerCut);
}

impl Run {
    fn step(&mut self) {
        let trial = &mut self.trial;
        let housekeeper = trial.store().housekeeper();
        match trial.rng.u8(..100) {
            0..36 => {
                let length = pick(&mut trial.rng, &[1, 1, 2, 4, 10]);
                trial.commit_random(length);
                let lease = workload::lease(&mut trial.rng, trial.model.present());
                trial.renew(lease);
            }
            36 => self.damage_an_old_file(),
            37 if trial.reader().stats().health != Health::Failed => trial.take_over(),
            37..56 => {
                trial.excuse(housekeeper.inspect());
                for _ in 0..trial.rng.u8(1..8) {
                    trial.excuse(housekeeper.step());
                }
            }
            56..58 => drop(trial.excuse(housekeeper.compact())),
            58..66 => trial.audit(),
            66..73 => {
                let millis = [-YEAR_MILLIS, -2000, -30, -5, 1, 5, 10, 30, DAY_AND_AN_HOUR_MILLIS];
                let millis = pick(&mut trial.rng, &millis);
                match u64::try_from(millis) {
                    Ok(millis) if trial.rng.u8(..4) > 0 => trial.pass_time(millis),
                    _ => trial.step_clock(millis),
                }
            }
            73..86 => self.plan_mishap(),
            86..88 => {
                let machine = &mut *trial.disk.machine();
                let room = pick(&mut trial.rng, &[0, 1000, 14_000, 1 << 30]);
                machine.capacity_bytes = machine.used_bytes() + room;
            }
            88..95 => self.advance_backup(),
            95..97 => {
                trial.close();
                self.restart();
            }
            _ => self.restart(),
        }
        let has_failed = self.trial.reader().stats().health == Health::Failed;
        if self.trial.disk.machine().is_dead || (has_failed && self.trial.rng.bool()) {
            self.restart();
        }
    }

    /// Alters a file that only the past needs.
    fn damage_an_old_file(&mut self) {
        // A backup that is being read may have one of them open.
        let mut retired = self.trial.store().retired_files();
        retired.retain(|_| self.backup.is_none());
        if let Some(name) = self.trial.rng.choice(retired) {
            self.trial.disk.machine().damage(&name);
        }
    }

    fn plan_mishap(&mut self) {
        use Purpose::*;
        let rng = &mut self.trial.rng;
        let purposes = [Batch, Batch, NextFrame, SegmentName, SnapshotName, ErasedTail];
        let trigger = match rng.u8(..3) {
            0 => Trigger::Sync(pick(rng, &purposes)),
            1 => Trigger::Call(rng.u64(..4)),
            _ => Trigger::Call(rng.u64(..40)),
        };
        let mishap = pick(rng, &[Mishap::Error, Mishap::Death]);
        self.trial.plan(trigger, mishap);
    }

    /// Crashes, and then crashes any number of recoveries, before one succeeds.
    fn restart(&mut self) {
        self.backup = None;
        loop {
            let crash = pick(&mut self.trial.rng, &[Crash::Kill, Crash::PowerCut]);
            self.trial.crash(crash);
            let millis =
                pick(&mut self.trial.rng, &[-YEAR_MILLIS, -20, 0, 0, 0, 0, 20, YEAR_MILLIS]);
            self.trial.step_clock(millis);
            self.trial.disk.machine().evicts_any_time = self.trial.rng.bool();
            if self.trial.rng.bool() {
                self.plan_mishap();
            }
            let opened = self.trial.open();
            // Not even a full disk keeps a store from opening.
            assert!(opened.is_ok() || self.trial.disk.machine().faults > 0, "{opened:?}");
            if self.trial.excuse(opened).is_some() {
                return self.trial.audit();
            }
        }
    }

    fn advance_backup(&mut self) {
        let trial = &mut self.trial;
        let Some((mut backup, mut bytes, model)) = self.backup.take() else {
            let backup = trial.excuse(trial.reader().backup());
            self.backup = backup.map(|backup| (backup, Vec::new(), trial.model.clone()));
            return;
        };
        let limit = pick(&mut trial.rng, &[100, u64::MAX]);
        let read = (&mut backup).take(limit).read_to_end(&mut bytes);
        match trial.excuse(read.map_err(|error| error.downcast::<Error>().unwrap())) {
            Some(100) if limit == 100 => self.backup = Some((backup, bytes, model)),
            Some(_) => {
                assert_eq!(backup.length(), bytes.len() as u64);
                assert_eq!(backup.version(), model.present().version);
                let mut restored = trial.fork(SimulatedDisk::new(trial.rng.clone().u64(..)), model);
                restored.disk.machine().skipped = trial.disk.machine().skipped;
                restored.restore(&bytes, Version::new(trial.rng.u64(..200)).unwrap()).unwrap();
                restored.restart(Crash::PowerCut);
                if trial.rng.bool() {
                    *trial = restored;
                }
            }
            None => {}
        }
    }
}
