//! The files follow the live data, not the history.

use std::io::Read;

use crate::disk::Disk;
use crate::simulation::*;
use crate::{Error, Health, ReadError, Write};

fn has_draft(trial: &Trial) -> bool {
    trial.disk.names().iter().any(|name| name.starts_with("snapshot") && name.ends_with(".tmp"))
}

/// A store in the middle of a snapshot.
fn begin_a_snapshot(trial: &mut Trial) {
    while !has_draft(trial) {
        let name = trial.rng.u8(..20).to_string();
        trial.write(put(&name, [1; 300])).unwrap();
        trial.store().housekeeper().step().unwrap();
    }
    trial.store().housekeeper().step().unwrap();
    assert!(has_draft(trial));
}

#[test]
fn the_version_outlives_the_records_that_compaction_drops() {
    let mut trial = Trial::start(0);
    trial.commit(&[put("a", "1"), Write::delete(key("a"))]);
    assert_eq!([trial.compact(), trial.compact()], [version(2); 2]);
    trial.restart(Crash::PowerCut);
    assert_eq!(trial.store().recovered().records, 0);
    assert_eq!(trial.write(put("a", "2")).unwrap().version, version(3));
}

#[test]
fn overwrites_and_deletes_leave_the_files_small() {
    let mut trial = Trial::start(0);
    for n in 0..1000 {
        trial.write(put(&(n % 10).to_string(), [1; 500])).unwrap();
        trial.keep_house();
        assert!(trial.disk.machine().used_bytes() < 80 << 10);
    }
    trial.write(put("big", vec![1; 1 << 20])).unwrap();
    trial.keep_house();
    trial.write(Write::delete(key("big"))).unwrap();
    trial.keep_house();
    assert!(trial.disk.machine().used_bytes() < 200 << 10);
    assert_eq!(trial.reader().stats().disk_bytes, trial.disk.machine().used_bytes());
}

#[test]
fn with_nothing_due_there_is_no_io() {
    let mut trial = Trial::start(0);
    trial.commit_random(40);
    trial.keep_house();
    let calls = trial.disk.machine().calls;
    trial.keep_house();
    trial.audit();
    assert_eq!(trial.disk.machine().calls, calls);
}

#[test]
fn kills_during_snapshots_leave_nothing_behind() {
    let mut trial = Trial::start(0);
    for _ in 0..5 {
        begin_a_snapshot(&mut trial);
        trial.restart(Crash::Kill);
        assert!(!has_draft(&trial));
    }
    trial.compact();
    assert_eq!(trial.disk.names().len(), 3, "a snapshot, its segment and the next");
}

#[test]
fn a_snapshot_that_fails_or_is_abandoned_deletes_itself() {
    let mut trial = Trial::start(0);
    begin_a_snapshot(&mut trial);
    trial.plan(Trigger::Sync(Purpose::SnapshotContent), Mishap::Error);
    trial.keep_house();
    assert!(trial.disk.machine().faults == 1 && !has_draft(&trial));

    begin_a_snapshot(&mut trial);
    let (housekeeper, reader) = (trial.store().housekeeper(), trial.reader());
    trial.close();
    assert!(!has_draft(&trial));
    assert!(matches!(housekeeper.step(), Err(Error::Closed)));
    assert!(matches!(reader.backup(), Err(Error::Closed)));
}

#[test]
fn a_segment_lost_during_a_snapshot_is_made_up_for_or_else_writing_ends() {
    for snapshot_fails in [false, true] {
        let mut trial = Trial::start(0);
        begin_a_snapshot(&mut trial);
        let draft = trial.disk.names().into_iter().find(|name| name.ends_with(".tmp")).unwrap();
        let needed = draft.replace("snapshot", "log").replace(".tmp", "");
        for _ in 0..3 {
            trial.write(put("moves the log on", [1; 3000])).unwrap();
        }
        assert!(has_draft(&trial));
        trial.disk.remove(&needed).unwrap();
        let housekeeper = trial.store().housekeeper();
        assert!(matches!(housekeeper.inspect(), Err(Error::Damaged(_))));
        if snapshot_fails {
            trial.plan(Trigger::Sync(Purpose::SnapshotContent), Mishap::Error);
            trial.keep_house();
            assert_eq!(trial.reader().stats().health, Health::Failed);
        } else {
            // Only up to the next snapshot, so that no later one can cover for it.
            let before = trial.reader().stats().snapshots;
            while trial.reader().stats().snapshots == before {
                assert!(housekeeper.step().unwrap());
            }
            trial.restart(Crash::PowerCut);
        }
    }
}

#[test]
fn a_compaction_that_failed_at_any_call_is_completed_by_the_next() {
    for (seed, call) in (0..4).flat_map(|seed| (0..40).map(move |call| (seed, call))) {
        let _note = OnFailure(format!("seed {seed}, call {call}"));
        let mut trial = Trial::start(seed);
        trial.write(put("a", "1")).unwrap();
        trial.plan(Trigger::Call(call), Mishap::Error);
        if let Err(Error::Failed(_)) = trial.store().housekeeper().compact() {
            continue;
        }
        trial.disk.machine().plan = None;
        trial.write(put("a", "2")).unwrap();
        assert_eq!(trial.compact(), version(2));
        assert!(!trial.disk.names().contains(&FIRST_SEGMENT.into()));
    }
}

#[test]
fn the_past_is_exact_or_gone_after_a_restart_from_a_snapshot_taken_under_load() {
    for_each_seed(30, |seed| {
        let mut trial = Trial::start(seed);
        while trial.reader().stats().snapshots == 0 {
            trial.commit_random(3);
            trial.store().housekeeper().step().unwrap();
        }
        trial.commit_random(5);
        trial.restart(Crash::PowerCut);
        let (reader, oldest) = (trial.reader(), trial.reader().stats().oldest_version);
        for (picture, name) in trial.model.pictures.iter().zip(["a", "a/b", "count"].iter().cycle())
        {
            let entry = picture.keys.get(&key(name)).cloned();
            let expected =
                (picture.version >= oldest).then_some(entry).ok_or(ReadError::Gone(oldest));
            assert_eq!(reader.get_at(&key(name), picture.version), expected);
        }
        (0..20).for_each(|_| trial.audit());
    });
}

#[test]
fn a_backup_outlasts_the_compaction_of_its_files() {
    let mut trial = Trial::start(0);
    trial.commit_random(30);
    trial.compact();
    trial.commit_random(30);
    let mut restored = trial.fork(SimulatedDisk::new(0), trial.model.clone());
    let mut backup = trial.reader().backup().unwrap();
    trial.commit_random(30);
    trial.compact();

    let mut bytes = Vec::new();
    backup.read_to_end(&mut bytes).unwrap();
    restored.restore(&bytes, version(0)).unwrap();
    restored.open().unwrap();
}
