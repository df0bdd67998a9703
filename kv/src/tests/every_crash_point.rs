//! Each file operation in turn fails, or is the last before a kill or a power cut.

use crate::simulation::*;
use crate::{Error, Repair, Write};

/// Runs `work` on a trial from `set_up` with a mishap at its first call, then at its second, and
/// so on until it is left in peace. After each, it crashes and hands the trial to `verify`.
pub(super) fn at_every_call<T>(
    set_up: impl Fn() -> Trial,
    work: impl Fn(&mut Trial) -> T,
    verify: impl Fn(&mut Trial, Mishap, T),
) {
    use {Crash::*, Mishap::*};
    for (mishap, crash) in [(Death, PowerCut), (Death, Kill), (Error, PowerCut), (Error, Kill)] {
        for call in 0.. {
            let _note = OnFailure(format!("{mishap:?} at call {call}, then {crash:?}"));
            let mut trial = set_up();
            trial.plan(Trigger::Call(call), mishap);
            let outcome = work(&mut trial);
            let was_struck = trial.disk.machine().plan.is_none();
            trial.crash(crash);
            verify(&mut trial, mishap, outcome);
            if !was_struck {
                assert!(call > 5, "the work was not done");
                break;
            }
        }
    }
}

fn assert_it_works(trial: &mut Trial) {
    trial.open().unwrap();
    trial.audit();
    trial.write(put("afterwards", "1")).unwrap();
    trial.restart(Crash::PowerCut);
}

/// A store with keys, deadlines, logs and receipts, in a snapshot and in the log after it.
fn used_store(seed: u64) -> Trial {
    let mut trial = Trial::start(seed);
    trial.commit_random(25);
    trial.compact();
    for name in ["x", "y", "z"] {
        trial.commit_random(5);
        trial.write(put(name, name)).unwrap();
    }
    trial
}

#[test]
fn the_first_start() {
    for_each_seed(20, |seed| {
        at_every_call(
            || Trial::new(seed, small_options()),
            |trial| trial.open().map(|()| trial.write(put("a", "1"))),
            |trial, _, _| assert_it_works(trial),
        );
    });
}

#[test]
fn a_recovery_and_a_clean_shutdown() {
    for_each_seed(6, |seed| {
        let set_up = || {
            let mut trial = used_store(seed);
            trial.plan(Trigger::Sync(Purpose::Batch), Mishap::Error);
            trial.write(put("unknown", [1; 2000])).unwrap_err();
            trial.crash(Crash::Kill);
            trial
        };
        let work = |trial: &mut Trial| trial.open().map(|()| trial.close());
        at_every_call(set_up, work, |trial, _, _| assert_it_works(trial));
    });
}

#[test]
fn a_snapshot_and_its_compaction_while_writes_go_on() {
    for_each_seed(2, |seed| {
        let work = |trial: &mut Trial| {
            let housekeeper = trial.store().housekeeper();
            trial.commit(&[put("big", [1; 9000]), Write::delete(key("big"))]);
            while trial.reader().stats().snapshots < 2 && trial.disk.machine().faults == 0 {
                trial.excuse(housekeeper.step());
                trial.commit_random(2);
            }
            // After a mere error, the process lives on.
            trial.commit_random(2);
            trial.keep_house();
        };
        at_every_call(|| used_store(seed), work, |trial, _, ()| assert_it_works(trial));
    });
}

pub(super) fn a_restore_with(seed: u64, skipped: Option<Purpose>) {
    let source = used_store(seed);
    let backup = source.backup();
    let set_up = || {
        let trial = source.fork(SimulatedDisk::new(seed), source.model.clone());
        trial.disk.machine().skipped = skipped;
        trial
    };
    let work = |trial: &mut Trial| trial.restore(&backup, version(1000));
    at_every_call(set_up, work, |trial, mishap, outcome| {
        if outcome.is_err() {
            // It took effect whole, or not at all. After an error that it reported, not at all.
            match trial.restore(&backup, version(1000)) {
                Err(Error::NotEmpty(_)) if mishap == Mishap::Death => {}
                again => again.unwrap(),
            }
            trial.model.continue_from(version(1000));
        }
        assert_it_works(trial);
    });
}

#[test]
fn a_restore() {
    for_each_seed(10, |seed| a_restore_with(seed, None));
}

#[test]
fn a_repair() {
    for_each_seed(4, |seed| {
        let mut source = used_store(seed);
        let kept = source.model.clone();
        source.write(put("lost", "1")).unwrap();
        source.close();
        let (name, bytes) = source
            .disk
            .files()
            .into_iter()
            .rfind(|it| frames(&it.1).len() > 1 && it.0.starts_with("log"))
            .unwrap();
        let last_batch = frames(&bytes).into_iter().nth_back(1).unwrap();
        let damaged = flipped(&source.disk.files(), &name, last_batch.end - 1, 0);

        let repair = |trial: &mut Trial| {
            let plan = Repair::plan_in(trial.disk.directory()?, trial.options.clone())?;
            plan.map(|plan| plan.apply_from(version(1000))).transpose()
        };
        let set_up = || source.fork(SimulatedDisk::holding(seed, &damaged), kept.clone());
        at_every_call(set_up, repair, |trial, _, outcome| {
            let again = repair(trial).unwrap();
            assert!(outcome.is_err() || again.is_none());
            trial.model.continue_from(version(1000));
            assert_it_works(trial);
            let files = trial.disk.files();
            for (name, bytes) in &damaged {
                assert!(files[&format!("{name}.damaged-1000")] == *bytes, "{name}");
            }
        });
    });
}
