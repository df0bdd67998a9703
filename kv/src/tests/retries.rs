//! An idempotent write happens once.

use std::time::Duration;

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
    trial.pass_time(24 * 60 * 60 * 1000 - 1);
    assert!(trial.write(count(1)).unwrap().replayed);
    trial.pass_time(1);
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

#[test]
fn a_step_of_the_clock_is_counted_and_forgets_no_answer() {
    const TWO_DAYS_MILLIS: i64 = 48 * 60 * 60 * 1000;
    let mut trial = Trial::start(0);
    trial.write(count(1)).unwrap();
    for (steps, millis) in [(1, TWO_DAYS_MILLIS), (2, -TWO_DAYS_MILLIS)] {
        trial.step_clock(millis);
        trial.commit(&[count(2 * steps), count(2 * steps + 1)]);
        assert!(trial.write(count(1)).unwrap().replayed);
        let seen = trial.reader().clock_steps();
        assert_eq!((seen.count, seen.last_millis), (steps.into(), millis));
    }
    trial.restart(Crash::PowerCut);
    assert!(trial.write(count(1)).unwrap().replayed);
}

#[test]
fn a_retry_from_before_the_oldest_answer_is_refused_as_unknown() {
    let mut trial = Trial::new(0, Options { idempotency_bytes: 2500, ..small_options() });
    let mut store = trial.open_unchecked().unwrap();
    let retry = |id, minutes: u64| count(id).first_sent(Duration::from_secs(60 * minutes));
    assert!(store.commit(&[retry(0, 600)])[0].is_ok(), "nothing has been forgotten yet");
    for id in 1..100 {
        store.commit(&[count(id)]);
        trial.pass_time(60_000);
    }
    store.housekeeper().compact().unwrap();
    drop(store);

    let mut store = trial.open_unchecked().unwrap();
    let age = store.reader().stats().oldest_answer_age.unwrap();
    assert!((5..20).contains(&(age.as_secs() / 60)), "{age:?}");
    let answers = store.commit(&[retry(50, 50), retry(99, 1), retry(200, 2)]);
    assert!(matches!(answers[0], Err(WriteError::Forgotten)));
    assert!(answers[1].as_ref().unwrap().replayed);
    assert_eq!(answers[2].as_ref().unwrap().results, [OpResult::Added(101)]);
}

#[test]
fn answers_that_expired_long_ago_make_no_recent_retry_unknown() {
    let mut trial = Trial::start(0);
    trial.commit(&[count(1), count(2), count(3)]);
    trial.pass_time(3 * 24 * 60 * 60 * 1000);
    trial.write(count(4)).unwrap();
    assert_eq!(trial.reader().stats().oldest_answer_age, Some(Duration::ZERO));
    trial.write(count(5).first_sent(Duration::from_secs(60))).unwrap();
}
