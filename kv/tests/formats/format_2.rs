//! Every release must read these files of format 2. They are frozen: never write them again.
//!
//! They hold every kind of record and of remembered result that format 2 added, once under `early/`
//! in the snapshot and once under `late/` in the log. The clock stood at the start of the year 2900.

use std::error::Error;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kv::{
    History, Key, List, Op, OpFailure, OpResult, Options, Store, Topic, Version, Write, WriteError,
};

use crate::frozen;

const HOUR: Duration = Duration::from_secs(3600);

fn time(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(29_348_006_400_000 + millis)
}

fn assert_holds_the_data(store: &mut Store) -> Result<(), Box<dyn Error>> {
    let reader = store.reader();
    let leases = reader.list_leases(Version::default(), 10).0;
    let leases =
        Vec::from_iter(leases.into_iter().map(|it| (it.id.get(), it.ttl, it.keys, it.owner)));
    let ada = || Key::new("ada").ok();
    let expected =
        [(1, HOUR, 1, ada()), (4, 2 * HOUR, 0, None), (5, HOUR, 1, ada()), (8, 2 * HOUR, 0, None)];
    assert_eq!(leases, expected);

    for (half, number) in [("early", 0), ("late", 1)] {
        let (base, key) = (4 * number, |name: &str| Key::new(format!("{half}/{name}")));
        let entries = reader.list(&List::new(half))?.entries;
        let found = Vec::from_iter(entries.iter().map(|(key, it)| {
            let attributes = (it.expires_at(), it.lease(), it.claimed_until(), it.attempts());
            (key.clone(), it.version().get() - base, it.value(), attributes)
        }));
        let claimed = (Some(time(number) + 2 * HOUR), None, Some(time(number + 1) + HOUR), 1);
        let expected: [(_, _, &[u8], _); 4] = [
            (key(&format!("jobs/{:016}-005", base + 3))?, 4, b"job", claimed),
            (key(&format!("jobs/{:016}-003", base + 4))?, 4, b"next", Default::default()),
            (key("leased")?, 3, b"held", (None, Version::new(base + 1), None, 0)),
            (key("plain")?, 3, &[0, 255, 10], Default::default()),
        ];
        assert_eq!(found, expected);

        let id = number as u8 + 1;
        let retry = Write::default().idempotent([id; 16], [11 * id; 16]);
        let append = |log| Write::new([Op::AppendNext { log, value: "1".into() }]);
        let writes =
            [retry, append(key("closed")?), append(key("forgotten")?), append(key("events")?)];
        let mut answers =
            store.commit(&writes).into_iter().map(|answer| answer.map(|it| it.results));
        let remembered = vec![
            OpResult::Claimed { jobs: vec![entries[0].clone()], dead: 0 },
            OpResult::Found(entries[2].0.clone(), entries[2].1.clone()),
            OpResult::AppendedAt(0),
            OpResult::Pushed(entries[1].0.clone()),
            OpResult::Granted,
            OpResult::Deleted(1),
            OpResult::Deleted(1),
            OpResult::Deleted(1),
        ];
        assert_eq!(answers.next().transpose()?, Some(remembered));
        let closed = answers.next();
        assert!(matches!(
            closed,
            Some(Err(WriteError::OpFailed { failure: OpFailure::LogClosed, .. }))
        ));
        let appended = answers.collect::<Result<Vec<_>, _>>()?;
        assert_eq!(appended, [[OpResult::AppendedAt(0)], [OpResult::AppendedAt(1)]]);
    }
    Ok(())
}

#[test]
fn the_data_directory_opens_with_times_and_authors() {
    let copy = frozen::copy_of_directory("format-2").unwrap();
    assert_eq!(kv::check(&copy).unwrap().version.get(), 8);
    let mut store = Store::open(&copy, Options::default()).unwrap();
    let events = store.reader().history(&History::new(Topic::Prefix("".into()))).unwrap().events;
    let stamps = Vec::from_iter(events.iter().map(|it| (it.time, it.by.as_ref().map(Key::as_str))));
    assert_eq!(
        stamps,
        [(Some(time(2)), Some("a name that is é and long")), (Some(time(1)), Some("ada"))]
    );
    assert_holds_the_data(&mut store).unwrap();
}

#[test]
fn the_backup_restores() {
    let (backup, directory) = (frozen::backup("format-2"), tempfile::tempdir().unwrap());
    assert_eq!(kv::verify_backup(&backup).unwrap().version.get(), 8);
    kv::restore(&backup, &directory).unwrap();
    assert_holds_the_data(&mut Store::open(&directory, Options::default()).unwrap()).unwrap();
}
