//! The checker against histories whose right verdict is known.

use std::time::Duration;

use super::history::{Answer, Event, Request, Step, StepResult};
use super::model::{Group, Version};
use super::script::Script;
use super::verdict::{Verdict, judge};

const VIOLATION: Verdict = Verdict::Violation { group: 0 };
const GET: Request = Request::Get { key: 0 };

fn put(value: i64) -> Request {
    Request::Put { key: 0, value, only_if: None }
}

fn stored(version: u64) -> Answer {
    Answer::Stored { version }
}

fn found(value: i64, version: u64) -> Answer {
    Answer::Found { value, version }
}

/// Each row is when it was called, when it returned, the request and the answer.
fn verdict(
    rows: impl IntoIterator<Item = (i64, i64, Request, Answer)>,
    timeout: Duration,
) -> Verdict {
    let event = |(call_ns, return_ns, request, answer)| Event {
        client: 0,
        group: 0,
        call_ns,
        return_ns,
        request,
        answer,
    };
    judge(&mut rows.into_iter().map(event).collect::<Vec<_>>(), timeout).unwrap()
}

fn patient(rows: impl IntoIterator<Item = (i64, i64, Request, Answer)>) -> Verdict {
    verdict(rows, Duration::from_secs(600))
}

fn in_turn(exchanges: impl IntoIterator<Item = (Request, Answer)>) -> Verdict {
    patient((0..).zip(exchanges).map(|(n, (request, answer))| (2 * n, 2 * n + 1, request, answer)))
}

#[test]
fn an_old_value_is_a_stale_read_only_once_the_write_has_been_answered() {
    let history = |read_at| {
        [(0, 1, put(10), stored(1)), (2, 5, put(20), stored(2)), (read_at, 9, GET, found(10, 1))]
    };
    assert_eq!(patient(history(4)), Verdict::Linearizable);
    assert_eq!(patient(history(6)), VIOLATION);
}

#[test]
fn an_answered_write_must_not_be_lost() {
    assert_eq!(in_turn([(put(10), stored(1)), (GET, Answer::Absent)]), VIOLATION);
}

#[test]
fn two_writers_must_not_win_one_number() {
    let append = |value, answer| (0, 9, Request::Append { seqno: 0, value }, answer);
    let race = |second| patient([append(10, Answer::Appended), append(20, second)]);
    assert_eq!(race(Answer::Conflict { head: Some(0) }), Verdict::Linearizable);
    assert_eq!(race(Answer::Appended), VIOLATION);
}

#[test]
fn an_unanswered_write_may_or_may_not_have_happened_but_not_both() {
    let reads = |first, second| in_turn([(put(10), Answer::Unknown), (GET, first), (GET, second)]);
    assert_eq!(reads(Answer::Absent, Answer::Absent), Verdict::Linearizable);
    assert_eq!(reads(found(10, 7), found(10, 7)), Verdict::Linearizable);
    assert_eq!(reads(found(10, 7), Answer::Absent), VIOLATION);
    assert_eq!(reads(Answer::Absent, found(10, 7)), VIOLATION);
    assert_eq!(reads(found(10, 7), found(10, 8)), VIOLATION);
}

#[test]
fn a_version_must_not_be_used_twice() {
    assert_eq!(in_turn([(put(10), stored(5)), (put(20), stored(5))]), VIOLATION);
    let hidden = [(put(10), stored(5)), (put(20), Answer::Unknown), (GET, found(20, 5))];
    assert_eq!(in_turn(hidden), VIOLATION);
}

#[test]
fn a_transaction_must_not_survive_in_part() {
    let txn = |steps: [Step; 2]| Request::Txn { checks: Vec::new(), steps: steps.into() };
    let write = txn([Step::Put { key: 0, value: 10 }, Step::Put { key: 1, value: 10 }]);
    let read = |values: [Option<i64>; 2]| {
        let answer =
            Answer::Committed { version: 1, results: values.map(StepResult::Value).into() };
        let read = txn([Step::Get { key: 0 }, Step::Get { key: 1 }]);
        in_turn([(write.clone(), Answer::Unknown), (read, answer)])
    };
    assert_eq!(read([Some(10), Some(10)]), Verdict::Linearizable);
    assert_eq!(read([Some(10), None]), VIOLATION);
}

#[test]
fn a_search_that_runs_out_of_time_is_inconclusive() {
    // It would have to try all 2^60 subsets of the good reads to give up on the bad one.
    let reads = (0..60).map(|_| (0, 1, GET, Answer::Absent)).chain([(2, 3, GET, found(10, 1))]);
    assert_eq!(verdict(reads, Duration::from_millis(20)), Verdict::Inconclusive { groups: 1 });
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    StaleRead,
    LostWrite,
    TwoWinners,
}

/// The real script against a store in memory that commits `fault` now and then. Neighbouring
/// requests overlap, and some answers are lost.
fn simulate(seed: u64, fault: Option<Fault>) -> Verdict {
    let (mut script, mut random) = (Script::new(seed, 1), fastrand::Rng::with_seed(seed));
    let mut past = vec![Group::default()];
    patient((1..=1000).map(|now| {
        let (group, request) = script.next();
        let version = Version::Known(now as u64);
        let mut store = past[past.len() - 1].clone();
        let mut answer = store.execute(&request, version);
        match (fault.filter(|_| random.u8(..10) == 0), &request, &answer) {
            (Some(Fault::StaleRead), Request::Get { .. }, _) => {
                answer = past[past.len().saturating_sub(20)].clone().execute(&request, version);
            }
            (Some(Fault::LostWrite), _, Answer::Stored { .. }) => {
                store = past[past.len() - 1].clone()
            }
            (Some(Fault::TwoWinners), Request::Append { .. }, _) => answer = Answer::Appended,
            _ if random.u8(..50) == 0 => answer = Answer::Unknown,
            _ => {}
        }
        past.push(store);
        script.learn(group, &request, &answer);
        (now - random.i64(0..3), now + random.i64(0..3), request, answer)
    }))
}

#[test]
fn the_script_brings_out_each_planted_fault_and_passes_a_sound_store() {
    for seed in 0..3 {
        assert_eq!(simulate(seed, None), Verdict::Linearizable, "seed {seed}");
        for fault in [Fault::StaleRead, Fault::LostWrite, Fault::TwoWinners] {
            assert_eq!(simulate(seed, Some(fault)), VIOLATION, "seed {seed}, {fault:?}");
        }
    }
}
