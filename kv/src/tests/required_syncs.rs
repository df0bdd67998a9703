//! The simulation can fail: it does so whenever the disk ignores the syncs of one purpose.

use std::panic::catch_unwind;

use super::every_crash_point::a_restore_with;
use crate::simulation::*;

type Scenario = fn(u64, Option<Purpose>);

/// The same seed must pass on an honest disk, so that the missing sync is what fails it.
fn assert_required(purpose: Purpose, scenario: Scenario) {
    let fails = |&seed: &u64| catch_unwind(|| scenario(seed, Some(purpose))).is_err();
    let seed = (0..2500).find(fails).unwrap_or_else(|| panic!("nothing needs {purpose:?}"));
    println!("without {purpose:?}, seed {seed} fails");
    scenario(seed, None);
}

fn start(seed: u64, skipped: Option<Purpose>) -> Trial {
    let trial = Trial::new(seed, small_options());
    trial.disk.machine().skipped = skipped;
    trial.opened()
}

/// After a clean shutdown, rot in the last batch must not pass for a tear.
fn rot_after_a_shutdown(seed: u64, skipped: Option<Purpose>) {
    let mut trial = start(seed, skipped);
    trial.write(put("a", "1")).unwrap();
    trial.close();
    trial.crash(Crash::PowerCut);
    trial.refusal(&flipped(&trial.disk.files(), FIRST_SEGMENT, 70, 0));
}

/// The second tear can land the sector that the first frame lacked.
fn two_tears_of_similar_frames(seed: u64, skipped: Option<Purpose>) {
    let mut trial = start(seed, skipped);
    for name in ["a", "b"] {
        trial.plan(Trigger::Sync(Purpose::Batch), Mishap::Death);
        trial.write(put(name, [1; 600])).unwrap_err();
        trial.restart(Crash::PowerCut);
    }
}

#[test]
fn the_random_runs_need_the_syncs_of_frames() {
    assert_required(Purpose::Batch, random_run);
    assert_required(Purpose::NextFrame, random_run);
}

#[test]
fn the_random_runs_need_the_syncs_that_make_a_file() {
    use Purpose::*;
    for purpose in [Parents, SegmentContent, SegmentName, SnapshotContent, SnapshotName] {
        assert_required(purpose, random_run);
    }
}

#[test]
fn the_random_runs_need_recovery_to_sync_what_it_inherits() {
    assert_required(Purpose::RewrittenFrame, random_run);
    assert_required(Purpose::InheritedNames, random_run);
}

#[test]
fn a_stop_frame_must_be_synced() {
    for_each_seed(50, |seed| rot_after_a_shutdown(seed, None));
    assert_required(Purpose::StopFrame, rot_after_a_shutdown);
}

#[test]
fn an_erased_tail_must_be_synced() {
    for_each_seed(500, |seed| two_tears_of_similar_frames(seed, None));
    assert_required(Purpose::ErasedTail, two_tears_of_similar_frames);
}

#[test]
fn a_failed_restore_must_sync_the_removal_of_its_snapshot() {
    assert_required(Purpose::Removal, a_restore_with);
}
