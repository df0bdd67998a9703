//! The committer, the housekeeper, readers and backups, each on a thread of its own.

use std::io::Read;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::simulation::*;
use crate::{Entry, Error, List, Op, Options, ReadError, Reader, Topic, Write};

const ACCOUNTS: usize = 20;

fn transfer(rng: &mut fastrand::Rng) -> Write {
    let amount = rng.i64(1..100);
    let mut add = |by| {
        let key = key(&format!("account/{}", rng.usize(..ACCOUNTS)));
        Op::Add { key, by, min: i64::MIN, max: i64::MAX, ttl: None }
    };
    Write::new([add(amount), add(-amount)])
}

fn total<'a>(entries: impl Iterator<Item = &'a Entry>) -> i64 {
    entries.map(|entry| str::from_utf8(entry.value()).unwrap().parse::<i64>().unwrap()).sum()
}

fn assert_a_list_balances(reader: &Reader) {
    let page = reader.list(&List::new("")).unwrap();
    if page.next_after.is_none() {
        assert_eq!(total(page.entries.iter().map(|(_, entry)| entry)), 0);
    }
}

/// Raises its flag when it is dropped, so that a failure ends the other threads too.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn every_thread_sees_whole_transactions_while_snapshots_come_and_go() {
    for_each_seed(2, |seed| {
        let options =
            Options { history_bytes: [5000, 1 << 30][seed as usize % 2], ..small_options() };
        let mut trial = Trial::new(seed, options).opened();
        let (housekeeper, reader) = (trial.store().housekeeper(), trial.reader());
        let (loader, finished) = (Trial::new(0, small_options()), AtomicBool::new(false));
        let mut watcher = reader.watch(Topic::Prefix(String::new()), None).unwrap();
        let until_finished = |work: &mut dyn FnMut()| {
            while !finished.load(Relaxed) {
                work();
                thread::yield_now();
            }
        };
        let mut trial = thread::scope(|scope| {
            // Dropping it closes the store, which is what ends `run`.
            let mut trial = trial;
            let keeper = scope.spawn(|| housekeeper.run(|error| panic!("{error}")));
            thread::scope(|scope| {
                let _finish = Finish(&finished);
                scope.spawn(|| until_finished(&mut || assert_a_list_balances(&reader)));
                scope.spawn(|| {
                    until_finished(&mut || {
                        let mut bytes = Vec::new();
                        reader.backup().unwrap().read_to_end(&mut bytes).unwrap();
                        let state = loader.load_backup(&bytes).unwrap().state;
                        assert_eq!(
                            total(
                                state
                                    .keys
                                    .range((Bound::Unbounded, Bound::Unbounded))
                                    .map(|it| it.1)
                            ),
                            0
                        );
                    });
                });
                scope.spawn(|| {
                    until_finished(&mut || {
                        let expected = watcher.version().next();
                        match watcher.next_event() {
                            Ok(event) => assert!(event.is_none_or(|it| it.version == expected)),
                            Err(error) => assert!(matches!(error, ReadError::Gone(_))),
                        }
                    });
                });
                while reader.stats().snapshots < 15 && !keeper.is_finished() {
                    let writes = [(); 3].map(|()| transfer(&mut trial.rng));
                    trial.commit(&writes);
                    if trial.rng.u8(..) == 0 {
                        trial.compact();
                    }
                }
            });
            trial.close();
            trial
        });
        trial.restart(Crash::PowerCut);
    });
}

#[test]
fn a_running_housekeeper_reports_a_failure_and_tries_again() {
    let mut trial = Trial::start(0);
    trial.write(put("a", [1; 5000])).unwrap();
    trial.plan(Trigger::Sync(Purpose::SnapshotContent), Mishap::Error);
    let (housekeeper, (report, reports)) = (trial.store().housekeeper(), mpsc::channel());
    let keeper = thread::spawn(move || housekeeper.run(|error| report.send(error).unwrap()));
    assert!(matches!(reports.recv(), Ok(Error::Io { action: "sync", .. })));
    while trial.reader().stats().snapshots == 0 {
        assert_eq!(
            reports.recv_timeout(Duration::from_millis(10)).ok().map(|it| it.to_string()),
            None
        );
        assert!(!keeper.is_finished());
    }
    trial.close();
    keeper.join().unwrap();
}

#[test]
fn a_commit_wakes_a_watcher_that_is_waiting() {
    let mut trial = Trial::start(0);
    let mut watcher = trial.reader().watch(Topic::Key(key("a")), None).unwrap();
    let waiter = thread::spawn(move || (watcher.wait(Duration::MAX), watcher.next_event()));
    trial.commit(&[put("b", "1"), put("a", "1")]);
    let (woken, event) = waiter.join().unwrap();
    assert!(woken && event.unwrap().unwrap().version == version(2));
}

#[test]
fn a_large_delete_leaves_the_history_of_an_idle_store() {
    let mut trial = Trial::new(0, Options { history_bytes: 1000, ..small_options() }).opened();
    trial.write(put("large", vec![1; 2 << 20])).unwrap();
    trial.write(Write::delete(key("large"))).unwrap();
    let (housekeeper, reader) = (trial.store().housekeeper(), trial.reader());
    assert_eq!(reader.stats().oldest_version, version(1));
    let keeper = thread::spawn(move || housekeeper.run(|error| panic!("{error}")));
    let start = Instant::now();
    while reader.stats().oldest_version < version(2) {
        assert!(start.elapsed() < Duration::from_secs(60) && !keeper.is_finished());
        thread::sleep(Duration::from_millis(10));
    }
    trial.close();
    keeper.join().unwrap();
}
