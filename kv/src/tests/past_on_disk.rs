//! What has left the history in memory is read from older files, for as long as they are kept.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::clock::Timestamp;
use crate::simulation::*;
use crate::{History, Options, ReadError, Topic, Write, WriteError};

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;

fn with_room(history_disk_bytes: Option<u64>) -> Trial {
    Trial::new(0, Options { history_bytes: 2000, history_disk_bytes, ..small_options() }).opened()
}

/// Writes about `kilobytes` to other keys, with the snapshots that this calls for.
fn churn(trial: &mut Trial, kilobytes: usize) {
    for _ in 0..kilobytes {
        trial.pass_time(1);
        trial.write(put("busy", [1; 1000])).unwrap();
        trial.keep_house();
    }
}

/// What the housekeeper does over `hours`.
fn idle(trial: &mut Trial, hours: u64) {
    for _ in 0..hours {
        trial.pass_time(DAY_MILLIS / 24);
        trial.store().housekeeper().inspect().unwrap();
        trial.keep_house();
    }
}

fn is_on_disk(trial: &Trial, text: &str) -> bool {
    trial.disk.files().values().any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

#[test]
fn a_change_outlasts_other_writes_snapshots_and_a_crash() {
    let mut trial = with_room(None);
    trial.write(put("flag", "old").by(key("ada"))).unwrap();
    let then = Timestamp(trial.wall_clock.load(Relaxed)).system_time();
    trial.pass_time(1);
    trial.write(put("flag", "new").by(key("bob"))).unwrap();
    churn(&mut trial, 100);
    trial.restart(Crash::PowerCut);
    let reader = trial.reader();
    assert!(reader.oldest_in_memory() > version(90) && reader.stats().history_disk_bytes > 0);

    assert_eq!(reader.version_at(then), Ok(version(1)));
    assert_eq!(reader.get_at(&key("flag"), version(1)).unwrap().unwrap().value(), b"old");
    let mut watcher =
        reader.watch(Topic::Key(key("flag")), Some(version(1))).unwrap().with_previous();
    let event = watcher.next_event().unwrap().unwrap();
    assert_eq!(
        (event.by, event.previous[0].clone().unwrap().value()),
        (Some(key("bob")), &b"old"[..])
    );
    assert_eq!((watcher.next_event(), watcher.version()), (Ok(None), reader.version()));

    let (mut query, mut authors) = (History::new(Topic::Key(key("flag"))), Vec::new());
    query.before = Some(reader.version());
    while query.before.is_some() {
        let page = reader.history(&query).unwrap();
        authors.extend(page.events.into_iter().filter_map(|event| event.by));
        query.before = page.next_before;
    }
    assert_eq!(authors, ["bob", "ada"].map(key));
}

#[test]
fn a_first_write_too_large_for_the_first_segment_costs_no_history_at_a_restart() {
    let mut trial = with_room(None);
    trial.write(put("large", [7; 20_000])).unwrap();
    churn(&mut trial, 100);
    trial.restart(Crash::PowerCut);
    assert_eq!(trial.reader().stats().oldest_version, version(0));
}

#[test]
fn random_writes_read_back_from_the_disk_as_the_model_has_them() {
    for_each_seed(10, |seed| {
        let history_bytes = [0, 3000][seed as usize % 2];
        let options = Options { history_bytes, history_disk_bytes: None, ..small_options() };
        let mut trial = Trial::new(seed, options).opened();
        for _ in 0..30 {
            trial.commit_random(6);
            trial.pass_time(5);
            (0..4).for_each(|_| _ = trial.store().housekeeper().step().unwrap());
            trial.audit();
        }
        let stats = trial.reader().stats();
        assert!(stats.snapshots > 0 && stats.oldest_version == version(0), "{stats:?}");
    });
}

#[test]
fn it_keeps_to_its_room_and_uses_most_of_it() {
    let mut trial = with_room(Some(200 << 10));
    churn(&mut trial, 200);
    for _ in 0..100 {
        churn(&mut trial, 1);
        assert!((100 << 10..=200 << 10).contains(&trial.reader().stats().history_disk_bytes));
    }
    let oldest = trial.reader().stats().oldest_version;
    assert!(trial.reader().get_at(&key("busy"), oldest).unwrap().is_some());
    assert_eq!(
        trial.reader().get_at(&key("busy"), oldest.previous()),
        Err(ReadError::Gone(oldest))
    );
}

#[test]
fn it_gives_way_before_any_write_is_refused() {
    for hides_free_bytes in [false, true] {
        let stored = [Some(0), Some(u64::MAX)].map(|room| {
            let mut trial = with_room(room);
            trial.disk.machine().capacity_bytes = 400 << 10;
            trial.disk.machine().hides_free_bytes = hides_free_bytes;
            let mut store = {
                trial.close();
                trial.open_unchecked().unwrap()
            };
            (0..600).for_each(|_| drop(store.commit(&[put("busy", [1; 1000])]).remove(0).unwrap()));
            let mut is_stored =
                |n: &u32| match store.commit(&[put(&n.to_string(), [1; 1000])]).remove(0) {
                    Err(WriteError::DiskFull) => false,
                    answer => answer.map(|_| true).unwrap(),
                };
            let count = (0..).take_while(&mut is_stored).count();
            assert!(
                (0..count).all(|n| store.commit(&[Write::delete(key(&n.to_string()))])[0].is_ok())
            );
            count
        });
        assert!(stored[1] >= stored[0] * 9 / 10 && stored[1] > 100, "{stored:?}");
    }
}

#[test]
fn a_deleted_value_stays_until_it_ages_out_or_the_store_is_compacted() {
    for compacts in [false, true] {
        let mut trial = with_room(None);
        trial.commit(&[put("secret", "hunter2"), Write::delete(key("secret"))]);
        idle(&mut trial, 7 * 24);
        assert!(is_on_disk(&trial, "hunter2"));
        if compacts {
            _ = trial.compact()
        } else {
            idle(&mut trial, 2 * 24)
        }
        assert!(!is_on_disk(&trial, "hunter2"));
    }
}

#[test]
fn a_start_a_year_ahead_ages_nothing_out() {
    let mut trial = with_room(None);
    churn(&mut trial, 30);
    for step in [365, -365] {
        trial.crash(Crash::Kill);
        trial.step_clock(step * DAY_MILLIS as i64);
        trial.open().unwrap();
        for _ in 0..10 {
            trial.store().housekeeper().inspect().unwrap();
            churn(&mut trial, 1);
        }
    }
    idle(&mut trial, 48);
    assert_eq!(trial.reader().stats().oldest_version, version(0));
}

#[test]
fn damage_to_an_old_file_shortens_the_history_and_stops_no_start() {
    let mut trial = with_room(None);
    churn(&mut trial, 40);
    let mut trial =
        trial.with_files(&flipped(&trial.disk.files(), FIRST_SEGMENT, 2000, 0)).opened();
    let Err(ReadError::Gone(oldest)) = trial.reader().get_at(&key("busy"), version(3)) else {
        panic!()
    };
    assert!(oldest < version(20) && trial.reader().get_at(&key("busy"), oldest).is_ok());
    trial.store().housekeeper().inspect().unwrap();
    assert!(!trial.disk.names().contains(&FIRST_SEGMENT.to_owned()));
}

struct Notify(Sender<usize>, usize);

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        self.0.send(self.1).unwrap();
    }
}

