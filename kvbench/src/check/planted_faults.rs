//! The checker against histories whose right verdict is known.

use std::collections::HashMap;
use std::time::Duration;

use super::deadline::Span;
use super::history::{Answer, Event, LockRequest, QueueRequest, Request, Step, StepResult};
use super::model::Group;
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

fn span(call_ms: i64, return_ms: i64) -> Span {
    Span { started_ns: 0, call_ns: call_ms * 1_000_000, return_ns: return_ms * 1_000_000 }
}

/// Each row is the milliseconds at which it was called and returned, the request and the answer.
fn verdict(
    rows: impl IntoIterator<Item = (i64, i64, Request, Answer)>,
    timeout: Duration,
) -> Verdict {
    let event = |(call_ms, return_ms, request, answer)| Event {
        client: 0,
        group: 0,
        span: span(call_ms, return_ms),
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

/// Each row is the millisecond in which it happened, the request and the answer.
fn at<R>(kind: fn(R) -> Request, rows: impl IntoIterator<Item = (i64, R, Answer)>) -> Verdict {
    patient(rows.into_iter().map(|(ms, request, answer)| (ms, ms + 1, kind(request), answer)))
}

#[test]
fn a_lock_has_a_second_holder_only_once_the_first_has_lost_its_lease() {
    use LockRequest::{Acquire, Grant, Renew, Revoke};
    let second_holder = |meanwhile, answer, ms| {
        let acquire = |lease| Acquire { lease, wait: false };
        let first = [(0, Grant, stored(1)), (10, acquire(1), stored(2)), (500, meanwhile, answer)];
        let second = [(ms, Grant, stored(7)), (ms + 10, acquire(7), stored(8))];
        at(Request::Lock, first.into_iter().chain(second))
    };
    assert_eq!(second_holder(Renew { lease: 1 }, Answer::Done, 1400), VIOLATION);
    assert_eq!(second_holder(Renew { lease: 1 }, Answer::Done, 1500), Verdict::Linearizable);
    assert_eq!(second_holder(Renew { lease: 1 }, Answer::Unknown, 900), VIOLATION);
    assert_eq!(second_holder(Renew { lease: 1 }, Answer::Unknown, 1400), Verdict::Linearizable);
    assert_eq!(second_holder(Revoke { lease: 1 }, Answer::Done, 600), Verdict::Linearizable);
}

#[test]
fn a_lease_ends_neither_early_nor_late() {
    let renewal = |ms, answer| {
        let renew = LockRequest::Renew { lease: 1 };
        at(Request::Lock, [(0, LockRequest::Grant, stored(1)), (ms, renew, answer)])
    };
    assert_eq!(renewal(990, Answer::Done), Verdict::Linearizable);
    assert_eq!(renewal(990, Answer::NoLease), VIOLATION);
    assert_eq!(renewal(1010, Answer::Done), VIOLATION);
    assert_eq!(renewal(1010, Answer::NoLease), Verdict::Linearizable);
}

fn claimed(version: u64, attempts: u32) -> Answer {
    Answer::Claimed { job: 10, version, attempts, dead: 0 }
}

#[test]
fn a_job_waits_out_its_delay_and_is_dead_exactly_after_its_attempts() {
    let push = (0, QueueRequest::Push { job: 10, delay_ms: 50 }, stored(1));
    let claim = QueueRequest::Claim { hold_ms: 100, max_attempts: Some(1) };
    let first = |ms, answer| at(Request::Queue, [push.clone(), (ms, claim, answer)]);
    assert_eq!(first(40, Answer::Absent), Verdict::Linearizable);
    assert_eq!(first(40, claimed(2, 1)), VIOLATION);
    assert_eq!(first(60, Answer::OnlyDead(1)), VIOLATION);
    let second = |ms, answer, list, jobs| {
        let (taken, listed) = ((60, claim, claimed(2, 1)), (300, list, Answer::Jobs(jobs)));
        at(Request::Queue, [push.clone(), taken, (ms, claim, answer), listed])
    };
    use QueueRequest::{List, ListDead};
    assert_eq!(second(170, Answer::OnlyDead(1), ListDead, vec![10]), Verdict::Linearizable);
    assert_eq!(second(150, Answer::OnlyDead(1), ListDead, vec![10]), VIOLATION);
    assert_eq!(second(170, claimed(3, 2), ListDead, vec![]), VIOLATION);
    assert_eq!(second(170, Answer::OnlyDead(1), ListDead, vec![]), VIOLATION);
    assert_eq!(second(170, Answer::OnlyDead(1), List, vec![10]), VIOLATION);
}

#[test]
fn a_job_is_claimed_again_exactly_when_its_claim_has_lapsed() {
    let push = QueueRequest::Push { job: 10, delay_ms: 0 };
    let claim = QueueRequest::Claim { hold_ms: 100, max_attempts: None };
    let second_claim = |ms, answer| {
        at(Request::Queue, [(0, push, stored(1)), (10, claim, claimed(2, 1)), (ms, claim, answer)])
    };
    assert_eq!(second_claim(100, Answer::Absent), Verdict::Linearizable);
    assert_eq!(second_claim(100, claimed(3, 2)), VIOLATION);
    assert_eq!(second_claim(120, Answer::Absent), VIOLATION);
    assert_eq!(second_claim(120, claimed(3, 2)), Verdict::Linearizable);
    assert_eq!(second_claim(120, claimed(3, 1)), VIOLATION);
    assert_eq!(second_claim(120, claimed(2, 2)), VIOLATION);
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    StaleRead,
    LostWrite,
    TwoWinners,
    TwoHolders,
    LostJob,
    TwoClaims,
}

/// The real script against a store in memory that commits `fault` now and then. Neighbouring
/// requests overlap, and some answers are lost.
fn simulate(seed: u64, fault: Option<Fault>) -> Verdict {
    let (mut script, mut random) = (Script::new(seed, 1), fastrand::Rng::with_seed(seed));
    let mut pasts = HashMap::new();
    let events = (1..=3000).map(|now| {
        let (group, request) = script.next(span(now, now).call_ns);
        let past = pasts.entry(group).or_insert_with(|| vec![Group::default()]);
        let on = |store: &Group, ms| {
            // The last outcome is the one in which most has expired.
            store.outcomes(&request, Some(now as u64), span(ms, ms)).pop().unwrap()
        };
        let before = &past[past.len() - 1];
        let (mut store, mut answer) = on(before, now);
        match (fault.filter(|_| random.u8(..4) == 0), &request, &answer) {
            (Some(Fault::StaleRead), Request::Get { .. }, _) => {
                answer = on(&past[past.len().saturating_sub(20)], now).1;
            }
            (Some(Fault::LostWrite), Request::Put { .. }, _)
            | (Some(Fault::LostJob), Request::Queue(QueueRequest::Push { .. }), _) => {
                store = before.clone();
            }
            (Some(Fault::TwoWinners), Request::Append { .. }, _) => answer = Answer::Appended,
            // The lock is given away, but its key is not written.
            (
                Some(Fault::TwoHolders),
                Request::Lock(LockRequest::Acquire { .. }),
                Answer::Refused,
            ) => {
                answer = stored(now as u64);
            }
            // It takes running claims for lapsed.
            (Some(Fault::TwoClaims), Request::Queue(QueueRequest::Claim { .. }), _) => {
                let blind = Span { return_ns: i64::MAX, ..span(now, now) };
                (store, answer) = before.outcomes(&request, Some(now as u64), blind).remove(0);
            }
            _ if random.u8(..50) == 0 => answer = Answer::Unknown,
            _ => {}
        }
        past.push(store);
        script.learn(group, &request, &answer);
        let span = span(now - random.i64(0..3), now + random.i64(0..3));
        Event { client: 0, group, span, request, answer }
    });
    judge(&mut events.collect::<Vec<_>>(), Duration::from_secs(600)).unwrap()
}

#[test]
fn the_script_brings_out_each_planted_fault_and_passes_a_sound_store() {
    use Fault::*;
    let faults = [
        (StaleRead, 0),
        (LostWrite, 0),
        (TwoWinners, 0),
        (TwoHolders, 1),
        (LostJob, 2),
        (TwoClaims, 2),
    ];
    for seed in 0..3 {
        assert_eq!(simulate(seed, None), Verdict::Linearizable, "seed {seed}");
        for (fault, group) in faults {
            let verdict = simulate(seed, Some(fault));
            assert_eq!(verdict, Verdict::Violation { group }, "seed {seed}, {fault:?}");
        }
    }
}
