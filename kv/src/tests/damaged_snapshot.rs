//! A snapshot that is not as it was written is refused, and nothing is deleted.

use crate::simulation::*;
use crate::{Fault, Write};

const SNAPSHOT: &str = "snapshot-0000000002";

/// The files after a crash between a snapshot and the removal of the log that it stands for.
fn snapshot_and_old_log() -> (Trial, Files) {
    let mut trial = Trial::start(0);
    let remembered = Write::delete(key("c")).idempotent([1; 16], [0; 16]);
    trial.commit(&[put("a", "1"), put_for("b", 500), append("l", 0..3), remembered]);
    let mut files = trial.disk.files();
    trial.compact();
    files.extend(trial.disk.files());
    (trial, files)
}

#[test]
fn any_flipped_bit_is_refused() {
    let (trial, files) = snapshot_and_old_log();
    trial.with_files(&files).open().unwrap();
    for bit in 0..8 * files[SNAPSHOT].len() {
        let damage = trial.refusal(&flipped(&files, SNAPSHOT, bit / 8, bit % 8));
        assert!(damage.path.ends_with(SNAPSHOT) && damage.offset as usize <= bit / 8, "{damage}");
    }
}

#[test]
fn any_other_length_is_refused() {
    let (trial, mut files) = snapshot_and_old_log();
    let whole = files[SNAPSHOT].clone();
    for length in (0..whole.len() + 30).filter(|length| *length != whole.len()) {
        let mut bytes = whole.clone();
        bytes.resize(length, 0);
        files.insert(SNAPSHOT.into(), bytes);
        assert!(trial.refusal(&files).path.ends_with(SNAPSHOT));
    }
}

#[test]
fn a_snapshot_or_its_segment_alone_is_refused() {
    let (trial, _) = snapshot_and_old_log();
    for (name, fault) in [(SNAPSHOT, Fault::MissingStart), ("log-0000000002", Fault::Missing)] {
        let mut files = trial.disk.files();
        files.remove(name);
        assert_eq!(trial.refusal(&files).fault, fault);
    }
}

#[test]
fn a_log_that_ends_before_the_copy_did_is_refused() {
    let mut trial = Trial::start(0);
    (0..30).for_each(|n| drop(trial.write(put(&n.to_string(), [1; 100]))));
    while trial.reader().stats().snapshots == 0 {
        trial.write(put("late", "1")).unwrap();
        trial.store().housekeeper().step().unwrap();
    }
    let mut files = trial.disk.files();
    let segment = files.values_mut().next().unwrap();
    let last_batch = frames(segment).pop().unwrap();
    segment[last_batch].fill(0);
    assert_eq!(trial.refusal(&files).fault, Fault::LogEndsEarly(trial.reader().version()));
}
