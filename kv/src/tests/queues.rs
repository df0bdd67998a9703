//! What the random runs cannot show of queues: their real limits, their cost, and their wake-ups.

use std::time::Duration;

use crate::simulation::*;
use crate::{
    Committed, DeadLetters, InvalidKey, Lifetime, Op, OpFailure, OpResult, Options, Topic, Write,
};

fn push(prefix: &str, value_bytes: usize) -> Op {
    let value = vec![1; value_bytes].into();
    Op::Push { prefix: prefix.into(), value, lifetime: Lifetime::Forever, delay: Duration::ZERO }
}

fn sizes(answer: Committed) -> Vec<usize> {
    let [OpResult::Claimed { jobs, .. }] = &answer.results[..] else { panic!("{answer:?}") };
    jobs.iter().map(|(_, entry)| entry.value().len()).collect()
}

#[test]
fn a_claim_stops_at_4_mib_and_logs_and_remembers_no_value() {
    let mut store = Trial::new(0, Options::default()).open_unchecked().unwrap();
    let mut write = |write| store.commit(&[write]).remove(0).unwrap();
    write(Write::new([5 << 20, 3 << 20, 1 << 20, 1].map(|bytes| push("q/", bytes))));
    let length = |store: &crate::Store| store.reader().backup().unwrap().length();
    let before = length(&store);
    for (id, expected) in [(1, &[5 << 20][..]), (2, &[3 << 20, 1 << 20]), (1, &[5 << 20])] {
        let claim = claim("q/", 10, 100).idempotent([id; 16], [0; 16]);
        assert_eq!(sizes(store.commit(&[claim]).remove(0).unwrap()), expected);
    }
    assert!(length(&store) - before < 600);
}

#[test]
fn a_claim_passes_over_no_claimed_key() {
    let mut store = Trial::new(0, Options::default()).open_unchecked().unwrap();
    // More than a write may pass over.
    for id in 0..102 {
        let pushes = Write::new(vec![push("a rather long name for a queue/", 0); 1000]);
        store.commit(&[pushes.idempotent([id; 16], [0; 16])]).remove(0).unwrap();
    }
    for expected in [[1000; 102].as_slice(), &[0]].concat() {
        assert_eq!(
            sizes(store.commit(&[claim("a", 5000, 100)]).remove(0).unwrap()).len(),
            expected
        );
    }
}

#[test]
fn a_lapse_calls_for_a_sweep_which_wakes_those_who_wait() {
    let mut trial = Trial::start(0);
    trial.write(Write::new([push("q/", 1)])).unwrap();
    let (reader, now) = (trial.reader(), Duration::ZERO);
    let mut sweeper = reader.subscribe(Topic::Expiry);
    trial.write(claim("q/", 1, 100)).unwrap();
    let mut worker = reader.subscribe(Topic::Prefix("q/".into()));
    assert!(sweeper.wait(now) && reader.peek_jobs("q/", 1) == (0, 0));

    trial.pass_time(100);
    assert!(reader.next_expiry() == Some(now) && !worker.wait(now));
    assert_eq!(trial.write(Write::sweep()).unwrap().version, version(2));
    assert!(worker.wait(now) && reader.peek_jobs("q/", 1) == (1, 23));
    assert_eq!(reader.next_expiry(), None);
}

#[test]
fn a_push_needs_room_in_the_key_for_its_name() {
    let mut store = Trial::new(0, small_options()).open_unchecked().unwrap();
    let answer = store.commit(&[Write::new([push(&"p".repeat(1005), 1)])]).remove(0);
    assert_eq!(op_failure(&answer), Some(OpFailure::InvalidKey(InvalidKey::TooLong(1025))));
}

#[test]
fn a_claim_moves_at_most_1000_dead_letters_and_4_mib() {
    let mut store = Trial::new(0, Options::default()).open_unchecked().unwrap();
    let mut write = |write| store.commit(&[write]).remove(0).unwrap();
    write(Write::new(vec![push("q/", 0); 1000]));
    write(Write::new([0, 3 << 20, 2 << 20].map(|bytes| push("q/", bytes))));
    while !sizes(write(claim("q/", 1000, 3_600_000))).is_empty() {}
    let places = (0..1000).map(|index| (1, index)).chain((0..3).map(|index| (2, index)));
    let keys = places.map(|(version, index)| key(&format!("q/{version:016}-{index:03}")));
    write(Write::new(Vec::from_iter(
        keys.map(|key| Op::ExtendClaim { key, hold: Duration::ZERO }),
    )));
    write(Write::new([push("q/", 7)]));

    let dead_letters = Some(DeadLetters { max_attempts: 1, prefix: "dead/".into() });
    let claim =
        Op::Claim { prefix: "q/".into(), limit: 1, hold: Duration::from_secs(60), dead_letters };
    for expected in [(0, 1000), (0, 2), (1, 1)] {
        let answer = write(Write::new([claim.clone()]));
        let [OpResult::Claimed { jobs, dead }] = &answer.results[..] else { panic!("{answer:?}") };
        assert_eq!((jobs.len(), *dead), expected);
    }
}
