//! Marks, the cursor and the mirror. A copy that is made with them must be the store itself, and must
//! never cost the store a write.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::clock::Timestamp;
use crate::shipping::{Cursor, EmptyDirectory, Keep, MarkedFrame, Mirror, Rebuild, Takeover};
use crate::simulation::*;
use crate::{Health, List, Op, Options, Reader, Store, Write, WriteError};

fn identified() -> Trial {
    let mut trial = Trial::start(0);
    trial.store().identify().unwrap();
    trial
}

fn copy_of(reader: &Reader, keep: &Keep) -> Rebuild {
    Rebuild::load(reader.backup().unwrap(), "backup", keep).unwrap()
}

/// Applies all that `cursor` has, and says whether the copy has reached the store.
fn catch_up(copy: &mut Rebuild, cursor: &mut Cursor, reader: &Reader) -> bool {
    loop {
        let before = copy.mark();
        cursor.read(before.serial, 500, |frame| assert!(copy.apply(frame, None))).unwrap();
        if copy.mark() == before {
            return Some(before) == reader.mark();
        }
    }
}

#[test]
fn a_backup_and_the_frames_after_it_are_the_store_through_compactions_and_crashes() {
    for_each_seed(20, |seed| {
        let mut options = small_options();
        options.sizes.bound_extra_bytes = 16 << 20;
        let mut trial = Trial::new(seed, options).opened();
        trial.store().identify().unwrap();
        let mut copy = copy_of(&trial.reader(), &Keep::Prefix(String::new()));
        for _ in 0..3 {
            let mut cursor = trial.store().cursor().unwrap();
            for _ in 0..40 {
                trial.commit_random(3);
                match trial.rng.u8(..20) {
                    0 => _ = trial.compact(),
                    1..=4 => _ = trial.store().housekeeper().step().unwrap(),
                    _ => {}
                }
            }
            assert!(catch_up(&mut copy, &mut cursor, &trial.reader()));
            trial.restart(Crash::PowerCut);
            assert_eq!(trial.reader().mark(), Some(copy.mark()));
        }
        let stored = trial.reader().list(&List { limit: 1000, ..List::new("") }).unwrap().entries;
        let now = Timestamp(trial.wall_clock.load(Relaxed)).system_time();
        assert_eq!(copy.into_entries(Some(now)), stored);
    });
}

#[test]
fn a_store_knows_its_past_from_a_fork_after_the_log_is_gone() {
    let mut trial = identified();
    trial.write(put("a", "shared")).unwrap();
    let shared = trial.reader().mark().unwrap();
    let mut fork =
        trial.fork(SimulatedDisk::holding(1, &trial.disk.files()), trial.model.clone()).opened();
    let [ours, theirs] = [&mut trial, &mut fork].map(|trial| {
        trial.write(put("a", "the same write")).unwrap();
        trial.compact();
        trial.restart(Crash::Kill);
        trial.reader().mark().unwrap()
    });
    assert_eq!(
        (ours.store, ours.serial, ours.version),
        (theirs.store, theirs.serial, theirs.version)
    );
    let has_passed = [shared, ours, theirs].map(|it| fork.reader().has_passed(it.run, it.serial));
    assert_eq!(has_passed, [true, false, true]);
}

#[test]
fn a_cursor_that_is_never_read_keeps_the_disk_bounded() {
    let mut trial = identified();
    let (mut cursor, mut copy) =
        (trial.store().cursor().unwrap(), copy_of(&trial.reader(), &Keep::Counts));
    let mut most_held = 0;
    for _ in 0..1500 {
        trial.write(put("a", [1; 1000])).unwrap();
        most_held = most_held.max(trial.store().held_bytes());
    }
    let limit = trial.options.sizes.bound_extra_bytes;
    assert!((1..limit + 2000).contains(&most_held), "{most_held}");
    assert!(!catch_up(&mut copy, &mut cursor, &trial.reader()));

    cursor.skip_to_end();
    let mut copy = copy_of(&trial.reader(), &Keep::Counts);
    trial.write(put("b", "later")).unwrap();
    assert!(catch_up(&mut copy, &mut cursor, &trial.reader()));
}

