//! A log's numbers are one unbroken interval, and none is won twice.

use crate::simulation::*;
use crate::{LogInfo, Op, OpFailure, OpResult, Options, Scan, Write, WriteError};

/// What can come between two writes.
const BETWEEN: [fn(&mut Trial); 4] = [
    |_| {},
    |trial| trial.restart(Crash::PowerCut),
    |trial| assert!(trial.compact() == trial.reader().version()),
    |trial| {
        trial.compact();
        trial.restart(Crash::PowerCut);
    },
];

/// However they are batched, all writes but the last succeed, and that one is told `head`.
fn assert_the_last_loses(writes: &[Write], head: u64) {
    for between in BETWEEN {
        for batch_length in 1..=writes.len() {
            let mut trial = Trial::start(0);
            let mut answers = Vec::new();
            for batch in writes.chunks(batch_length) {
                answers.extend(trial.commit(batch));
                between(&mut trial);
            }
            assert_eq!(op_failure(&answers.pop().unwrap()), Some(OpFailure::NotNext(Some(head))));
            assert!(answers.iter().all(Result::is_ok));
            let page = trial.reader().scan_log(&key("l"), &Scan::new(0)).unwrap();
            assert_eq!((page.first, page.entries.len()), (head, 1));
        }
    }
}

#[test]
fn a_writer_that_read_an_old_head_cannot_win_a_truncated_number() {
    let others = [append("l", 0..5), append("l", 5..6), append("l", 6..8), truncate("l", 7)];
    assert_the_last_loses(&[&others[..], &[append("l", 5..6)]].concat(), 7);
}

#[test]
fn a_writer_that_saw_an_empty_log_cannot_win_a_truncated_zero() {
    let writes = [append("l", 0..1), append("l", 1..4), truncate("l", 3), append("l", 0..1)];
    assert_the_last_loses(&writes, 3);
}

#[test]
fn a_long_log_can_be_truncated_anywhere_in_a_chunk() {
    let mut trial = Trial::start(0);
    trial.write(append("l", 0..5200)).unwrap();
    let mut first = 0;
    for below in [1, 1023, 1024, 1025, 3072, 3100, 5199] {
        let answer = trial.write(truncate("l", below)).unwrap();
        assert_eq!(answer.results, [OpResult::Deleted(below - first)]);
        first = below;
        trial.audit();
        BETWEEN[below as usize % 4](&mut trial);
    }
    // This cuts through entries that are durable, in the batch, and in the write itself.
    let both = Write::new([append("l", 7000..8300).ops, truncate("l", 8200).ops].concat());
    assert!(trial.commit(&[append("l", 5200..7000), both]).iter().all(Result::is_ok));
    trial.audit();
}

#[test]
fn a_long_log_can_grow_and_be_truncated_while_a_snapshot_copies_it() {
    for_each_seed(8, |seed| {
        let mut options = small_options();
        options.sizes.items_per_lock = 200;
        let mut trial = Trial::new(seed, options).opened();
        let (mut first, mut next) = (0, 4000);
        trial.write(append("l", first..next)).unwrap();
        let housekeeper = trial.store().housekeeper();
        while trial.reader().stats().snapshots == 0 {
            housekeeper.step().unwrap();
            let (grown, cut) =
                (trial.rng.u64(..200), trial.rng.u64(..[100, 900][seed as usize % 2]));
            first = (first + cut).min(next + grown - 1);
            trial.commit(&[append("l", next..next + grown), truncate("l", first)]);
            next += grown;
        }
        let backup = trial.backup();
        trial.restart(Crash::PowerCut);
        trial.audit();
        let mut restored = trial.fork(SimulatedDisk::new(seed), trial.model.clone());
        restored.restore(&backup, version(0)).unwrap();
        restored.open().unwrap();
    });
}

#[test]
fn logs_are_listed_by_prefix_and_in_pages() {
    let mut trial = Trial::start(0);
    trial.commit(&["a", "b", "b/1", "b/2", "c"].map(|name| append(name, 0..3)));
    trial.write(truncate("b/1", 2)).unwrap();
    let info = |name, first| LogInfo { name: key(name), first, head: 2 };
    let reader = trial.reader();
    assert_eq!(reader.list_logs("b", "", 2), (vec![info("b", 0), info("b/1", 2)], true));
    assert_eq!(reader.list_logs("b", "b/1", 2), (vec![info("b/2", 0)], false));
    assert_eq!(reader.list_logs("b", "b/2", 2), (vec![], false));
}

#[test]
fn a_log_that_is_deleted_and_begun_again_in_one_batch_frees_its_memory_once() {
    let options = Options { max_memory_bytes: 3500, ..Options::default() };
    let mut trial = Trial::new(0, options).opened();
    let long = Op::AppendNext { log: key("l"), value: vec![1; 2000].into() };
    trial.write(Write::new([long])).unwrap();
    let forget = Write::new([Op::DeleteLog { log: key("l"), forget: true }]);
    let refill = put("a", [1; 2000]);
    let writes = [forget, append("l", 0..2), refill, truncate("l", 1), put("b", [1; 2000])];
    assert!(matches!(trial.commit(&writes)[..], [.., Ok(_), Err(WriteError::MemoryFull)]));
}
