//! The store and its offline tools on a real directory.

#![cfg(test)]

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use kv::{Condition, Error, Key, Options, ReadError, Repair, Store, Topic, Version, Write};
use tempfile::tempdir;

const SEGMENT: &str = "log-0000000001";

fn open(path: impl AsRef<Path>) -> Store {
    Store::open(path, Options::default()).unwrap()
}

fn put(store: &mut Store, name: &str) -> Version {
    store.commit(&[Write::put(Key::new(name).unwrap(), "value")]).remove(0).unwrap().version
}

fn back_up(store: &Store, path: &Path) {
    io::copy(&mut store.reader().backup().unwrap(), &mut fs::File::create(path).unwrap()).unwrap();
}

fn files(path: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_directory_has_one_owner_at_a_time() {
    let (directory, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let (store, backup) = (open(&directory), elsewhere.path().join("backup"));
    back_up(&store, &backup);
    assert!(matches!(Store::open(&directory, Options::default()), Err(Error::Locked(_))));
    assert!(matches!(kv::check(&directory), Err(Error::Locked(_))));
    assert!(matches!(Repair::plan(&directory), Err(Error::Locked(_))));
    assert!(matches!(kv::restore(&backup, &directory), Err(Error::Locked(_))));

    let _outlives_the_store = (store.reader(), store.housekeeper());
    drop(store);
    open(&directory);
}

#[test]
fn the_files_are_private_and_foreign_ones_are_left_alone() {
    let parent = tempdir().unwrap();
    let directory = parent.path().join("new/data");
    let mut store = open(&directory);
    put(&mut store, "a");
    store.housekeeper().compact().unwrap();
    for path in files(&directory).keys().chain([&directory]) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    drop(store);

    let foreign = ["lost+found", "log-1", "log-0000000001.bak", "notes.tmp"];
    fs::create_dir(directory.join(foreign[0])).unwrap();
    foreign[1..].iter().for_each(|name| fs::write(directory.join(name), "mine").unwrap());
    let mut store = open(&directory);
    assert_eq!(put(&mut store, "b").get(), 2);
    store.housekeeper().compact().unwrap();
    assert!(foreign.iter().all(|name| directory.join(name).exists()));
}

#[test]
fn a_check_reports_a_torn_tail_and_changes_nothing() {
    let directory = tempdir().unwrap();
    assert!(matches!(kv::check(&directory), Err(Error::NoStore(_))));
    assert!(files(&directory).is_empty());
    put(&mut open(&directory), "a");
    let mut segment = fs::read(directory.path().join(SEGMENT)).unwrap();
    segment[4120..4130].fill(1);
    fs::write(directory.path().join(SEGMENT), segment).unwrap();

    let before = files(&directory);
    let summary = kv::check(&directory).unwrap();
    assert_eq!((summary.keys, summary.records, summary.torn_bytes), (1, 1, 10));
    assert!(files(&directory) == before);
    assert_eq!(open(&directory).recovered(), &summary);
    assert_eq!(kv::check(&directory).unwrap().torn_bytes, 0);
}

#[test]
fn a_repair_is_the_way_out_of_damage_and_keeps_the_damaged_file() {
    let directory = tempdir().unwrap();
    let mut store = open(&directory);
    let last = ["kept", "rotten", "lost"].map(|name| put(&mut store, name))[2];
    drop(store);
    let path = directory.path().join(SEGMENT);
    let mut segment = fs::read(&path).unwrap();
    let offset = segment.windows(6).position(|bytes| bytes == b"rotten").unwrap();
    segment[offset] ^= 1;
    fs::write(&path, &segment).unwrap();

    let refusal = Store::open(&directory, Options::default()).unwrap_err().to_string();
    assert!(refusal.contains(SEGMENT) && refusal.contains("offset 116"), "{refusal}");
    assert_eq!(kv::check(&directory).unwrap_err().to_string(), refusal);
    let plan = Repair::plan(&directory).unwrap().unwrap();
    assert_eq!((plan.kept().version.get(), plan.last_seen()), (1, last));
    let repaired = plan.apply().unwrap();
    assert!(fs::read(&repaired.kept_aside[0]).unwrap() == segment);

    let mut store = open(&directory);
    assert_eq!(store.recovered().keys, 1);
    assert!(put(&mut store, "new") > repaired.version && repaired.version > last);
}

#[test]
fn a_restored_store_never_reuses_a_version_that_came_after_the_backup() {
    let parent = tempdir().unwrap();
    let [old, new, backup] = ["old", "new", "backup"].map(|name| parent.path().join(name));
    let mut store = open(old);
    put(&mut store, "a");
    back_up(&store, &backup);
    let lost = put(&mut store, "a");

    kv::restore(&backup, &new).unwrap();
    let (mut store, key) = (open(new), Key::new("a").unwrap());
    assert!(put(&mut store, "a") > lost);
    let stale = Write::delete(key.clone()).check(key.clone(), Condition::Version(lost));
    assert!(store.commit(&[stale])[0].is_err());
    assert!(matches!(store.reader().watch(Topic::Key(key), Some(lost)), Err(ReadError::Gone(_))));
}

#[test]
fn a_restore_refuses_a_directory_with_data_and_a_backup_that_is_cut_short() {
    let parent = tempdir().unwrap();
    let [used, new, backup] = ["used", "new", "backup"].map(|name| parent.path().join(name));
    let mut store = open(&used);
    put(&mut store, "a");
    back_up(&store, &backup);
    drop(store);
    let before = files(&used);
    assert!(matches!(kv::restore(&backup, &used), Err(Error::NotEmpty(_))));
    assert!(files(&used) == before);

    let bytes = fs::read(&backup).unwrap();
    fs::write(&backup, &bytes[..bytes.len() - 1]).unwrap();
    assert!(matches!(kv::restore(&backup, &new), Err(Error::Damaged(_))));
    assert!(!new.exists());

    // A store that was started but never written holds no data.
    fs::write(&backup, bytes).unwrap();
    open(&new).housekeeper().step().unwrap();
    assert_eq!(kv::restore(&backup, &new).unwrap().keys, 1);
    assert_eq!(open(&new).recovered().keys, 1);
}
