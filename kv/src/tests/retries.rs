//! An idempotent write happens once.

use crate::simulation::*;
use crate::{Committed, Op, OpResult, Options, Write, WriteError};

fn count(id: u8) -> Write {
    let add = Op::Add { key: key("n"), by: 1, min: 0, max: 1000, ttl: None };
    Write::new([add]).idempotent([id; 16], [0; 16])
}

#[test]
fn a_repeat_gets_the_first_answer_in_one_batch_after_a_crash_and_after_a_compaction() {
    let mut trial = Trial::start(0);
    let answers = trial.commit(&[count(1), count(1)]);
    let replay = Committed { replayed: true, ..answers[0].clone().unwrap() };
    assert_eq!(answers[1].clone().unwrap(), replay);
    for _ in 0..2 {
        trial.restart(Crash::PowerCut);
        assert_eq!(trial.write(count(1)).unwrap(), replay);
        let other = trial.write(count(1).idempotent([1; 16], [9; 16]));
        assert!(matches!(other, Err(WriteError::IdempotencyMismatch)));
        trial.compact();
    }
}

#[test]
fn a_write_of_unknown_outcome_is_safe_to_repeat() {
    for_each_seed(30, |seed| {
        let mut trial = Trial::start(seed);
        trial.plan(Trigger::Sync(Purpose::Batch), Mishap::Death);
        trial.write(count(1)).unwrap_err();
        trial.restart(Crash::PowerCut);
        assert_eq!(trial.write(count(1)).unwrap().results, [OpResult::Added(1)]);
    });
}

#[test]
fn an_answer_is_remembered_for_exactly_a_day() {
    let mut trial = Trial::start(0);
    trial.write(count(1)).unwrap();
    trial.step_clock(24 * 60 * 60 * 1000 - 1);
    assert!(trial.write(count(1)).unwrap().replayed);
    trial.step_clock(1);
    assert!(!trial.write(count(1)).unwrap().replayed);
    assert!(trial.write(count(1)).unwrap().replayed);
}

#[test]
fn the_oldest_answers_make_way_when_their_budget_is_full() {
    let trial = Trial::new(0, Options { idempotency_bytes: 2500, ..small_options() });
    let mut store = trial.open_unchecked().unwrap();
    (0..100).for_each(|id| drop(store.commit(&[count(id)])));
    store.housekeeper().compact().unwrap();
    drop(store);

    let mut store = trial.open_unchecked().unwrap();
    let answers = store.commit(&Vec::from_iter((0..100).rev().map(count)));
    let replayed = Vec::from_iter(answers.into_iter().map(|answer| answer.unwrap().replayed));
    let remembered = replayed.iter().take_while(|replayed| **replayed).count();
    assert!((5..20).contains(&remembered) && !replayed[remembered..].contains(&true));
}
