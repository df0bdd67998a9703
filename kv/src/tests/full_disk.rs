//! A full disk refuses writes that store something, and nothing else.

use crate::simulation::*;
use crate::{Health, Op, Options, Write, WriteError};

/// A store whose disk has just refused a put. Every put before that has a key of its own.
fn filled(hides_free_bytes: bool) -> Trial {
    let mut options = small_options();
    options.sizes.min_segment_bytes = 32 << 10;
    let mut trial = Trial::new(0, options).opened();
    trial.disk.machine().capacity_bytes = 80 << 10;
    trial.disk.machine().hides_free_bytes = hides_free_bytes;
    let refusal = (0..1000).find_map(|n| trial.write(put(&n.to_string(), [1; 500])).err());
    assert!(matches!(refusal, Some(WriteError::DiskFull)), "{refusal:?}");
    trial
}

#[test]
fn deletes_go_on_in_the_margin_and_writes_resume_without_a_restart() {
    for hides_free_bytes in [false, true] {
        let mut trial = filled(hides_free_bytes);
        assert_eq!(trial.reader().stats().health, Health::DiskFull);
        let answers =
            trial.commit(&[put("x", [1; 600]), Write::delete(key("0")), put("y", [1; 600])]);
        assert!(matches!(
            answers[..],
            [Err(WriteError::DiskFull), Ok(_), Err(WriteError::DiskFull)]
        ));
        for n in 1..60 {
            trial.write(Write::delete(key(&n.to_string()))).unwrap();
        }
        trial.audit();

        trial.disk.machine().capacity_bytes = 1 << 20;
        trial.write(put("x", [1; 600])).unwrap();
        assert_eq!(trial.reader().stats().health, Health::Ok);
        trial.restart(Crash::PowerCut);
    }
}

#[test]
fn deleting_enough_lets_compaction_free_the_disk() {
    let mut trial = filled(false);
    trial.write(Write::new([Op::DeletePrefix(String::new())])).unwrap();
    trial.keep_house();
    trial.write(put("x", [1; 600])).unwrap();
}

#[test]
fn a_compaction_on_a_full_disk_drops_all_of_the_log_or_says_why_not() {
    let mut trial = filled(false);
    let refused = trial.store().housekeeper().compact().unwrap_err();
    assert!(matches!(WriteError::no_room(refused), WriteError::DiskFull));
    trial.write(Write::new([Op::DeletePrefix(String::new())])).unwrap();
    assert_eq!(trial.compact(), trial.reader().version());
}

#[test]
fn a_store_starts_and_closes_on_a_full_disk_whose_margin_is_used_up() {
    let mut trial = filled(false);
    let remembered = |id| Write::delete(key("absent")).idempotent([id; 16], [0; 16]);
    assert!((20..=255).any(|id| trial.write(remembered(id)).is_err()));
    trial.disk.machine().capacity_bytes = 0;
    for _ in 0..3 {
        trial.close();
        trial.restart(Crash::PowerCut);
        assert!(matches!(trial.write(put("x", [1; 600])), Err(WriteError::DiskFull)));
    }
    trial.disk.machine().capacity_bytes = 1 << 20;
    assert_eq!(trial.compact(), trial.reader().version());
    trial.write(put("x", [1; 600])).unwrap();
    trial.restart(Crash::PowerCut);
}

#[test]
fn a_disk_far_smaller_than_the_usual_log_is_compacted_in_time() {
    let mut options = Options::default();
    options.sizes.min_segment_bytes = 32 << 10;
    for (capacity_kib, live_kib) in [(256, 4), (1024, 256), (1536, 512)] {
        let trial = Trial::new(0, options.clone());
        trial.disk.machine().capacity_bytes = capacity_kib << 10;
        let mut store = trial.open_unchecked().unwrap();
        let housekeeper = store.housekeeper();
        for n in 0..2 * capacity_kib {
            let answer = store.commit(&[put(&(n % live_kib).to_string(), [1; 1000])]).remove(0);
            assert!(answer.is_ok(), "{answer:?} at write {n} to {capacity_kib} KiB");
            while housekeeper.step().unwrap() {}
        }
    }
}

#[test]
fn writes_that_outrun_the_housekeeper_leave_room_for_its_snapshot() {
    let mut options = Options::default();
    options.sizes.min_segment_bytes = 32 << 10;
    options.sizes.snapshot_frame_bytes = 16 << 10;
    for writes_per_step in [10, 1000] {
        let trial = Trial::new(0, options.clone());
        trial.disk.machine().capacity_bytes = 1 << 20;
        let mut store = trial.open_unchecked().unwrap();
        let housekeeper = store.housekeeper();
        let mut overwrite =
            |n: u32| store.commit(&[put(&(n % 25).to_string(), [1; 10_000])]).remove(0);
        for _ in 0..3 {
            let refusal = (1..1000).find_map(|n| {
                if n % writes_per_step == 0 {
                    let _ = housekeeper.step();
                }
                overwrite(n).err()
            });
            assert!(matches!(refusal, Some(WriteError::DiskFull)), "{refusal:?}");
            while housekeeper.step().unwrap() {}
            overwrite(0).unwrap();
        }
    }
}
