//! From its deadline on a key is absent, swept or not.

use std::time::Duration;

use crate::simulation::*;
use crate::{Change, Condition, Op, OpResult, Options, Topic, Write, WriteError};

#[test]
fn a_restart_does_not_extend_a_deadline() {
    let mut trial = Trial::start(0);
    trial.write(put_for("a", 3000)).unwrap();
    trial.pass_time(2000);
    trial.restart(Crash::Kill);
    trial.pass_time(999);
    assert!(trial.reader().get(&key("a")).is_some());
    trial.pass_time(1);
    assert_eq!(trial.reader().get(&key("a")), None);
}

#[test]
fn an_extended_key_is_there_after_a_restart_past_its_first_deadline() {
    let mut trial = Trial::start(0);
    trial.write(put_for("a", 100)).unwrap();
    let ttl = Some(Duration::from_secs(9));
    trial.write(Write::new([Op::Touch { key: key("a"), ttl }])).unwrap();
    trial.pass_time(200);
    trial.restart(Crash::PowerCut);
    assert_eq!(trial.write(Write::sweep()).unwrap().results, [OpResult::Deleted(0)]);
    assert!(trial.reader().get(&key("a")).is_some());
}

#[test]
fn an_expired_key_is_absent_to_conditions_even_when_the_clock_steps_back() {
    let mut trial = Trial::start(0);
    trial.write(put_for("a", 100)).unwrap();
    trial.pass_time(100);
    trial.step_clock(-60_000);
    let stale = trial.write(put("a", "2").check(key("a"), Condition::Version(version(1))));
    assert!(matches!(stale, Err(WriteError::ConditionFailed { current: None, .. })));
    let created = trial.write(put("a", "2").check(key("a"), Condition::Absent));
    assert_eq!(created.unwrap().results, [OpResult::Created]);
}

#[test]
fn a_key_shows_in_the_past_until_the_sweep_that_tells_its_watchers() {
    let mut trial = Trial::start(0);
    trial.write(put_for("a", 100)).unwrap();
    let reader = trial.reader();
    let mut watcher = reader.watch(Topic::Key(key("a")), None).unwrap();
    trial.pass_time(100);
    trial.commit(&[put("b", "1"), Write::sweep()]);
    assert!(reader.get_at(&key("a"), version(2)).unwrap().is_some());
    assert_eq!(reader.get_at(&key("a"), version(3)), Ok(None));
    assert_eq!(watcher.next_event().unwrap().unwrap().changes, [(key("a"), Change::Expire)]);
}

#[test]
fn only_a_sooner_deadline_wakes_the_sweeper() {
    let mut trial = Trial::start(0);
    let mut sweeper = trial.reader().subscribe(Topic::Expiry);
    for (millis, wakes) in [(500, true), (600, false), (400, true)] {
        trial.write(put_for(&millis.to_string(), millis)).unwrap();
        assert_eq!(sweeper.wait(Duration::ZERO), wakes);
    }
    assert_eq!(trial.reader().next_expiry(), Some(Duration::from_millis(400)));
}

#[test]
fn many_keys_that_expire_at_once_are_swept_a_thousand_at_a_time() {
    let mut trial = Trial::new(0, Options::default());
    let mut store = trial.open_unchecked().unwrap();
    store.commit(&Vec::from_iter((0..100_000).map(|n| put_for(&n.to_string(), 100))));
    trial.pass_time(100);
    for _ in 0..100 {
        assert_eq!(store.reader().next_expiry(), Some(Duration::ZERO));
        let mut answers = store.commit(&[Write::sweep(), put("other", "1")]);
        assert!(answers[1].is_ok());
        assert_eq!(answers.remove(0).unwrap().results, [OpResult::Deleted(1000)]);
    }
    assert_eq!((store.reader().next_expiry(), store.reader().stats().keys), (None, 1));
}

#[test]
fn sweeping_keeps_pace_with_the_writes_so_that_dead_keys_fill_no_budget() {
    let mut trial = Trial::new(0, Options { max_memory_bytes: 2 << 20, ..Options::default() });
    let mut store = trial.open_unchecked().unwrap();
    for round in 0..10 {
        let keys =
            |client| (0..500).flat_map(move |n| put_for(&format!("{round}/{client}/{n}"), 1).ops);
        let mut writes =
            Vec::from_iter((0..8).map(|client| Write::new(Vec::from_iter(keys(client)))));
        assert!(store.commit_and_sweep(&mut writes).iter().all(Result::is_ok));
        assert_eq!((writes.len(), store.reader().stats().keys), (8, 4000));
        trial.pass_time(1);
    }
    // This fits only once more than its share has been swept.
    assert!(store.commit_and_sweep(&mut vec![put("large", vec![0; 3 << 19])])[0].is_ok());
}

#[test]
fn a_claim_finds_its_job_behind_any_number_of_expired_ones() {
    let mut trial = Trial::new(0, Options::default());
    let mut store = trial.open_unchecked().unwrap();
    let dead = (0..110_000).flat_map(|n| put_for(&format!("q/{n}"), 1).ops);
    store.commit(&[Write::new(Vec::from_iter(dead)), put("q/live", "1")]);
    trial.pass_time(1);
    let answer = store.commit_and_sweep(&mut vec![claim("q/", 1, 100)]).remove(0).unwrap();
    assert!(
        matches!(&answer.results[0], OpResult::Claimed { jobs, .. } if jobs[0].0 == key("q/live"))
    );
}
