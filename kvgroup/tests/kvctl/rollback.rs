//! `kvctl rollback`.

use std::process::Command;
use std::{fs, io};

use kvctl::wire::{Op, Txn};
use serde_json::json;

use crate::harness::{Archive, binary, eventually};
use crate::rig::Rig;

/// Runs each line as a command, and gives the store's version after them.
fn given(rig: &Rig, lines: &[&str]) -> String {
    for line in lines {
        rig.ok(&line.split(' ').collect::<Vec<_>>());
    }
    rig.client().status().unwrap().version.to_string()
}

/// Runs the command that ends `text`, as a user would paste it into a shell.
fn paste(text: &str, server: &str) -> String {
    let last = text.lines().last().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &last[last.find("kvctl rollback").unwrap()..]]).env_clear();
    shell.env("PATH", binary("kvctl").with_file_name("")).env("KV_SERVER", server);
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{last}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn fill(rig: &Rig, keys: impl Iterator<Item = String>, value: &str) {
    let ops: Vec<_> = keys.map(|key| Op::put(key, value)).collect();
    for batch in ops.chunks(550) {
        rig.client().txn(&Txn::new([], batch)).unwrap();
    }
}

#[test]
fn a_preview_changes_nothing_and_its_command_puts_the_keys_back() {
    let rig = Rig::start(&[]);
    rig.client().put("c/binary", b"\xff\0").unwrap();
    let to = given(&rig, &["put c/changed 1", "put c/same 1", "put c/timed 1 --ttl 1h", "put d 1"]);
    let (before, deadline) = (rig.ok(&["list", "c/", "--values"]), rig.json(&["get", "c/timed"]));
    let changes =
        ["del c/binary", "put c/changed 2", "put c/new 2", "put c/same 1", "put c/timed 1"];
    given(&rig, &changes);
    let seen = given(&rig, &["put d 2", "log append c/log entry"]);

    let preview = rig.ok(&["rollback", "--prefix", "c/", "--to", &to]);
    let steps = "create\tc/binary\nupdate\tc/changed\ndelete\tc/new\nupdate\tc/timed\n";
    assert!(preview.starts_with(steps), "{preview}");
    assert!(preview.ends_with(&format!("--to {to} --seen {seen} --yes\n")), "{preview}");
    assert_eq!(given(&rig, &[]), seen);

    let done = paste(&preview, &rig.url);
    assert!(done.starts_with(steps) && done.contains("1 created, 2 updated, 1 deleted"), "{done}");
    assert_eq!(rig.ok(&["list", "c/", "--values"]), before);
    let [then, now] = [deadline, rig.json(&["get", "c/timed"])]
        .map(|key| key["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert!(now.duration_since(then).as_secs().abs() < 60, "{then} became {now}");
    assert_eq!(rig.ok(&["get", "d"]), "2");
    assert_eq!(rig.ok(&["log", "scan", "c/log"]), "0\tentry\n");

    assert!(rig.ok(&["rollback", "--prefix", "c/ch", "--to", &to]).contains("change nothing"));
    paste(&paste(&done, &rig.url), &rig.url);
    assert_eq!(
        rig.ok(&["list", "c/", "--values"]),
        "c/changed\t2\nc/new\t2\nc/same\t1\nc/timed\t1\n"
    );
}

#[test]
fn keys_that_are_in_use_or_changed_after_the_preview_are_skipped_and_listed() {
    let rig = Rig::start(&[]);
    given(&rig, &["lease grant --ttl 1h", "put c/was-leased 1 --lease 1", "put c/is-leased 1"]);
    given(&rig, &["put c/deleted 1", "put c/edited 1", "put c/plain 1", "put c/untouched 1"]);
    let to = rig.ok(&["put", "c/expired", "1", "--ttl", "1ms"]);
    given(&rig, &["del c/was-leased", "put c/is-leased 2 --lease 1", "put c/job- 2"]);
    given(&rig, &["claim c/job- --for 1h", "put c/deleted 2", "put c/edited 2", "put c/plain 2"]);
    eventually("it is swept", || rig.ok(&["history", "c/expired"]).contains("expire\t"));
    let seen = given(&rig, &[]);
    given(&rig, &["del c/deleted", "put c/edited 3", "put c/late 3", "del c/untouched"]);

    let done = rig.json(&["rollback", "--prefix", "c/", "--to", &to, "--seen", &seen, "--yes"]);
    let skip = |key, reason| json!({"action": "skip", "key": key, "reason": reason});
    let steps = [
        skip("c/deleted", "changed"),
        skip("c/edited", "changed"),
        skip("c/expired", "expired"),
        skip("c/is-leased", "leased"),
        skip("c/job-", "claimed"),
        skip("c/late", "changed"),
        json!({"action": "update", "key": "c/plain"}),
        skip("c/untouched", "changed"),
        skip("c/was-leased", "leased"),
    ];
    assert_eq!(done["keys"], json!(steps));
    assert_eq!([&done["updated"], &done["skipped"]], [1, 8]);
    assert_eq!(
        rig.ok(&["list", "--values"]),
        "c/edited\t3\nc/is-leased\t2\nc/job-\t2\nc/late\t3\nc/plain\t1\n"
    );
}

#[test]
fn one_key_is_put_back_without_those_that_start_with_it() {
    let rig = Rig::start(&[]);
    for key in ["rate", "-r"] {
        let client = rig.client();
        let to = client.put(key, "1\t").unwrap().to_string();
        fill(&rig, [key.to_owned(), format!("{key}_limit")].into_iter(), "2");
        let preview = rig.ok(&["rollback", "--to", &to, "--values", "--", key]);
        assert!(preview.starts_with(&format!("update\t{key}\t2\t1\\t\nRolling")), "{preview}");
        paste(&preview, &rig.url);
        let listed = rig.ok(&["list", "--values", "--", key]);
        assert_eq!(listed, format!("{key}\t1\\t\n{key}_limit\t2\n"));
    }
    let deletion =
        json!({"action": "delete", "key": "rate_limit", "old": {"value": "2"}, "new": null});
    assert_eq!(rig.json(&["rollback", "rate_limit", "--to", "1", "--values"])["keys"][0], deletion);
    assert!(rig.ok(&["rollback", "rat", "--to", "1"]).contains("change nothing"));
}

#[test]
fn terraforms_locks_are_skipped_and_so_is_a_state_whose_lock_is_held() {
    let rig = Rig::start(&[]);
    let to = given(&rig, &["put tf/a 1", r#"put tf/a.lock {"ID":"ended"}"#, "put tf/b 1"]);
    given(&rig, &["put tf/a 2", "del tf/a.lock", "put tf/b 2", "put tf/Cargo.lock 2"]);
    given(&rig, &[r#"put tf/b.lock {"ID":"running"}"#]);
    assert!(rig.ok(&["rollback", "tf/b", "--to", &to, "--yes"]).starts_with("skip\ttf/b\tlocked"));
    let steps = "delete\ttf/Cargo.lock\nupdate\ttf/a\nskip\ttf/a.lock\tlock\n\
                 skip\ttf/b\tlocked\nskip\ttf/b.lock\tlock\n";
    let done = rig.ok(&["rollback", "--prefix", "tf/", "--to", &to, "--yes"]);
    assert!(done.starts_with(steps), "{done}");
}

#[test]
fn a_write_between_the_plan_and_its_batch_is_not_lost() {
    let rig = Rig::start(&[]);
    // The lines of the first batch overfill a pipe, so the rollback stands still until they are read.
    let name = |n: usize| format!("c/{n:04}{}", "-".repeat(300));
    fill(&rig, (0..1100).map(name), "old");
    fill(&rig, (0..1100).map(name), "new");
    let state = Op::put("c/state", r#"{"lineage":"x"}"#);
    let changes = [Op::delete(name(1010)), Op::put("c/new", "v"), state];
    let client = rig.client();
    let planned = client.txn(&Txn::new([], changes)).unwrap().version;
    let (reader, writer) = io::pipe().unwrap();
    let arguments = ["rollback", "--prefix", "c/", "--to", "2", "--yes"];
    let mut rollback = rig.command(&arguments).stdout(writer).spawn().unwrap();
    eventually("the first batch is stored", || client.status().unwrap().version > planned);
    let late = [name(1010), name(1050), "c/new".to_owned()];
    fill(&rig, late.iter().cloned(), "late");
    client.put("c/state.lock", r#"{"ID":"late"}"#).unwrap();

    let done = io::read_to_string(reader).unwrap();
    assert!(rollback.wait().unwrap().success());
    assert!(done.contains("0 created, 1098 updated, 0 deleted, 4 skipped"));
    assert!(done.contains("skip\tc/state\tlocked\n"));
    for key in late {
        assert!(done.contains(&format!("skip\t{key}\tchanged\n")));
        assert_eq!(client.get(&key).unwrap().unwrap().value, b"late");
    }
}

#[test]
fn it_finishes_although_its_writes_push_the_old_state_out_and_nobody_reads_its_output() {
    let rig =
        Rig::start(&["--history-memory", "3MiB", "--history-disk", "0", "--max-value", "64KiB"]);
    fill(&rig, (0..8000).map(|n| format!("c/{n:05}")), &"o".repeat(100));
    let before = rig.ok(&["list", "--values"]);
    let to = rig.json(&["del", "--prefix", "c/"])["rollback_to"].to_string();
    let (_, unread) = io::pipe().unwrap();
    let arguments = ["rollback", "--prefix", "c/", "--to", &to, "--yes"];
    assert!(rig.command(&arguments).stdout(unread).status().unwrap().success());
    assert!(rig.ok(&["list", "--values"]) == before);
    assert!(rig.fails(3, &arguments).contains("cannot read --to"));
}

#[test]
fn a_delete_that_outgrew_the_history_in_memory_is_undone_after_a_crash() {
    let mut rig = Rig::start(&["--history-memory", "64KiB"]);
    fill(&rig, (0..10_001).map(|n| format!("c/{n}")), "v");
    let [_, notes] = rig.run(0, &["del", "--prefix", "c/"]);
    rig.kill();
    rig.restart();
    assert!(paste(&paste(&notes, &rig.url), &rig.url).contains("10001 created"));
}

#[test]
fn a_rollback_that_is_killed_has_said_how_to_finish_it() {
    let rig = Rig::start(&[]);
    // The lines of the first batch overfill a pipe, so the rollback stands still after that one.
    fill(&rig, (0..1100).map(|n| format!("c/{n:04}{}", "-".repeat(300))), "v");
    let to = rig.json(&["del", "--prefix", "c/"])["rollback_to"].to_string();
    let ((_unread, out), notes) =
        (io::pipe().unwrap(), fs::File::create(rig.path("notes")).unwrap());
    let mut command = rig.command(&["rollback", "--prefix", "c/", "--to", &to, "--yes"]);
    let mut rollback = command.stdout(out).stderr(notes).spawn().unwrap();
    eventually("the first batch is stored", || rig.client().status().unwrap().keys > 0);
    rollback.kill().and(rollback.wait()).unwrap();
    let done = paste(&fs::read_to_string(rig.path("notes")).unwrap(), &rig.url);
    assert!(done.contains("101 created, 0 updated, 0 deleted, 0 skipped"), "{done}");
}

#[test]
fn a_value_that_is_too_large_for_json_is_put_back() {
    let rig = Rig::start(&["--max-value", "1KiB"]);
    let value = "\"".repeat(1024);
    let to = given(&rig, &[&format!("put c/a {value}"), &format!("put c/b {value}")]);
    rig.ok(&["del", "--prefix", "c/"]);
    rig.ok(&["rollback", "--prefix", "c/", "--to", &to, "--yes"]);
    assert_eq!(rig.ok(&["get", "c/b"]), value);
}

#[test]
fn a_delete_names_its_rollback_in_words_that_a_shell_leaves_alone() {
    let (rig, other) = (Rig::start(&[]), Rig::start(&[]));
    let (prefix, server) = ("-it's $HOME; é/", rig.client().server().to_owned());
    rig.client().put(&format!("{prefix}k"), "v").unwrap();
    let delete = ["del", &format!("--prefix={prefix}"), "--server", &server];
    let [_, note] = rig.run(0, &delete);
    assert_eq!(rig.run(0, &delete), ["0 deleted\n", ""]);
    paste(&paste(&note, &other.url), &other.url);
    assert_eq!(rig.ok(&["list"]), format!("{prefix}k\n"));
}

#[test]
fn versions_that_cannot_be_meant_change_nothing() {
    let rig = Rig::start(&[]);
    let version = given(&rig, &["put c/k 1", "put c/k 2", "put c/k 3"]);
    for [to, seen] in [["9", "9"], ["1", "9"], ["2", "1"]] {
        rig.fails(2, &["rollback", "--prefix", "c/", "--to", to, "--seen", seen, "--yes"]);
    }
    assert_eq!(given(&rig, &[]), version);
}

fn archived_rig(archive: &Archive) -> Rig {
    Rig::start(&[
        "--archive",
        &archive.url,
        "--archive-wait",
        "--history-memory",
        "16KiB",
        "--history-disk",
        "0",
    ])
}

#[test]
fn the_archive_puts_back_what_the_history_has_lost() {
    let archive = Archive::new();
    let rig = archived_rig(&archive);
    fill(&rig, (0..2200).map(|n| format!("app/{n}")), "old");
    rig.client().put("app/binary", b"\xff\0").unwrap();
    let lease = rig.ok(&["lease", "grant", "--ttl", "1h"]);
    let leased = format!("put app/leased 1 --lease {}", lease.trim());
    let to = given(&rig, &["put app/timed 1 --ttl 1h", &leased, "put other 1"]);
    let before = rig.ok(&["list", "app/", "--values"]).replace("app/leased\t1\n", "");
    given(&rig, &["del --prefix app/", "put app/new 2"]);
    let seen = given(&rig, &["put other 2"]);

    let rollback = ["rollback", "--prefix", "app/", "--to", &to, "--archive", &archive.url];
    assert!(rig.fails(3, &rollback[..5]).contains("pass --archive URL"));
    let preview = rig.ok(&rollback);
    let command = format!("--to {to} --archive {} --seen {seen} --yes\n", archive.url);
    assert!(preview.ends_with(&command) && preview.contains("app/leased\tleased"), "{preview}");
    let done = paste(&preview, &rig.url);
    assert!(done.contains("2202 created, 0 updated, 1 deleted, 1 skipped"), "{done}");
    assert_eq!(rig.ok(&["list", "app/", "--values"]), before);
    assert!(rig.json(&["get", "app/timed"])["expires_at"].is_string());
    assert_eq!(rig.ok(&["get", "other"]), "2");

    paste(&paste(&done, &rig.url), &rig.url);
    assert_eq!(rig.ok(&["list", "app/", "--values"]), "app/new\t2\n");
}

#[test]
fn the_archive_of_another_store_is_refused() {
    let archives = [Archive::new(), Archive::new()];
    given(&archived_rig(&archives[0]), &["put a theirs"]);
    for rig in [archived_rig(&archives[1]), Rig::start(&[])] {
        given(&rig, &["put a 1", "put a 2"]);
        let rollback = ["rollback", "--prefix=a", "--to=1", "--yes", "--archive", &archives[0].url];
        assert!(rig.fails(2, &rollback).contains("the archive of another store"));
        assert_eq!(rig.ok(&["get", "a"]), "2");
    }
}

#[test]
fn an_archive_that_is_behind_does_not_undo_more_than_was_asked() {
    let archive = Archive::new();
    let flags = [
        "--archive",
        &archive.url,
        "--archive-every",
        "1h",
        "--history-memory",
        "16KiB",
        "--history-disk",
        "0",
    ];
    let rig = Rig::start(&flags);
    // Shipping stops at a name that it cannot create or read.
    fs::create_dir(archive.path().join("log/00000000000000000002")).unwrap();
    given(&rig, &["put a/kept 1"]);
    let time = jiff::Timestamp::now().to_string();
    given(&rig, &["put a/mistake 1"]);

    let rollback = ["rollback", "--prefix", "a/", "--to", &time, "--archive", &archive.url];
    assert!(rig.ok(&rollback).starts_with("delete\ta/mistake\nRolling back to version 1 "));
    fill(&rig, (0..1100).map(|n| format!("b/{n}")), "pushes the history out");
    assert!(rig.fails(3, &rollback).contains("the archive ends with version 0"));
}
