//! From the frozen directories of older formats to today's, among crashes and on a full disk.

use std::fs;

use super::every_crash_point::at_every_call;
use crate::format::{FrameKind, decode_records};
use crate::simulation::*;
use crate::write::Idempotency;
use crate::{FORMAT, List, Op, Options, Store, Topic, Write, WriteError};

fn frozen_files(format: u32) -> Files {
    let directory = format!("{}/tests/fixtures/format-{format}/data", env!("CARGO_MANIFEST_DIR"));
    let read = |file: fs::DirEntry| {
        (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())
    };
    fs::read_dir(directory).unwrap().map(Result::unwrap).map(read).collect()
}

/// The fixture on a simulated disk, with a model of it. No store is open yet.
fn format_1(seed: u64) -> Trial {
    let files = frozen_files(1);
    let mut trial = Trial::new(seed, small_options()).with_files(&files);
    let mut store = trial.open_unchecked().unwrap();
    let receipts = [1, 2].map(|n| Idempotency { id: [n; 16], request: [11 * n; 16] }).map(|it| {
        (it, store.commit(&[Write::default().idempotent(it.id, it.request)]).remove(0).unwrap())
    });
    trial.model.copy(&store.reader(), &receipts);
    trial.with_files(&files)
}

fn formats(trial: &Trial) -> Vec<u8> {
    let files = trial.disk.files().into_iter().filter(|(name, _)| !name.ends_with(".tmp"));
    files.map(|(_, bytes)| bytes[8]).collect()
}

/// The first release takes a kind of record that it does not know for damage.
fn assert_old_segments_have_only_old_records(trial: &Trial, before: &Files) {
    for (name, bytes) in trial.disk.files() {
        let Some(old) = before.get(&name).filter(|old| old[..40] == bytes[..40]) else { continue };
        for frame in frames(&bytes).into_iter().skip(frames(old).len()) {
            let (payload, mut records) = (&bytes[frame.start + 24..frame.end], Vec::new());
            if bytes[frame.start + 8] == FrameKind::Batch as u8 {
                decode_records(payload, &mut records).unwrap();
                assert!(records.iter().all(|record| record.is_removal_in(1)), "{records:?}");
            }
        }
    }
}

#[test]
fn a_crash_at_any_file_operation_loses_nothing() {
    for_each_seed(4, |seed| {
        let source = format_1(seed);
        let before = source.disk.files();
        let work = |trial: &mut Trial| {
            trial.open()?;
            trial.commit_random(4);
            let compacted = trial.store().housekeeper().compact();
            trial.commit_random(2);
            compacted.map(|_| assert!(formats(trial).iter().all(|format| *format == FORMAT as u8)))
        };
        at_every_call(
            || source.with_files(&before),
            work,
            |trial, _, _| {
                trial.open().unwrap();
                assert_old_segments_have_only_old_records(trial, &before);
                trial.write(put("afterwards", "1")).unwrap();
                trial.restart(Crash::PowerCut);
            },
        );
    });
}

#[test]
fn a_crash_at_any_file_operation_loses_nothing_of_format_2() {
    let source = Trial::new(0, Options { history_disk_bytes: None, ..small_options() });
    let set_up = || source.with_files(&frozen_files(2));
    let contents = |store: &mut Store| {
        let reader = store.reader();
        let keys = ["early", "late"].map(|half| reader.list(&List::new(half)).unwrap().entries);
        let retries = [1, 2].map(|n| Write::default().idempotent([n; 16], [11 * n; 16]));
        let answers = Vec::from_iter(store.commit(&retries).into_iter().map(Result::unwrap));
        (keys, reader.list_leases(version(0), 10), reader.list_logs("", "", 10), answers)
    };
    let expected = contents(&mut set_up().open_unchecked().unwrap());
    let work = |trial: &mut Trial| {
        let Ok(mut store) = trial.open_unchecked() else { return false };
        let is_stored = store.commit(&[put("new", "1")])[0].is_ok();
        let _ = store.housekeeper().compact();
        is_stored
    };
    at_every_call(set_up, work, |trial, _, is_stored| {
        let mut store = trial.open_unchecked().unwrap();
        assert_eq!(contents(&mut store), expected);
        let new = store.reader().get(&key("new"));
        assert!(new.is_some() || !is_stored);
        assert!(new.is_none() || formats(trial).contains(&(FORMAT as u8)));
    });
}

#[test]
fn a_backup_of_both_formats_restores() {
    let mut trial = format_1(0).opened();
    trial.commit_random(20);
    assert_eq!(
        formats(&trial).first().zip(formats(&trial).iter().max()),
        Some((&1, &(FORMAT as u8)))
    );
    let mut restored = trial.fork(SimulatedDisk::new(0), trial.model.clone());
    restored.restore(&trial.backup(), version(1000)).unwrap();
    restored.open().unwrap();
}

#[test]
fn a_disk_with_no_room_takes_deletes_in_the_old_format() {
    // As after a kill: in so small a segment, the frame of a clean shutdown takes all that is left.
    let source = format_1(0);
    let mut before = source.disk.files();
    let is_written = |(name, bytes): &(&String, &mut Vec<u8>)| {
        name.starts_with("log") && !frames(bytes).is_empty()
    };
    let (_, last) = before.iter_mut().rfind(is_written).unwrap();
    let stop = frames(last).pop().unwrap();
    last[stop].fill(0);
    let mut trial = source.with_files(&before);
    trial.disk.machine().capacity_bytes = 1;
    trial.open().unwrap();
    let mut watcher = trial.reader().watch(Topic::Prefix(String::new()), None).unwrap();
    for refused in [put("new", "1"), Write::new([Op::DeleteLog { log: key("late"), forget: true }])]
    {
        assert!(matches!(trial.write(refused), Err(WriteError::DiskFull)));
    }
    trial.write(Write::delete(key("plain")).idempotent([7; 16], [0; 16]).by(key("ada"))).unwrap();
    trial.write(truncate("events", 4)).unwrap();
    assert_eq!(watcher.next_event().unwrap().map(|it| (it.time, it.by)), Some((None, None)));
    assert!(formats(&trial).iter().all(|format| *format == 1));
    assert_old_segments_have_only_old_records(&trial, &before);
    trial.restart(Crash::PowerCut);

    trial.disk.machine().capacity_bytes = u64::MAX;
    trial.write(put("new", "1")).unwrap();
    assert!(formats(&trial).contains(&(FORMAT as u8)));
    trial.restart(Crash::PowerCut);
}
