//! `kvctl log`.

use std::thread;

use crate::rig::Rig;

#[test]
fn a_log_is_extended_read_and_truncated() {
    let rig = Rig::start(&[]);
    rig.fails(1, &["log", "head", "a/b"]);
    assert_eq!(rig.ok(&["log", "append", "a/b", "zero"]), "0\n");
    rig.fails(1, &["log", "append", "a/b", "late", "--seqno", "0"]);
    assert_eq!(rig.ok(&["log", "append", "a/b", "one", "--seqno", "1"]), "1\n");
    assert_eq!(rig.ok(&["log", "scan", "a/b"]), "0\tzero\n1\tone\n");
    rig.fails(1, &["log", "truncate", "a/b", "--below", "2"]);
    assert_eq!(rig.ok(&["log", "truncate", "a/b", "--below", "1"]), "1 deleted\n");
    assert!(rig.fails(3, &["log", "scan", "a/b", "--from", "0"]).contains("starts at --from 1"));
    assert_eq!(rig.ok(&["log", "scan", "a/b", "--from", "1"]), "1\tone\n");
    assert_eq!(rig.ok(&["log", "scan", "a/b"]), "1\tone\n");
    assert_eq!(rig.ok(&["log", "head", "a/b"]), "1\tone\n");
    assert_eq!(rig.ok(&["log", "list"]), "a/b\t1\t1\n");
}

#[test]
fn a_deleted_log_stays_closed_until_it_is_forgotten() {
    let rig = Rig::start(&[]);
    rig.fails(1, &["log", "delete", "a/b"]);
    rig.ok(&["log", "append", "a/b", "old"]);
    assert_eq!(rig.json(&["log", "delete", "a/b"])["closed"], true);
    assert_eq!(rig.ok(&["log", "list"]), "");
    assert!(rig.fails(1, &["log", "append", "a/b", "stale"]).contains("closed"));
    rig.fails(1, &["log", "append", "a/b", "stale", "--seqno", "0"]);
    assert_eq!(rig.json(&["log", "delete", "a/b", "--forget"])["closed"], false);
    assert_eq!(rig.ok(&["log", "append", "a/b", "new"]), "0\n");
}

#[test]
fn racing_appends_each_win_a_number_and_a_follower_sees_them_across_a_restart() {
    let mut rig = Rig::start(&[]);
    let mut follower = rig.spawn(&["log", "scan", "l", "--follow", "--limit", "9"]);
    let mut won: Vec<_> = thread::scope(|scope| {
        let rig = &rig;
        let append =
            move |name| format!("{}\t{name}", rig.ok(&["log", "append", "l", name]).trim());
        let racers =
            ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| scope.spawn(move || append(name)));
        racers.map(|racer| racer.join().unwrap()).into()
    });
    won.sort();
    for entry in won {
        assert_eq!(follower.line(), entry);
    }
    rig.kill();
    rig.restart();
    rig.ok(&["log", "append", "l", "last"]);
    assert_eq!(follower.line(), "8\tlast");
    assert_eq!(follower.finish().0, 0);
}

#[test]
fn a_follower_stops_when_its_log_is_forgotten_and_started_again() {
    let rig = Rig::start(&[]);
    let client = rig.client();
    client.log_append_next("l", "old").unwrap();
    let mut follower = rig.spawn(&["log", "scan", "l", "--follow", "--limit", "2"]);
    assert_eq!(follower.line(), "0\told");
    client.log_forget("l").unwrap();
    for entry in ["skipped", "next"] {
        client.log_append_next("l", entry).unwrap();
    }
    let (code, errors) = follower.finish();
    assert!(code == 3 && errors.contains("has been deleted"), "{code}: {errors}");
}
