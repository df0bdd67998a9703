//! The history is bounded, and what has left it is gone, never wrong.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::clock::Timestamp;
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
    store.commit(&Vec::from_iter((0..15_000).map(|n| put_for(&format!("a/{n}"), 1))));
    store.commit(&[put("a/z", "1")]);
    trial.pass_time(1);
    let mut list = List { delimiter: Some("/".into()), ..List::new("") };
    let page = store.reader().list(&list).unwrap();
    assert!(page.prefixes.is_empty() && page.next_after.is_some());
    list.after = page.next_after;
    let page = store.reader().list(&list).unwrap();
    assert_eq!((page.prefixes, page.next_after), (vec!["a/".into()], None));
}

#[test]
fn a_watcher_that_is_far_behind_catches_up_in_short_turns_or_at_once() {
    let mut trial = Trial::start(0);
    trial.commit(&["few/1", "many/1", "many/2", "many/3"].map(|name| put(name, "1")));
    trial.commit(&vec![put("busy", "1"); 100]);
    let turns = |prefix: &str| {
        let topic = Topic::Prefix(prefix.into());
        let mut watcher = trial.reader().watch(topic, Some(version(4))).unwrap();
        let mut poll = || watcher.poll_event(&mut Context::from_waker(Waker::noop()));
        (1..).find(|_| poll() == Poll::Ready(Ok(None))).unwrap()
    };
    assert_eq!((turns("few/"), turns("many/")), (1, 100 / small_options().sizes.items_per_lock));
}

#[test]
fn a_change_wakes_the_watchers_of_all_its_prefixes_and_no_others() {
    for_each_seed(200, |seed| {
        let mut trial = Trial::start(seed);
        let mut name = |shortest| {
            let length = trial.rng.usize(shortest..5);
            String::from_iter((0..length).map(|_| trial.rng.char('a'..='c')))
        };
        let (prefixes, keys) = ([(); 20].map(|()| name(0)), [(); 3].map(|()| name(1)));
        let subscribe = |prefix: &String| trial.reader().subscribe(Topic::Prefix(prefix.clone()));
        let mut subscriptions = prefixes.each_ref().map(subscribe);
        trial.commit(&keys.each_ref().map(|key| put(key, "1")));
        for (prefix, subscription) in prefixes.iter().zip(&mut subscriptions) {
            let matches = keys.iter().any(|key| key.starts_with(prefix));
            assert_eq!(subscription.wait(Duration::ZERO), matches, "{prefix:?} for {keys:?}");
        }
    });
}

#[test]
fn appends_to_a_log_push_no_change_of_a_key_out_of_the_history() {
    let mut trial = with_history(3000);
    trial.commit(&[put("a", "1"), put("a", "2")]);
    let then = Timestamp(trial.wall_clock.load(Relaxed) + 5).system_time();
    for seqno in 0..200 {
        trial.pass_time(1);
        trial.write(append("l", seqno..seqno + 1)).unwrap();
    }
    assert_eq!(trial.reader().stats().oldest_version, version(0));
    assert_eq!(trial.reader().version_at(then), Ok(version(2)));
}
