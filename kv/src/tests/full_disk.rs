//! A disk that others have filled refuses writes that store something, and nothing else. For a
//! disk that the store fills by itself, see `disk_space`.

use crate::simulation::*;
use crate::{Health, Op, Write, WriteError};

/// A store whose disk has no free byte, and has just refused a put. Every put before that has a
/// key of its own.
fn filled(hides_free_bytes: bool) -> Trial {
    let mut options = small_options();
    options.sizes.min_segment_bytes = 32 << 10;
    options.sizes.max_segment_bytes = 32 << 10;
    let mut trial = Trial::new(0, options).opened();
    let mut puts = (0..1000).map(|n| put(&n.to_string(), [1; 500]));
    puts.by_ref().take(60).for_each(|put| drop(trial.write(put).unwrap()));
    let used_bytes = trial.disk.machine().used_bytes();
    trial.disk.machine().capacity_bytes = used_bytes;
    trial.disk.machine().hides_free_bytes = hides_free_bytes;
    let refusal = puts.find_map(|put| trial.write(put).err());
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
fn a_compaction_on_a_full_disk_drops_all_of_the_log_or_says_why_not() {
    let mut trial = filled(false);
    assert!(trial.store().housekeeper().compact().unwrap_err().is_disk_full());
    trial.write(Write::new([Op::DeletePrefix(String::new())])).unwrap();
    assert_eq!(trial.compact(), trial.reader().version());
}

#[test]
fn a_large_store_on_a_disk_with_no_free_byte_can_be_emptied_one_key_at_a_time() {
    let mut options = small_options();
    options.sizes.min_segment_bytes = 32 << 10;
    options.sizes.snapshot_log_bytes = u64::MAX;
    let mut trial = Trial::new(0, options).opened();
    let names = Vec::from_iter((0..500).map(|n| n.to_string()));
    names.iter().for_each(|name| drop(trial.write(put(name, [1; 1000])).unwrap()));
    trial.restart(Crash::PowerCut);
    let used_bytes = trial.disk.machine().used_bytes();
    trial.disk.machine().capacity_bytes = used_bytes;

    for (id, name) in (100_u128..).zip(&names) {
        trial.write(Write::delete(key(name)).idempotent(id.to_le_bytes(), [0; 16])).unwrap();
    }
    trial.keep_house();
    trial.write(put("x", [1; 600])).unwrap();
    trial.restart(Crash::PowerCut);
}

#[test]
fn health_recovers_without_a_write_once_there_is_room() {
    for hides_free_bytes in [false, true] {
        let mut trial = filled(hides_free_bytes);
        trial.keep_house();
        assert_eq!(trial.reader().stats().health, Health::DiskFull);
        trial.disk.machine().capacity_bytes = 1 << 20;
        trial.keep_house();
        assert_eq!(trial.reader().stats().health, Health::Ok);
    }
}

#[test]
fn a_segment_that_cannot_be_made_for_another_reason_is_not_a_full_disk() {
    let mut trial = Trial::start(0);
    trial.plan(Trigger::Sync(Purpose::SegmentContent), Mishap::Error);
    assert!(matches!(trial.write(put("a", [1; 9000])), Err(WriteError::Unavailable(_))));
    trial.write(put("fits", "1")).unwrap();
    let stats = trial.reader().stats();
    assert_eq!(stats.health, Health::Unavailable);
    assert!(stats.cause.unwrap().contains("a simulated fault"));
    trial.keep_house();
    assert_eq!(trial.reader().stats().health, Health::Ok);
}

#[test]
fn a_store_starts_and_closes_on_a_full_disk_whose_margin_is_used_up() {
    let mut trial = filled(false);
    let remembered = |id| Write::delete(key("absent")).idempotent([id; 16], [0; 16]);
    trial.disk.machine().capacity_bytes = 0;
    assert!((20..=255).any(|id| trial.write(remembered(id)).is_err()));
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
