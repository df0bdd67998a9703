//! What the random runs cannot show of leases: their real limit, their wake-ups, and damage.

use std::time::Duration;

use crate::simulation::*;
use crate::{OpFailure, OpResult, Options, Repair, Topic, Write};

#[test]
fn a_full_lease_ends_under_one_version_and_tells_those_who_wait() {
    let mut trial = Trial::new(0, Options::default()).opened();
    let mut sweeper = trial.reader().subscribe(Topic::Expiry);
    let lease = trial.write(grant(1000)).unwrap().version;
    assert!(sweeper.wait(Duration::ZERO));
    let mut end = trial.reader().subscribe(Topic::Lease(lease));
    // The model is too slow for this many.
    let mut write = |write| trial.store().commit(&[write]).remove(0);
    write(Write::new(Vec::from_iter((0..10_000).map(|n| put_leased(&n.to_string(), lease)))))
        .unwrap();
    assert_eq!(
        op_failure(&write(Write::new([put_leased("x", lease)]))),
        Some(OpFailure::LeaseFull)
    );
    write(Write::new([put_leased("7", lease)])).unwrap();

    trial.pass_time(1000);
    assert_eq!(trial.reader().renew_lease(lease), None);
    assert!(trial.reader().get(&key("7")).is_some() && !end.wait(Duration::ZERO));
    let swept = trial.store().commit(&[Write::sweep()]).remove(0).unwrap();
    assert_eq!((swept.version, swept.results), (version(4), vec![OpResult::Deleted(10_000)]));
    assert!(end.wait(Duration::ZERO) && trial.reader().stats().memory_bytes == 0);
}

#[test]
fn a_renewal_touches_no_file_and_works_during_a_sync() {
    let mut trial = Trial::start(0);
    let lease = trial.write(grant(100)).unwrap().version;
    let files = trial.disk.files();
    for _ in 0..5 {
        trial.pass_time(99);
        assert!(trial.renew(lease));
    }
    assert!(trial.disk.files() == files);
    let (reader, (renewed, was_renewed)) = (trial.reader(), std::sync::mpsc::channel());
    trial.disk.during_next_sync(move || renewed.send(reader.renew_lease(lease)).unwrap());
    trial.write(put("a", "1")).unwrap();
    assert!(was_renewed.try_recv().unwrap().is_some());
}

#[test]
fn a_repair_keeps_no_key_whose_lease_is_lost() {
    let mut trial = Trial::start(0);
    let lease = trial.write(grant(100)).unwrap().version;
    trial.commit(&[Write::new([put_leased("lock", lease)]), put("plain", [1; 100])]);
    trial.compact();
    let (name, bytes) = trial.disk.files().pop_last().unwrap();
    // The keys fill the first frame, and the lease is in the second.
    let damaged =
        trial.with_files(&flipped(&trial.disk.files(), &name, frames(&bytes)[1].end - 1, 0));
    let plan = Repair::plan_in(damaged.disk.directory().unwrap(), small_options());
    plan.unwrap().unwrap().apply_from(version(1000)).unwrap();
    let reader = damaged.open_unchecked().unwrap().reader();
    assert_eq!(["lock", "plain"].map(|name| reader.get(&key(name)).is_some()), [false, true]);
}

#[test]
fn time_in_which_no_renewal_was_taken_does_not_count_and_revives_no_lease() {
    let mut trial = Trial::start(0);
    let [short, long] = [100, 500].map(|ttl| trial.write(grant(ttl)).unwrap().version);
    let reader = trial.reader().clone();
    let left = |id| reader.lease(id).map(|lease| lease.remaining.as_millis());
    reader.take_renewals_for(Duration::from_millis(300));
    trial.pass_time(9000);
    assert_eq!([short, long].map(left), [None, Some(200)]);
    let swept = trial.store().commit(&[Write::sweep()]).remove(0).unwrap();
    assert_eq!(
        (swept.version, reader.next_expiry()),
        (version(3), Some(Duration::from_millis(200)))
    );

    reader.take_renewals_for(Duration::from_millis(300));
    trial.pass_time(199);
    assert_eq!([short, long].map(left), [None, Some(1)]);
    trial.pass_time(1);
    assert_eq!(left(long), None);
}