#[test]
fn held_segments_are_let_go_when_others_fill_the_disk() {
    let mut trial = identified();
    let _cursor = trial.store().cursor().unwrap();
    trial.write(put("a", "unread")).unwrap();
    trial.compact();
    assert!(trial.store().held_bytes() > 0);
    let used_bytes = trial.disk.machine().used_bytes();
    trial.disk.machine().capacity_bytes = used_bytes;
    trial.store().housekeeper().inspect().unwrap();
    assert_eq!(trial.store().held_bytes(), 0);
}

/// Keeps the last frame, and what readers saw while the store waited for it.
struct Spy {
    reader: Reader,
    seen: Mutex<(Vec<u8>, u64)>,
}

impl Mirror for Spy {
    fn send<'a>(&'a self, frame: MarkedFrame) -> Box<dyn FnOnce() -> io::Result<()> + 'a> {
        let (bytes, version) = (frame.bytes().to_vec(), frame.mark().version.get());
        Box::new(move || {
            *self.seen.lock() = (bytes, self.reader.version().get());
            if version < 3 { Ok(()) } else { Err(io::Error::other("gone")) }
        })
    }
}

#[test]
fn a_write_shows_only_once_it_is_mirrored_and_a_copy_can_adopt_its_frame() {
    let mut trial = identified();
    trial.write(put("a", "one")).unwrap();
    let mut behind =
        trial.fork(SimulatedDisk::holding(1, &trial.disk.files()), trial.model.clone()).opened();
    let spy = Arc::new(Spy { reader: trial.reader(), seen: Mutex::default() });
    trial.store().set_mirror(spy.clone());
    trial.write(put("a", "two")).unwrap();
    let (frame, version_meanwhile) = spy.seen.lock().clone();
    assert_eq!(version_meanwhile, 1);

    let frame = MarkedFrame::parse(&frame).unwrap();
    behind.store().adopt(&[frame]).unwrap();
    assert!(behind.store().adopt(&[frame]).is_err());
    behind.model = trial.model.clone();
    behind.restart(Crash::PowerCut);
    assert_eq!(behind.reader().mark(), trial.reader().mark());

    let answers = trial.store().commit(&[put("a", "three")]);
    assert!(matches!(answers[..], [Err(WriteError::OutcomeUnknown(_))]));
    assert_eq!(
        (trial.reader().version(), trial.reader().stats().health),
        (version(2), Health::Failed)
    );
}

#[test]
fn a_takeover_keeps_the_identity_and_a_restore_does_not() {
    let mut trial = identified();
    let (mut cursor, mut midway) =
        (trial.store().cursor().unwrap(), copy_of(&trial.reader(), &Keep::Everything));
    trial.commit(&[put("a", "one"), Write::new([Op::Delete(key("a"))])]);
    cursor.read(1, 1, |frame| assert!(midway.apply(frame, Some(version(1))))).unwrap();
    let (whole, last) =
        (copy_of(&trial.reader(), &Keep::Everything), trial.reader().mark().unwrap());

    let [restored, successor] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    midway.install(EmptyDirectory::take(restored.path()).unwrap(), version(1 << 52)).unwrap();
    let restored = Store::open(&restored, Options::default()).unwrap().reader();
    assert_eq!((restored.mark(), restored.version()), (None, version((1 << 52) + (1 << 32))));
    assert_eq!(restored.get(&key("a")).unwrap().value(), b"one");

    let small_disk = SimulatedDisk::new(0);
    small_disk.machine().capacity_bytes = 100 << 10;
    assert!(whole.require_room(&small_disk.directory().unwrap()).unwrap_err().is_disk_full());
    let directory = EmptyDirectory::take(successor.path()).unwrap();
    whole.install_as_replica(directory).unwrap();
    let mut replica = Store::open(&successor, Options::default()).unwrap();
    replica.adopt(&[Takeover::after(last, 0).unwrap().frame()]).unwrap();
    drop(replica);
    let successor = Store::open(&successor, Options::default()).unwrap().reader();
    let first = successor.mark().unwrap();
    assert!(first.store == last.store && first.version == successor.version());
    assert!(first.version > version(1 << 32) && successor.has_passed(last.run, last.serial));
    trial.write(put("a", "the old store goes on")).unwrap();
    assert!(!trial.reader().has_passed(first.run, first.serial));
}
