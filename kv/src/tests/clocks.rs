//! One wrong reading of the clock does no lasting harm.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use crate::clock::Timestamp;
use crate::simulation::*;
use crate::{Op, Write};

const YEAR_MILLIS: i64 = 365 * 24 * 60 * 60 * 1000;

fn now(trial: &Trial) -> SystemTime {
    Timestamp(trial.wall_clock.load(Relaxed)).system_time()
}

/// Commits `writes` while the clock is a year ahead, and then corrects it.
fn write_a_year_ahead(trial: &mut Trial, writes: &[Write], restarts: bool) {
    trial.step_clock(YEAR_MILLIS);
    assert!(trial.commit(writes).iter().all(Result::is_ok));
    trial.step_clock(-YEAR_MILLIS);
    match restarts {
        true => trial.restart(Crash::Kill),
        false => drop(trial.write(Write::sweep())),
    }
}

#[test]
fn a_false_time_hides_no_later_version() {
    for restarts in [false, true] {
        let mut trial = Trial::start(0);
        trial.write(put("flag", "old")).unwrap();
        write_a_year_ahead(&mut trial, &[put("other", "1")], restarts);
        trial.pass_time(10);
        assert_eq!(trial.reader().version_at(now(&trial)), Ok(version(2)));
        trial.write(put("flag", "good")).unwrap();
        assert_eq!(trial.reader().get(&key("flag")).unwrap().written_at(), Some(now(&trial)));
        trial.pass_time(10);
        let between = now(&trial);
        trial.pass_time(10);
        trial.write(put("flag", "bad")).unwrap();
        assert_eq!(trial.reader().version_at(between), Ok(version(3)));
    }
}

#[test]
fn a_deadline_or_a_claim_from_a_clock_that_was_ahead_lasts_as_long_as_was_asked() {
    for restarts in [false, true] {
        let mut trial = Trial::start(0);
        let writes = [put_for("lock", 500), put("jobs/1", ""), claim("jobs/", 1, 300)];
        write_a_year_ahead(&mut trial, &writes, restarts);
        assert_eq!(trial.reader().next_expiry(), Some(Duration::from_millis(300)));
        trial.pass_time(499);
        assert!(trial.reader().get(&key("lock")).is_some());
        assert_eq!(trial.reader().peek_jobs("jobs/", 1).0, 1);
        trial.pass_time(1);
        assert_eq!(trial.reader().get(&key("lock")), None);
    }
}

#[test]
fn a_server_sweeps_what_was_seen_to_expire_and_then_follows_the_clock_back() {
    let mut trial = Trial::start(0);
    trial.commit(&Vec::from_iter((0..100).map(|n| put_for(&format!("brief/{n}"), 60_000))));
    trial.step_clock(YEAR_MILLIS);
    trial.step_clock(-YEAR_MILLIS);
    trial.store().commit_and_sweep(&mut vec![put("after", "1")]);
    assert_eq!(trial.reader().stats().keys, 1);
    assert_eq!(trial.reader().get(&key("after")).unwrap().written_at(), Some(now(&trial)));
}

#[test]
fn a_start_a_year_ahead_forgets_no_answer() {
    let add = Op::Add { key: key("n"), by: 1, min: 0, max: 9, ttl: None };
    let add = |id| Write::new([add.clone()]).idempotent([id; 16], [0; 16]);
    let mut trial = Trial::start(0);
    trial.write(add(1)).unwrap();
    for (id, step) in [(2, YEAR_MILLIS), (3, -YEAR_MILLIS)] {
        trial.crash(Crash::Kill);
        trial.step_clock(step);
        trial.open().unwrap();
        trial.write(add(id)).unwrap();
        trial.compact();
        assert!((1..=id).all(|id| trial.write(add(id)).unwrap().replayed));
    }
}
