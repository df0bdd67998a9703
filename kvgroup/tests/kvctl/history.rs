//! `kvctl history`, and reading at a time.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use kvctl::wire::{Op, Txn};

use crate::harness::{Archive, eventually};
use crate::rig::Rig;

#[test]
fn the_history_says_who_changed_what_and_its_times_lead_back_to_it() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, "ada: 0123456789abcdef0123 write app/\n").unwrap();
    let rig = Rig::start(&["--tokens", tokens.path().to_str().unwrap()]);
    let run = |line: &str| {
        rig.ok(&line.split(' ').chain(["--token=0123456789abcdef0123"]).collect::<Vec<_>>())
    };
    run("put app/k one\x1b");
    let first = run("history app/k");
    let time = first.split('\t').nth(1).unwrap();
    assert_eq!(first, format!("1\t{time}\tada\tput\tapp/k\n"));
    let later = time.parse::<Timestamp>().unwrap().checked_add(SignedDuration::from_millis(2));
    eventually("the clock has moved on", || Timestamp::now() > *later.as_ref().unwrap());
    run("put app/other v");
    run("del app/k");

    let without_times = |text: String| -> Vec<String> {
        text.lines()
            .map(|line| line.splitn(3, '\t').step_by(2).collect::<Vec<_>>().join("\t"))
            .collect()
    };
    assert_eq!(
        without_times(run("history app/k --values")),
        ["3\tada\tdelete\tapp/k", "1\tada\tput\tapp/k\tone\\x1b"]
    );
    assert_eq!(
        without_times(run("history --prefix app/ --before 3 --limit 1")),
        ["2\tada\tput\tapp/other"]
    );
    assert!(run("history app/k --json").starts_with(r#"{"version":3,"time":""#));

    assert_eq!(run(&format!("get app/k --at {time}")), "one\x1b");
    assert_eq!(run(&format!("list app/ --at {time}")), "app/k\n");
    assert_eq!(run("list app/ --at 0s"), "app/other\n");
}

#[test]
fn the_history_goes_through_every_page_and_says_where_it_ends() {
    let mut rig = Rig::start(&[]);
    for _ in 0..3 {
        let ops: Vec<_> = (0..700).map(|n| Op::put(format!("k{n}"), "")).collect();
        rig.client().txn(&Txn::new([], ops)).unwrap();
    }
    let [all, notes] = rig.run(0, &["history"]);
    assert!(all.lines().count() == 2100 && notes.contains("the store's first write"), "{notes}");
    let [some, notes] = rig.run(0, &["history", "--limit", "1001"]);
    assert!(some.lines().count() == 1400 && notes.contains("--before 2 goes on"), "{notes}");

    rig.ok(&["compact"]);
    rig.restart();
    assert!(rig.run(0, &["history"])[1].contains("up to version 3 are no longer kept"));
    rig.fails(3, &["get", "k0", "--at", "1h"]);
    rig.fails(2, &["get", "k0", "--at", "2999-01-01T00:00:00Z"]);
    assert!(rig.fails(2, &["get", "k0", "--at", "1.5"]).contains("how long ago"));
}

#[test]
fn the_archive_alone_gives_the_answers_that_the_server_gave() {
    let (archive, tokens) = (Archive::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&tokens, "ada: 0123456789abcdef0123 write app/\n").unwrap();
    let tokens = tokens.path().to_str().unwrap();
    let mut rig = Rig::start(&["--archive", &archive.url, "--archive-wait", "--tokens", tokens]);
    let run = |rig: &Rig, line: &str| {
        rig.ok(&line.split(' ').chain(["--token=0123456789abcdef0123"]).collect::<Vec<_>>())
    };
    let odd = r#"txn {"ops":[{"op":"put","key_base64":"YXBwL/8=","value":"odd"}]}"#;
    for line in ["put app/k 1 --ttl 1h", "put app/k2 2", "put app/d/a 3", "put app/d/b 4", odd] {
        run(&rig, line);
    }
    for line in ["claim app/d/ --for 1h", "put app/k 7", "del app/k2"] {
        run(&rig, line);
    }
    let reads = [
        "history app/k --values",
        "history --prefix app/ --values --json",
        "history --prefix app/ --before 7 --limit 2",
        "get app/k --at 6 --json",
        "get app/k",
        "list app/ --at 6 --values --json",
        "list app/ --delimiter / --after app/d/",
        "list app/ --at 7 --reverse --after app/k2 --delimiter /",
        "list app/ --limit 2",
        "export --prefix app/ --at 6",
    ];
    let served = reads.map(|line| run(&rig, line));
    let from_archive = |rig: &Rig, line| run(rig, &format!("{line} --archive {}", archive.url));
    // These need the server too, but no more than the key's own grant.
    assert_eq!(from_archive(&rig, "get app/k --at 0s"), "7");
    assert!(from_archive(&rig, "rollback app/k2 --to 2").starts_with("create\tapp/k2\n"));
    rig.kill();
    assert_eq!(reads.map(|line| from_archive(&rig, line)), served);
    let [_, notes] = rig.run(0, &["history", "--archive", &archive.url]);
    assert!(notes.contains("the changes after version 0"), "{notes}");
    rig.fails(1, &["get", "app/d", "--archive", &archive.url]);
}
