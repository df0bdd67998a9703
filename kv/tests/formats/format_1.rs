//! Every release must read these files of format 1. They are frozen: never write them again.
//!
//! They hold every kind of frame, of record and of remembered result, and were written with the
//! clock at the start of the year 2900, so that nothing in them expires.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kv::{Change, Key, List, OpResult, Options, Scan, Store, Topic, Version, Write};

use crate::frozen;

const LAST_VERSION: u64 = 15;

fn an_hour_after_writing(more_millis: u64) -> Option<SystemTime> {
    Some(UNIX_EPOCH + Duration::from_millis(29_348_006_400_000 + 3_600_000 + more_millis))
}

fn assert_holds_the_data(store: &mut Store) -> Result<(), Box<dyn std::error::Error>> {
    let reader = store.reader();
    let page = reader.list(&List::new(""))?;
    let keys = Vec::from_iter(page.entries.iter().map(|(key, entry)| {
        (key.as_str(), entry.version().get(), entry.value(), entry.expires_at())
    }));
    let expected: [(_, _, &[u8], _); 6] = [
        ("binary/é and a long name", 3, &[0, 255, 10], None),
        ("early", 9, b"-3", an_hour_after_writing(0)),
        ("empty", 2, b"", None),
        ("late", 15, b"-3", an_hour_after_writing(1)),
        ("lease", 4, b"brief", an_hour_after_writing(0)),
        ("plain", 10, b"new", None),
    ];
    assert_eq!(keys, expected);

    let logs = reader.list_logs("", "", 10).0;
    let logs = Vec::from_iter(logs.iter().map(|log| (log.name.as_str(), log.first, log.head)));
    assert_eq!(logs, [("early", 0, 0), ("events", 2, 4), ("late", 0, 0)]);
    let events = reader.scan_log(&Key::new("events")?, &Scan::new(0))?.entries;
    let events = Vec::from_iter(events.iter().map(|(_, it)| (it.version().get(), it.value())));
    assert_eq!(events, [(7, &b"2"[..]), (13, b"3"), (13, b"4")]);

    // One answer is remembered in the snapshot, and one in the log.
    let (lease, entry) = page.entries[4].clone();
    for (id, version, more_millis) in [(1, 9, 0), (2, 15, 1)] {
        let answer =
            store.commit(&[Write::default().idempotent([id; 16], [11 * id; 16])]).remove(0)?;
        let results = [
            OpResult::Created,
            OpResult::Replaced,
            OpResult::Deleted(0),
            OpResult::Found(lease.clone(), entry.clone()),
            OpResult::NotFound,
            OpResult::Added(-3),
            OpResult::Touched(an_hour_after_writing(more_millis)),
            OpResult::Appended,
        ];
        assert!(answer.replayed);
        assert_eq!((answer.version.get(), &answer.results[..]), (version, &results[..]));
    }
    Ok(())
}

#[test]
fn the_data_directory_opens_with_its_history_and_takes_writes() {
    let copy = frozen::copy_of_directory("format-1").unwrap();
    assert_eq!(kv::check(&copy).unwrap().version.get(), LAST_VERSION);
    let mut store = Store::open(&copy, Options::default()).unwrap();
    assert_holds_the_data(&mut store).unwrap();

    let mut watcher = store.reader().watch(Topic::Prefix(String::new()), Version::new(10)).unwrap();
    for (name, change) in [("deleted", Change::Delete), ("swept", Change::Expire)] {
        let changes = watcher.next_event().unwrap().unwrap().changes;
        assert_eq!(changes, [(Key::new(name).unwrap(), change)]);
    }
    let written = store.commit(&[Write::put(Key::new("new").unwrap(), "1")]).remove(0).unwrap();
    assert_eq!(written.version.get(), LAST_VERSION + 1);
}

#[test]
fn the_backup_restores() {
    let (backup, directory) = (frozen::backup("format-1"), tempfile::tempdir().unwrap());
    assert_eq!(kv::verify_backup(&backup).unwrap().version.get(), LAST_VERSION);
    kv::restore(&backup, &directory).unwrap();
    assert_holds_the_data(&mut Store::open(&directory, Options::default()).unwrap()).unwrap();
}
