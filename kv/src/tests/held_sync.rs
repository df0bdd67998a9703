//! Nothing shows a write before its sync has returned, and no read waits for that.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::simulation::*;
use crate::{List, Op, Topic, Write};

/// Commits `writes`, and runs `meanwhile` on this thread while their sync is held.
fn while_syncing(trial: &mut Trial, writes: &[Write], meanwhile: impl FnOnce()) {
    let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    trial.disk.during_next_sync(move || {
        arrive.send(()).unwrap();
        let _ = released.recv();
    });
    thread::scope(|scope| {
        let _release = release;
        let committer = scope.spawn(|| trial.commit(writes));
        arrived.recv().unwrap();
        meanwhile();
        assert!(!committer.is_finished(), "an answer came before the sync");
    });
}

#[test]
fn readers_see_the_old_state_at_once_and_no_event() {
    let mut trial = Trial::start(0);
    trial.write(put("k", "old")).unwrap();
    let reader = trial.reader();
    let mut watcher = reader.watch(Topic::Prefix(String::new()), None).unwrap();
    let mut follower = reader.subscribe(Topic::Log(key("l")));
    let leans_on_it = Write::new([Op::Get(key("k")), Op::Delete(key("absent"))]);

    while_syncing(&mut trial, &[put("k", "new"), leans_on_it, append("l", 0..1)], || {
        assert_eq!(reader.get(&key("k")).unwrap().value(), b"old");
        assert_eq!(reader.list(&List::new("")).unwrap().version, version(1));
        assert_eq!(reader.query(&Write::default()).unwrap().version, version(1));
        assert_eq!((reader.stats().version, reader.log_head(&key("l"))), (version(1), None));
        assert_eq!(watcher.next_event(), Ok(None));
        assert!(!follower.wait(Duration::ZERO));
    });
    assert_eq!(reader.get(&key("k")).unwrap().value(), b"new");
    assert_eq!(watcher.next_event().unwrap().unwrap().version, version(2));
    assert!(follower.wait(Duration::ZERO));
}

#[test]
fn a_key_renewed_just_before_its_deadline_never_vanishes() {
    let mut trial = Trial::start(0);
    trial.write(put_for("lock", 100)).unwrap();
    trial.pass_time(99);
    let (reader, wall_clock) = (trial.reader(), trial.wall_clock.clone());
    let renew = Write::new([Op::Touch { key: key("lock"), ttl: Some(Duration::from_secs(1)) }]);

    while_syncing(&mut trial, &[renew], || {
        wall_clock.fetch_add(50, Relaxed);
        assert_eq!(reader.get(&key("lock")).unwrap().version(), version(1));
        assert_eq!(reader.list(&List::new("")).unwrap().entries.len(), 1);
    });
    assert_eq!(reader.get(&key("lock")).unwrap().version(), version(2));
}