#[test]
fn watchers_that_resume_at_once_share_their_scans() {
    let mut trial = with_room(None);
    trial.options.sizes.min_window_bytes = 1 << 20;
    (0..200).for_each(|n| drop(trial.write(put(&format!("k{n}"), "1"))));
    churn(&mut trial, 20);
    trial.restart(Crash::Kill);
    let calls_for = |count: usize| {
        let (before, (sender, woken)) = (trial.disk.machine().calls, channel());
        let watch =
            |n| trial.reader().watch(Topic::Key(key(&format!("k{n}"))), Some(version(0))).unwrap();
        let mut watchers = Vec::from_iter((0..count).map(watch));
        let mut poll = |n: usize| {
            let waker = Waker::from(Arc::new(Notify(sender.clone(), n)));
            match watchers[n].poll_event(&mut Context::from_waker(&waker)) {
                Poll::Ready(event) => event.unwrap().unwrap().version == version(n as u64 + 1),
                Poll::Pending => false,
            }
        };
        // The disk is held, as a slow one would be, until all have asked.
        let slow_disk = trial.disk.machine();
        let mut served = (0..count).filter(|n| poll(*n)).count();
        drop(slow_disk);
        while served < count {
            served += usize::from(poll(woken.recv_timeout(Duration::from_secs(60)).unwrap()));
        }
        trial.disk.machine().calls - before
    };
    assert!(calls_for(200) <= 3 * calls_for(1));
}

#[test]
fn a_time_finds_its_append_after_memory_has_dropped_the_stamp() {
    let mut trial = with_room(None);
    let then = Timestamp(trial.wall_clock.load(Relaxed) + 5).system_time();
    trial.write(put("a", "1")).unwrap();
    for seqno in 0..50 {
        trial.pass_time(1);
        trial.write(append("l", seqno..seqno + 1)).unwrap();
    }
    assert_eq!(trial.reader().version_at(then), Ok(version(6)));
}
