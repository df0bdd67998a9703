//! Batching is invisible. A [`Trial`] compares each answer with the model's, which takes one write
//! at a time.

use std::collections::BTreeSet;

use crate::simulation::*;
use crate::{Condition, Op, OpResult, Write, WriteError};

#[test]
fn any_batch_gives_the_results_of_its_writes_one_at_a_time() {
    for_each_seed(400, |seed| {
        let mut options = small_options();
        options.max_memory_bytes = [1500, 5000, u64::MAX][seed as usize % 3];
        options.sizes.frame_bytes = [300, 1 << 20][seed as usize % 2];
        let mut trial = Trial::new(seed, options).opened();
        for _ in 0..8 {
            let (length, millis) = (trial.rng.usize(..40), trial.rng.i64(-10..30));
            trial.commit_random(length);
            trial.step_clock(millis);
            (0..4).for_each(|_| trial.audit());
        }
    });
}

#[test]
fn the_random_writes_reach_every_kind_of_answer() {
    let mut options = small_options();
    options.max_memory_bytes = 5000;
    let mut seen = BTreeSet::new();
    for seed in 0..30 {
        let text = format!("{:?}", Trial::new(seed, options.clone()).opened().commit_random(200));
        seen.extend(text.split(|c: char| !c.is_alphabetic()).map(String::from));
    }
    let kinds = "Created Replaced Deleted Found NotFound Added Touched Appended true \
        ConditionFailed IdempotencyMismatch MemoryFull NotANumber Overflow OutOfBounds \
        KeyNotFound NotNext PastHead LogNotFound";
    for kind in kinds.split(' ') {
        assert!(seen.contains(kind), "{kind}");
    }
}

#[test]
fn a_batch_takes_one_sync_and_one_that_changes_nothing_takes_none() {
    let mut trial = Trial::start(0);
    let calls = trial.disk.machine().calls;
    trial.commit(&[put("a", "1"), put("b", "2"), Write::delete(key("a"))]);
    assert_eq!(trial.disk.machine().calls, calls + 3, "a write, a sync, and a look at the name");
    assert!(trial.store().sync_time().is_some());

    let refused = put("b", "3").check(key("b"), Condition::Absent);
    let answers = trial.commit(&[Write::delete(key("a")), refused, Write::sweep()]);
    assert_eq!(answers[0].as_ref().unwrap().version, version(3));
    assert_eq!(trial.disk.machine().calls, calls + 3);
    assert_eq!(trial.store().sync_time(), None);
    let stats = trial.reader().stats();
    assert_eq!((stats.writes, stats.syncs), (3, 1));
}

#[test]
fn a_reader_answers_checks_and_gets_but_changes_nothing() {
    let mut trial = Trial::start(0);
    trial.write(put("a", "1")).unwrap();
    let (reader, get) = (trial.reader(), Write::new([Op::Get(key("a")), Op::Get(key("b"))]));
    let answer = reader.query(&get).unwrap();
    let found = OpResult::Found(key("a"), reader.get(&key("a")).unwrap());
    assert_eq!((answer.version, answer.results), (version(1), vec![found, OpResult::NotFound]));
    let refused = reader.query(&get.check(key("b"), Condition::Exists));
    assert!(matches!(refused, Err(WriteError::ConditionFailed { check: 0, current: None })));
    assert_eq!(op_failure(&reader.query(&put("a", "2"))), Some(crate::OpFailure::ReadOnly));
}

#[test]
fn empty_values_and_values_larger_than_a_segment_survive_a_restart() {
    let mut trial = Trial::start(0);
    for length in [0, 100_000, 1, 3 << 20, 0] {
        trial.write(put(&length.to_string(), vec![7; length])).unwrap();
    }
    trial.restart(Crash::PowerCut);
    trial.compact();
    trial.restart(Crash::PowerCut);
    assert_eq!(trial.reader().stats().keys, 4);
}
