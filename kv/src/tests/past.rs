//! The history is bounded, and what has left it is gone, never wrong.

use std::time::Duration;

use crate::simulation::*;
use crate::{List, Options, ReadError, Scan, Topic, Write};

fn with_history(history_bytes: u64) -> Trial {
    Trial::new(0, Options { history_bytes, ..small_options() }).opened()
}

#[test]
fn the_history_keeps_to_its_budget_but_holds_the_newest_batch() {
    let mut trial = with_history(10_000);
    (0..50).for_each(|_| drop(trial.write(put("a", [1; 1000]))));
    assert!((41..=43).contains(&trial.reader().stats().oldest_version.get()));
    trial.commit(&vec![put("a", [1; 1000]); 30]);
    assert_eq!(trial.reader().stats().oldest_version, version(50));
}

#[test]
fn a_restart_keeps_the_history_since_the_snapshot() {
    let mut trial = Trial::start(0);
    trial.commit(&[put("a", "1"), put("a", "2")]);
    trial.compact();
    trial.commit(&[put("a", "3"), Write::delete(key("a"))]);
    trial.restart(Crash::PowerCut);
    let reader = trial.reader();
    assert_eq!(reader.get_at(&key("a"), version(1)), Err(ReadError::Gone(version(2))));
    assert_eq!(reader.get_at(&key("a"), version(2)).unwrap().unwrap().value(), b"2");
}

#[test]
fn a_version_ahead_of_the_store_is_refused() {
    let (reader, ahead) = (Trial::start(0).reader(), Some(version(1)));
    let future = Some(ReadError::Future(version(0)));
    assert_eq!(reader.get_at(&key("a"), version(1)).err(), future);
    assert_eq!(reader.list(&List { at: ahead, ..List::new("") }).err(), future);
    assert_eq!(reader.scan_log(&key("a"), &Scan { at: ahead, ..Scan::new(0) }).err(), future);
    assert_eq!(reader.watch(Topic::Key(key("a")), ahead).err(), future);
}

#[test]
fn a_stalled_watcher_is_told_that_it_fell_behind_and_a_quiet_one_never_does() {
    let mut trial = with_history(10_000);
    let reader = trial.reader();
    let mut stalled = reader.watch(Topic::Prefix("busy".into()), None).unwrap();
    let mut quiet = reader.watch(Topic::Prefix("quiet".into()), None).unwrap();
    (0..50).for_each(|_| drop(trial.write(put("busy", [1; 1000]))));

    let gone = Err(ReadError::Gone(reader.stats().oldest_version));
    assert_eq!([stalled.next_event(), stalled.next_event()], [gone.clone(), gone]);
    assert!(!quiet.wait(Duration::ZERO), "it was woken for another's keys");
    trial.write(put("quiet", "1")).unwrap();
    assert_eq!(quiet.next_event().unwrap().unwrap().version, version(51));
}

#[test]
fn a_page_ends_short_instead_of_wading_through_expired_keys() {
    let mut trial = Trial::new(0, Options::default());
    let mut store = trial.open_unchecked().unwrap();
    store.commit(&Vec::from_iter((0..60_000).map(|n| put_for(&format!("a/{n}"), 1))));
    store.commit(&[put("a/z", "1")]);
    trial.step_clock(1);
    let mut list = List { delimiter: Some("/".into()), ..List::new("") };
    let page = store.reader().list(&list).unwrap();
    assert!(page.prefixes.is_empty() && page.next_after.is_some());
    list.after = page.next_after;
    let page = store.reader().list(&list).unwrap();
    assert_eq!((page.prefixes, page.next_after), (vec!["a/".into()], None));
}
