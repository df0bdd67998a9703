//! A store is bound to the directory that it opened, whatever becomes of that directory's name.

#![cfg(test)]

use std::path::Path;
use std::sync::mpsc;
use std::{fs, thread};

use kv::{Error, Fault, Health, Key, Options, Store, Write, WriteError};
use tempfile::tempdir;

const SEGMENT: &str = "log-0000000001";

fn open(path: impl AsRef<Path>) -> Store {
    Store::open(path, Options::default()).unwrap()
}

fn put(store: &mut Store, name: &str) -> Result<(), WriteError> {
    store.commit(&[Write::put(Key::new(name).unwrap(), "value")]).remove(0).map(drop)
}

/// Runs the housekeeper until it has reported a failure, and gives that.
fn next_failure(store: &Store) -> Error {
    let (housekeeper, (report, reports)) = (store.housekeeper(), mpsc::channel());
    thread::spawn(move || housekeeper.run(|error| drop(report.send(error))));
    reports.recv().unwrap()
}

#[test]
fn no_write_is_acknowledged_into_a_file_that_has_lost_its_name() {
    let mishaps: [fn(&Path); 3] = [
        |data| fs::remove_dir_all(data).unwrap(),
        |data| fs::rename(data.join(SEGMENT), data.join("elsewhere")).unwrap(),
        |data| {
            fs::copy(data.join(SEGMENT), data.join("copy")).unwrap();
            fs::rename(data.join("copy"), data.join(SEGMENT)).unwrap();
        },
    ];
    for mishap in mishaps {
        let parent = tempdir().unwrap();
        let mut store = open(parent.path().join("data"));
        put(&mut store, "before").unwrap();
        mishap(&parent.path().join("data"));

        assert!(matches!(put(&mut store, "after"), Err(WriteError::OutcomeUnknown(_))));
        assert!(matches!(put(&mut store, "later"), Err(WriteError::Unavailable(_))));
        let stats = store.reader().stats();
        assert_eq!((stats.health, stats.keys), (Health::Failed, 1));
        assert!(stats.cause.unwrap().contains("was deleted or replaced"));
    }
}

#[test]
fn an_idle_store_notices_too() {
    let directory = tempdir().unwrap();
    let store = open(&directory);
    fs::remove_file(directory.path().join(SEGMENT)).unwrap();
    assert!(matches!(next_failure(&store), Error::Failed(_)));
    assert_eq!(store.reader().stats().health, Health::Failed);
}

#[test]
fn a_lost_snapshot_is_written_again_from_memory() {
    let directory = tempdir().unwrap();
    let mut store = open(&directory);
    put(&mut store, "a").unwrap();
    store.housekeeper().compact().unwrap();
    fs::remove_file(directory.path().join("snapshot-0000000002")).unwrap();
    assert!(matches!(next_failure(&store), Error::Damaged(it) if it.fault == Fault::Missing));
    while store.housekeeper().step().unwrap() {}
    store.close().unwrap();
    assert_eq!(open(&directory).recovered().keys, 1);
}

#[test]
fn a_store_that_is_moved_aside_leaves_its_successor_alone() {
    let parent = tempdir().unwrap();
    let [data, old] = ["data", "old"].map(|name| parent.path().join(name));
    let mut first = open(&data);
    put(&mut first, "a").unwrap();
    fs::rename(&data, &old).unwrap();
    let mut second = open(&data);
    for (store, name) in [(&mut second, "x"), (&mut first, "b")] {
        put(store, name).unwrap();
        store.housekeeper().compact().unwrap();
    }
    drop((first, second));
    assert_eq!([&old, &data].map(|path| kv::check(path).unwrap().keys), [2, 1]);
}

#[test]
fn deleting_the_lock_file_lets_nobody_in() {
    let directory = tempdir().unwrap();
    let _store = open(&directory);
    fs::remove_file(directory.path().join("lock")).unwrap();
    assert!(matches!(Store::open(&directory, Options::default()), Err(Error::Locked(_))));
    assert!(matches!(kv::check(&directory), Err(Error::Locked(_))));
}

#[test]
fn the_lock_of_the_first_release_excludes_and_is_excluded() {
    let directory = tempdir().unwrap();
    let store = open(&directory);
    let file = fs::File::open(directory.path().join("lock")).unwrap();
    assert!(file.try_lock().is_err());
    drop(store);
    file.try_lock().unwrap();
    assert!(matches!(Store::open(&directory, Options::default()), Err(Error::Locked(_))));
    assert!(matches!(kv::check(&directory), Err(Error::Locked(_))));
}
